"""Which kind of device the code that is being traced should suit."""

from contextlib import AbstractContextManager

import jax

# Part of the key of every `jit`, so that code traced for one kind is never reused for the other.
_CHOSEN = jax.make_user_context(None)


def on_cpu() -> bool:
    return (_CHOSEN.value or jax.default_backend()) == "cpu"


def accelerator_path() -> AbstractContextManager[None]:
    """Within it, the code for GPUs and TPUs is traced, whatever device will run it."""
    return _CHOSEN("accelerator")
