import gc
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

QUICK_FLAGS = [
    "--xla_backend_optimization_level=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if version("jaxlib").startswith("0.10."):  # Later releases abort on this flag.
    QUICK_FLAGS.append("--xla_cpu_use_fusion_emitters=false")

# These must be set before JAX is imported, and every process that a test starts inherits them.
DEFAULTS = {
    "XLA_FLAGS": " ".join(QUICK_FLAGS),
    "JAX_COMPILATION_CACHE_DIR": str(Path(__file__).parents[1] / "build" / "compiled"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    # A process may read an entry that another is still writing. It then compiles for itself.
    "PYTHONWARNINGS": "ignore:Error reading persistent compilation cache entry",
}
for name, value in DEFAULTS.items():
    os.environ.setdefault(name, value)

gc.set_threshold(100_000)  # By default, collections take a quarter of the time of tracing.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most tests compile much and run little, so the optimiser would cost more than it saves."""
    if os.environ["XLA_FLAGS"] != DEFAULTS["XLA_FLAGS"]:
        return
    import jax

    option, is_off = "jax_disable_most_optimizations", not item.get_closest_marker("optimised")
    if jax.config.values[option] != is_off:
        jax.clear_caches()  # They would serve code of the other kind, which rounds differently.
    jax.config.update(option, is_off)
    os.environ[option.upper()] = str(is_off)


@pytest.fixture(autouse=True)
def _room_to_compile(request):
    """Each cached kernel holds memory maps, and XLA aborts at Linux's limit of 65,530."""
    if request.node.get_closest_marker("full"):
        import jax

        jax.clear_caches()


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


@pytest.fixture(params=["core", "reference"])
def start(request):
    from engines import CoreEpisode, ReferenceEpisode  # This imports JAX.

    return {"core": CoreEpisode, "reference": ReferenceEpisode}[request.param]
