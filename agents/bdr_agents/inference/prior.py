"""The generator's prior, worked out from a config and the documented graph."""

import itertools

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import normalised
from bdr_agents.inference.known import Known
from bdr_jax.core.config import Config
from bdr_jax.core.fields import Sizes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import LIARS, MAX_DRAWN_EDGES, Family

# No hypothesis is ever ruled out altogether, so that a scenario from outside the prior leaves a
# belief to act on.
FLOOR = 1e-7
_UNHEARD_OF = 0.002  # The chance of a set of traits that the config never draws.
_MOST_REPLAYED = 12  # Changes. The other filters replay them all for each guess.


class Prior(struct.PyTreeNode):
    sizes: Sizes = struct.field(pytree_node=False)
    max_edges: int = struct.field(pytree_node=False)
    tolerance_noise: int = struct.field(pytree_node=False)

    traits: Array  # float32[2, 2, 2]: given a vague kind or not, P(widens, cascades)
    edge_chance: Array  # float32[]
    second_fault_chance: Array  # float32[]
    further_fault_chance: Array  # float32[]

    # Only the factored filter reads these two. They can make a planner ignore a mechanism.
    heeds_order: Array  # bool[]
    trait_sets: Array  # float32[H]: the chance that a class has each set of traits

    @staticmethod
    def of(config: Config) -> "Prior":
        has_edges = config.max_undocumented_edges > 0
        return Prior(
            sizes=Sizes.of(config),
            max_edges=config.max_undocumented_edges,
            tolerance_noise=config.tolerance_noise,
            traits=jnp.asarray(_traits(config), jnp.float32),
            edge_chance=jnp.float32(has_edges * config.undocumented_edge_chance / 100),
            second_fault_chance=jnp.float32(config.second_fault_chance / 100),
            further_fault_chance=jnp.float32(config.further_fault_chance / 100),
            heeds_order=jnp.bool(config.order),
            trait_sets=jnp.asarray(_trait_sets(config), jnp.float32),
        )

    @property
    def is_factored(self) -> bool:
        return bool(self.sizes.mechanisms.names) or self.sizes.changes > _MOST_REPLAYED

    @property
    def is_exact(self) -> bool:
        return self.sizes.chains == 1 and self.max_edges <= 1 and self.sizes.components <= bits.WORD

    @property
    def edge_slots(self) -> int:
        """U."""
        return min(max(self.max_edges, 1), MAX_DRAWN_EDGES)

    @property
    def levels(self) -> int:
        """How many tolerances a hint allows."""
        return 2 * self.tolerance_noise + 1

    def free_slots(self, known: Known) -> Array:
        """int32[]: how many edges may still be undiscovered."""
        return jnp.clip(self.max_edges - jnp.sum(bits.count(known.found)), 0, self.edge_slots)

    def follows(self, stage: Array) -> Array:
        """The chance of a fault after that of `stage`, leaving the cascade family aside."""
        chance = jnp.where(stage == 0, self.second_fault_chance, self.further_fault_chance)
        return jnp.where(stage + 1 < self.sizes.chain_length, chance, 0)

    def traits_of(self, observation: Observation) -> Array:
        """float32[2, 2]: P(widens, cascades)."""
        return self.traits[observation.terms.vague_kind.astype(jnp.int32)]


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


def _trait_sets(config: Config) -> np.ndarray:
    """A set has a bit for each of `LIARS`, and then one for each strategy."""
    sets = np.arange(2 ** (len(LIARS) + len(config.strategies) * config.traits))
    if not config.traits:
        return sets == 0
    sizes, is_possible = np.bitwise_count(sets), sets & ~config.possible_traits == 0
    first, second = config.trait_chance / 100, config.second_trait_chance / 100
    by_size = enumerate([1 - first, first * (1 - second), first * second])
    drawn = sum(p * (sizes == n) / max(np.sum(is_possible[sizes == n]), 1) for n, p in by_size)
    chances = is_possible * (drawn + _UNHEARD_OF)
    return chances / chances.sum()


def first_site(prior: Prior, observation: Observation) -> Array:
    """float32[N]: the chances of the first chain's first site."""
    known, traits = Known.of(observation), prior.traits_of(observation)
    choices = (known.unrelated(observation) != 0, known.documented != 0, observation.present)
    shares = (jnp.sum(traits[1]), traits[0, 1], traits[0, 0] + FLOOR)
    chances = [share * normalised(each * 1.0) for share, each in zip(shares, choices, strict=True)]
    return normalised(jnp.sum(jnp.stack(chances), axis=0))
