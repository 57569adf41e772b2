"""Keeps what JAX compiles on disk between commands. The library itself never switches this on."""

import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from bdr_jax.cli.output import say

MOST_BYTES = 256 * 2**20

_OPTIONS = {
    "jax_compilation_cache_max_size": MOST_BYTES,
    # JAX would keep only what takes a second to compile, and the rest adds up to several.
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_enable_xla_caches": "none",  # These would not count toward the size.
}
_JAX_WARNING = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


@contextmanager
def compile_cache(read_only: bool = False) -> Iterator[None]:
    """A folder that the user gave JAX is theirs: it is not bounded, checked or mended.

    `read_only` holds for that one too. It is for work on the secret's scenarios, in which an agent
    could compile what it sees into a constant.
    """
    import jax

    with ExitStack() as stack:
        options: dict[str, Any] = {}
        is_ours = jax.config.values["jax_compilation_cache_dir"] is None
        if is_ours and jax.config.values["jax_enable_compilation_cache"] and (folder := _folder()):
            options = {name: v for name, v in _OPTIONS.items() if name.upper() not in os.environ}
            options["jax_compilation_cache_dir"] = str(folder)
            stack.enter_context(_mending(folder))
        if read_only:
            options["jax_persistent_cache_min_compile_time_secs"] = math.inf
        for name, value in options.items():
            stack.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        yield


def _folder() -> Path | None:
    import platformdirs

    try:
        folder = platformdirs.user_cache_path("bdr_jax", appauthor=False)
        if not folder.is_absolute():  # There is no home folder.
            return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    # Whoever can write an entry can run code as this user.
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
        say(f"The cache {folder} is not yours alone, so it is not used. Delete it.", stderr=True)
        return None
    return folder


@contextmanager
def _mending(folder: Path) -> Iterator[None]:
    """JAX warns of a damaged entry and compiles instead, but would keep the entry for ever."""
    # A kill can leave an entry without its time of use, and then JAX fails to write any other.
    with suppress(OSError):
        names = set(os.listdir(folder))
        for name in names:
            if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
                (folder / name).with_name(name.removesuffix("cache") + "atime").touch()
    show_others = warnings.showwarning

    def show(message: Warning | str, *place: Any, **named: Any) -> None:
        found = _JAX_WARNING.match(str(message))
        if not found:
            show_others(message, *place, **named)
        elif found[1] == "reading":
            _forget(folder, function=found[2])

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _JAX_WARNING.pattern)
        warnings.showwarning = show
        yield


def _forget(folder: Path, function: str) -> None:
    """The warning names the function, and not which of its entries is damaged."""
    with suppress(OSError):
        # Sorted, so that an entry goes before its time of use.
        for name in sorted(os.listdir(folder), reverse=True):
            if name.startswith(f"{function}-"):
                (folder / name).unlink(missing_ok=True)
