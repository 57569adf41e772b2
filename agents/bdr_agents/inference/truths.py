"""The chance that each sensor's true answer is yes, as float32[N + 1, E], by the sensor's name.

`documented` is [N] sets, and `asked` is the component, int32[]. The probe, the edges, the board and
validation say more than yes or no of one component, so `likelihoods` and `belief` treat them apart.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference.worlds import Elsewhere, Worlds
from bdr_jax.core.ops import bits


def metrics(worlds: Worlds, elsewhere: Elsewhere, documented: bits.Set, asked: Array) -> Array:
    return jnp.where(bits.has(worlds.symptoms, asked), 1, elsewhere.symptom[asked])


def component(worlds: Worlds, elsewhere: Elsewhere, documented: bits.Set, asked: Array) -> Array:
    parents = bits.has(documented, asked)
    clear_above = jnp.prod(1 - parents * elsewhere.symptom)
    symptom = metrics(worlds, elsewhere, documented, asked)
    at_site = worlds.exposed & (np.arange(len(worlds.exposed)) == asked)
    return symptom * clear_above * ((worlds.symptoms & bits.pack(parents) == 0) | at_site[:, None])
