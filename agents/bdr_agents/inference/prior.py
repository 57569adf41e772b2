"""The generator's prior, worked out from a config and the documented graph."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.config import Config
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.tables import NONE, Family

# No hypothesis is ever ruled out altogether, so that a scenario from outside the prior leaves a
# belief to act on. The approximate filter needs more room for its own mistakes.
EXACT_FLOOR = 1e-7
APPROXIMATE_FLOOR = 1e-3


class Prior(struct.PyTreeNode):
    num_chains: int = struct.field(pytree_node=False)
    chain_length: int = struct.field(pytree_node=False)
    max_edges: int = struct.field(pytree_node=False)
    tolerance_noise: int = struct.field(pytree_node=False)

    traits: Array  # float32[2, 2, 2]: given a vague kind or not, P(widens, cascades)
    edge_chance: Array  # float32[]
    second_fault_chance: Array  # float32[]
    further_fault_chance: Array  # float32[]

    @staticmethod
    def of(config: Config) -> "Prior":
        has_edges = config.max_undocumented_edges > 0
        return Prior(
            num_chains=config.concurrent_faults,
            chain_length=config.chain_length,
            max_edges=config.max_undocumented_edges,
            tolerance_noise=config.tolerance_noise,
            traits=jnp.asarray(_traits(config), jnp.float32),
            edge_chance=jnp.float32(has_edges * config.undocumented_edge_chance / 100),
            second_fault_chance=jnp.float32(config.second_fault_chance / 100),
            further_fault_chance=jnp.float32(config.further_fault_chance / 100),
        )

    @property
    def is_exact(self) -> bool:
        return self.num_chains == 1 and self.max_edges <= 1

    @property
    def floor(self) -> float:
        return EXACT_FLOOR if self.is_exact else APPROXIMATE_FLOOR


def _traits(config: Config) -> np.ndarray:
    mixed = config.mixed_family_chance / 100
    joint = np.zeros((2, 2, 2))
    for family, weight in zip(Family, config.family_weights, strict=True):
        owners = (Family.CONFIGURATION, Family.DEPENDENCY, Family.CASCADE)
        chances = [1.0 if family == owner else mixed for owner in owners]
        for traits in itertools.product((0, 1), repeat=3):
            each = [p if held else 1 - p for p, held in zip(chances, traits, strict=True)]
            joint[traits] += weight * np.prod(each)
    joint += 1e-12  # A scenario file may hold a family that the config gives no weight.
    return joint / joint.sum(axis=(1, 2), keepdims=True)


@functools.cache
def edge_ends(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The source and the target, each int32[E], of each edge hypothesis; -1 for the first."""
    sources, targets = np.nonzero(~np.eye(size, dtype=bool))
    return np.r_[NONE, sources].astype(np.int32), np.r_[NONE, targets].astype(np.int32)


def reach_by_edge(reach: Array) -> Array:
    """uint32[N] -> uint32[N, E]: the closure with each edge added."""
    source, target = edge_ends(reach.size)
    return reach[:, None] | bits.when(bits.has(reach[:, None], source), reach[target])


def edge_given_source(reach: Array) -> Array:
    """float32[N, E]: uniform over the edges from each component to one that is unrelated to it."""
    source, target = edge_ends(reach.size)
    unrelated = ~bits.has(reach[source], target) & ~bits.has(reach[target], source)
    widens = (source == np.arange(reach.size)[:, None]) & unrelated[None]
    return widens / jnp.maximum(jnp.sum(widens, axis=1, keepdims=True), 1)


def stray_edge(reach: Array, chance: Array) -> Array:
    """float32[E]: the prior of an edge that is drawn with no regard to the fault."""
    edges = _normalised(jnp.sum(edge_given_source(reach), axis=0))
    return (chance * edges).at[0].set(1 - chance)


def first_faults(prior: Prior, documented: Array, vague_kind: Array) -> tuple[Array, Array]:
    """P(site, edge) and P(a fault follows | site, edge) for each chain, both float32[C, N, E]."""
    size, reach = documented.size, graphs.closure(documented)
    stray = stray_edge(reach, prior.edge_chance)[None]
    anywhere = stray * jnp.full((size, 1), 1 / size)
    upstream = stray * _normalised((documented != 0) * 1.0)[:, None]
    widening = _normalised(edge_given_source(reach))

    traits = prior.traits[vague_kind.astype(jnp.int32)]
    cascading = traits[1, 1] * widening + traits[0, 1] * upstream
    first = cascading + traits[1, 0] * widening + traits[0, 0] * anywhere
    first += prior.floor * 1e-3 * anywhere
    cascades = cascading / jnp.maximum(first, 1e-30)
    weights = jnp.stack([first] + [anywhere] * (prior.num_chains - 1))
    certain = jnp.stack([cascades] + [jnp.zeros_like(cascades)] * (prior.num_chains - 1))
    follows = certain + (1 - certain) * prior.second_fault_chance
    return weights, follows * (prior.chain_length > 1)


def _normalised(weights: Array) -> Array:
    return weights / jnp.maximum(jnp.sum(weights), 1e-30)
