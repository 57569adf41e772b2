import os
import subprocess
import sys

import jax
import pytest
from hypothesis import settings

from engines import CoreEpisode, ReferenceEpisode

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _shared_compiles(tmp_path_factory):
    """One cache for both workers and their commands, which also keeps those out of the home."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(autouse=True)
def _own_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("BDR_SECRET", raising=False)
    monkeypatch.delenv("BDR_SECRET_FILE", raising=False)


@pytest.fixture
def run_bdr(tmp_path):
    """Runs the command in a process of its own, in an empty folder."""

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, "-m", "bdr_jax.cli", *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.fixture(params=[CoreEpisode, ReferenceEpisode], ids=["core", "reference"])
def start(request):
    return request.param
