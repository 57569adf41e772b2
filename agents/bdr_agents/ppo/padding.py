"""Shows a system to a network as it saw systems in a padded fleet."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents import moves
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import NONE, Verb


def padded(observation: Observation, mask: Array, size: int) -> tuple[Observation, Array, Array]:
    """The observation and the mask with `size` components, and int32[A]: the game's own number
    for each of their actions. A system that is larger stays as it is."""
    space, own = moves.space_of(observation), len(observation.graph)
    spare = max(size - own, 0)
    wider = dataclasses.replace(space, num_components=own + spare)
    places = np.array([wider.start(verb) for verb in Verb])[space.verbs] + space.arguments
    numbers = np.zeros(wider.size, np.int32)
    numbers[places] = np.arange(space.size)

    def grown(values: Array) -> Array:
        return (
            jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)]) if values.ndim else values
        )

    last = observation.last_action
    shown = observation.replace(
        graph=jnp.pad(observation.graph, (0, spare)),
        ledger=jax.tree.map(grown, observation.ledger),
        tolerance_hint=grown(observation.tolerance_hint),
        last_action=jnp.where(last == NONE, NONE, jnp.asarray(places, np.int32)[last]),
        terms=observation.terms.replace(num_components=jnp.sum(observation.present)),
    )
    return shown, jnp.zeros(wider.size, bool).at[places].set(mask), jnp.asarray(numbers)
