"""JAX's threads do not survive a fork, so a forked worker would wait for them for ever."""

import gymnasium

from bdr_jax.core.ops.devices import has_lost_jax
from bdr_jax.errors import InputError

Spaces = tuple[gymnasium.Space, gymnasium.Space]

_latest_spaces: Spaces | None = None


def check_usable() -> None:
    if has_lost_jax():
        raise InputError(
            "this worker was forked from a process that had started JAX, which would hang. Start "
            'workers with spawn, as in vector_kwargs={"context": "spawn"}, or leave out '
            "vectorization_mode to step all environments in one compiled call"
        )


def keep_spaces(env: gymnasium.Env) -> None:
    global _latest_spaces
    _latest_spaces = env.observation_space, env.action_space


def stand_in_spaces() -> Spaces | None:
    """In a worker without JAX, the spaces of the environment that its parent made last.

    `AsyncVectorEnv` reports a worker's error only once the worker has shown such spaces.
    """
    if _latest_spaces is None:
        check_usable()
    return _latest_spaces if has_lost_jax() else None
