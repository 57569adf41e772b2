"""Each sensor's true answer about the component `asked`, int32[], by the sensor's name.

`signs` may hold many hypotheses, and the answer is a bool for each. The probe, the edges, the board
and validation say more than yes or no of one component, so the filters treat them apart.
"""

from typing import NamedTuple

from jax import Array

from bdr_agents.inference.known import Known
from bdr_jax.core.ops import bits


class Signs(NamedTuple):
    """What the sensors can see of the faults."""

    symptoms: bits.Set
    exposed_sites: bits.Set


def metrics(signs: Signs, known: Known, asked: Array) -> Array:
    return bits.has(signs.symptoms, asked)


def component(signs: Signs, known: Known, asked: Array) -> Array:
    own = bits.when(bits.has(signs.exposed_sites, asked), known.reach[asked])
    return bits.has(signs.symptoms, asked) & (signs.symptoms & ~own & known.upstream[asked] == 0)
