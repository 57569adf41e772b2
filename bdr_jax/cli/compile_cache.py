"""Keeps what JAX compiles on disk between commands. The library itself never switches this on."""

import math
import os
from pathlib import Path

from bdr_jax.cli.output import say

MOST_BYTES = 256 * 2**20

_DEFAULTS = {
    "jax_compilation_cache_max_size": MOST_BYTES,
    # JAX would keep only what takes a second to compile, and the rest adds up to several.
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_enable_xla_caches": "none",  # These would not count toward the size.
}


def use_compile_cache(read_only: bool = False) -> None:
    """A folder that the user gave JAX is theirs: it is neither bounded nor checked.

    `read_only` holds for that one too. It is for work on the secret's scenarios, in which an agent
    could compile what it sees into a constant.
    """
    import jax

    is_ours = jax.config.values["jax_compilation_cache_dir"] is None
    if is_ours and jax.config.values["jax_enable_compilation_cache"] and (folder := _folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        for name, value in _DEFAULTS.items():
            if name.upper() not in os.environ:
                jax.config.update(name, value)
    if read_only:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf)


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
