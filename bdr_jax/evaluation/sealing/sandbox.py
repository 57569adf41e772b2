"""Tells bubblewrap what a sealed agent may see: programs, libraries, and its own files."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from bdr_jax.errors import InputError
from bdr_jax.evaluation.sealing.process import Launch
from bdr_jax.outputs import Paths

SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin:/usr/bin:/bin"])

# Never a whole prefix, since people work in /usr/src, or in the folder of a virtual environment.
_OF_A_PREFIX = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "pyvenv.cfg")
_OF_THE_SYSTEM = ("/etc/alternatives", "/etc/ld.so.cache", "/sys/devices/system/cpu")
_PACKAGES = ("bdr_jax", "bdr_agents", "bdr_scenarios")  # An editable install has them elsewhere.
_ISOLATION = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    *("--hostname", "sealed", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)


def sealed(command: Sequence[str], own: Sequence[Path], guarded: Paths) -> Launch:
    """`own` is what the agent may read besides. Refuses if it could then read one of `guarded`."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise InputError(
            "sealed: this needs bubblewrap, and there is no bwrap on the PATH. It runs on Linux "
            "only; on Debian or Ubuntu, run apt-get install bubblewrap"
        )
    # With its target too, since a link within a shared folder would otherwise lead nowhere.
    named = [Path(form(path)) for path in own for form in (os.path.abspath, os.path.realpath)]
    visible = _outermost([*_software(), *named])
    _check_out_of_sight(guarded, visible)
    binds = [word for path in map(str, visible) for word in ("--ro-bind", path, path)]
    # The working folder is there, so that relative paths hold, but empty.
    walls = [bwrap, *_ISOLATION, "--dir", os.getcwd(), *binds, "--chdir", os.getcwd(), "--"]
    # bwrap itself gets no more, since `--clearenv` would leave ours in /proc/1/environ.
    environment = {
        "PATH": SEARCH_PATH,
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "JAX_PLATFORMS": "cpu",
    }
    _check_works(walls, environment)
    return Launch([*walls, *command], environment)


def _software() -> list[Path]:
    prefixes = ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
    pythons = (os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix))
    specs = filter(None, map(find_spec, _PACKAGES))
    paths: list[str | Path] = [
        *(Path(prefix, name) for prefix in (*prefixes, *pythons) for name in _OF_A_PREFIX),
        *_OF_THE_SYSTEM,
        *(folder for spec in specs for folder in spec.submodule_search_locations or ()),
        *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    ]
    return [Path(path) for path in paths if os.path.exists(path)]


def _outermost(paths: Sequence[Path]) -> list[Path]:
    """Nothing can be mounted within a folder that is already read-only."""
    return sorted({path for path in paths if not set(path.parents) & set(paths)})


def _check_out_of_sight(guarded: Paths, visible: Sequence[Path]) -> None:
    for role, path in guarded.items():
        for shown in visible if path is not None else ():
            if Path(os.path.realpath(str(path))).is_relative_to(os.path.realpath(shown)):
                raise InputError(
                    f"sealed: the agent could read {shown}, and so {role}, {path}; keep the two "
                    "apart"
                )


def _check_works(walls: Sequence[str], environment: dict[str, str]) -> None:
    """Otherwise a system that forbids the sandbox would pass for an agent that crashes."""
    trial = subprocess.run(
        [*walls, sys.executable, "-S", "-c", ""],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if trial.returncode:
        raise InputError(
            f"sealed: bubblewrap cannot make a sandbox here: {trial.stderr.strip()}. It needs "
            "unprivileged user namespaces, which some systems and most containers forbid"
        )
