"""Which kind of device the code that is being traced should suit, and how to share work out."""

import os
from contextlib import AbstractContextManager
from typing import TypeVar

import jax
import numpy as np
from jax._src.xla_bridge import backends_are_initialized  # Every public query starts them.
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
# Part of the key of every `jit`, so that code traced for one kind is never reused for the other.
_CHOSEN = jax.make_user_context(None)


def on_cpu() -> bool:
    return (_CHOSEN.value or jax.default_backend()) == "cpu"


def is_staged() -> bool:
    """Whether values are kept in memory, which changes no result. See `_engine.staging`."""
    return on_cpu() or _CHOSEN.value == "staged"


def accelerator_path(staged: bool = False) -> AbstractContextManager[None]:
    """Within it, the code for GPUs and TPUs is traced, whatever device will run it.

    Without `staged`, a CPU can take minutes to compile that code for a large system.
    """
    return _CHOSEN("staged" if staged else "accelerator")


def spread(batch: Tree) -> Tree:
    """Shards every leaf by its leading axis; on one device if their number does not divide it."""
    devices = jax.local_devices()
    if len(devices) == 1 or len(jax.tree.leaves(batch)[0]) % len(devices):
        return jax.device_put(batch, devices[0])
    mesh = Mesh(np.array(devices), ("episodes",))
    return jax.device_put(batch, NamedSharding(mesh, PartitionSpec("episodes")))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


_FORKS = {"from_running_jax": False, "has_lost_jax": False}


def has_lost_jax() -> bool:
    """Whether this process was forked from one that had started JAX, and so lacks its threads."""
    return _FORKS["has_lost_jax"]


if os.name == "posix":
    os.register_at_fork(
        before=lambda: _FORKS.update(from_running_jax=backends_are_initialized()),
        after_in_child=lambda: _FORKS.update(has_lost_jax=_FORKS["from_running_jax"]),
    )
