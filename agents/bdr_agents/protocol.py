"""What a sweep asks of an agent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jax import Array

from bdr_jax.core.observation import Observation

Memory = Any


def _no_memory(observation: Observation) -> Memory:
    return ()


@dataclass(frozen=True)
class Agent:
    """A policy for one episode; sweeps add the batch.

    `init(observation)` gives the memory at the start of an episode, and
    `act(memory, observation, action_mask, key)` gives the next memory and an integer action.
    With `jittable=False` both get NumPy arrays and may be any Python.
    """

    act: Callable[[Memory, Observation, Array, Array], tuple[Memory, Any]]
    init: Callable[[Observation], Memory] = _no_memory
    jittable: bool = True
