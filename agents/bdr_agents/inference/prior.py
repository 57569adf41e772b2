"""The generator's prior, worked out from a config and the documented graph."""

import itertools

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.inference.edges import hypotheses, normalised
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.tables import DOCUMENTED, Family

# No hypothesis is ever ruled out altogether, so that a scenario from outside the prior leaves a
# belief to act on. The approximate filter needs more room for its own mistakes.
EXACT_FLOOR = 1e-7
APPROXIMATE_FLOOR = 1e-3


class Prior(struct.PyTreeNode):
    num_chains: int = struct.field(pytree_node=False)
    chain_length: int = struct.field(pytree_node=False)
    max_edges: int = struct.field(pytree_node=False)
    tolerance_noise: int = struct.field(pytree_node=False)
    is_large: bool = struct.field(pytree_node=False)  # Too large for a hypothesis for every edge.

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
            is_large=config.num_components > bits.WORD,
            traits=jnp.asarray(_traits(config), jnp.float32),
            edge_chance=jnp.float32(has_edges * config.undocumented_edge_chance / 100),
            second_fault_chance=jnp.float32(config.second_fault_chance / 100),
            further_fault_chance=jnp.float32(config.further_fault_chance / 100),
        )

    @property
    def is_exact(self) -> bool:
        return self.num_chains == 1 and self.max_edges <= 1 and not self.is_large

    @property
    def floor(self) -> float:
        if self.is_large:  # It is added for every site.
            return APPROXIMATE_FLOOR / 10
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


def first_faults(prior: Prior, observation: Observation) -> tuple[Array, Array]:
    """P(site, edge) and P(a fault follows | site, edge) for each chain, both float32[C, N, E]."""
    documented, present = bits.pack(observation.graph == DOCUMENTED), observation.present
    edges, reach = hypotheses(len(documented)), graphs.closure(documented)
    stray = edges.stray(reach, present, prior.edge_chance)
    anywhere = stray * normalised(present * 1.0)[:, None]
    upstream = stray * normalised((documented != 0) * 1.0)[:, None]
    widening = normalised(edges.from_site(reach, present))

    traits = prior.traits[observation.terms.vague_kind.astype(jnp.int32)]
    cascading = traits[1, 1] * widening + traits[0, 1] * upstream
    first = cascading + traits[1, 0] * widening + traits[0, 0] * anywhere
    first += prior.floor * 1e-3 * anywhere
    cascades = cascading / jnp.maximum(first, 1e-30)
    weights = jnp.stack([first] + [anywhere] * (prior.num_chains - 1))
    certain = jnp.stack([cascades] + [jnp.zeros_like(cascades)] * (prior.num_chains - 1))
    follows = certain + (1 - certain) * prior.second_fault_chance
    return weights, follows * (prior.chain_length > 1)
