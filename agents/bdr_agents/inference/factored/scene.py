"""The public facts that every part of the filter reads, as dense arrays."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.inference.known import Known
from bdr_agents.inference.prior import Prior
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, ComponentClass, Kind


class Scene(struct.PyTreeNode):
    prior: Prior
    observation: Observation
    windows: Windows
    reach: Array  # float32[N, N]: a fault at the row degrades the column, in the known graph
    target: Array  # float32[M, N]: one-hot, or all zero for a change not yet made
    is_stopgap: Array  # bool[M]
    cures: Array  # float32[M, 4]
    classes: Array  # float32[N, 4]: one-hot. Without traits, all are of the first.

    @staticmethod
    def of(prior: Prior, known: Known, observation: Observation) -> "Scene":
        changes, terms, size = observation.changes, observation.terms, known.size
        cures = bits.when(changes.branch != NONE, terms.branch_cures[changes.branch])
        classes = np.zeros(size) if terms.component_class is None else terms.component_class
        return Scene(
            prior=prior,
            observation=observation,
            windows=Windows.of(observation),
            reach=bits.unpack(known.reach, size) * np.float32(1),
            target=(changes.component[:, None] == np.arange(size)[None]) * np.float32(1),
            is_stopgap=bits.has(stopgaps(observation), changes.branch),
            cures=bits.unpack(cures, len(Kind)) * np.float32(1),
            classes=jnp.float32(classes[:, None] == np.arange(len(ComponentClass))[None]),
        )

    @property
    def size(self) -> int:
        return len(self.reach)

    @property
    def below(self) -> Array:
        """float32[N, N]: `reach` without its diagonal."""
        return self.reach * (1 - np.eye(self.size, dtype=np.float32))

    @property
    def successors(self) -> Array:
        """float32[N, N]: 1 where the generator may put the fault that follows one at the row."""
        if self.prior.sizes.mechanisms.order:
            return jnp.maximum(self.below, self.below.T)
        return self.below

    def follows(self, stage: Array) -> Array:
        """float32[L + 1]: the chance that each track has a fault after that of its `stage`."""
        return self.prior.follows(jnp.round(stage)) * (
            np.arange(len(stage)) < self.prior.sizes.chains
        )


def stopgaps(observation: Observation) -> Array:
    """The set of those branches, which is empty without the mechanism."""
    return jnp.uint32(0) if observation.terms.stopgaps is None else observation.terms.stopgaps
