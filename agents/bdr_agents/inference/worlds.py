"""What each hypothesis about one chain implies, given the changes made against its fault."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.prior import edge_ends
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits


class Elsewhere(struct.PyTreeNode):
    """Chances, float32[N], that the other chains account for a reading. Zero with one chain."""

    symptom: Array
    site: Array
    degraded: Array


class Worlds(struct.PyTreeNode):
    """One row for each site of a live fault, and a last row for a fault that has been cured."""

    reach: Array  # [N + 1, E] sets: what the fault degrades
    symptoms: Array  # [N + 1, E] sets
    masks: Array  # [N + 1, E] sets of the changes that mask it
    exposed: Array  # bool[N + 1]: it is live, and no change has been made at its site

    @staticmethod
    def of(reach: Array, recent: Array, observation: Observation) -> "Worlds":
        """`reach` is [N, E] sets; `recent` holds the changes since the fault woke or relapsed."""
        size, targets = reach.shape[0], observation.changes.component
        targets = bits.when(bits.unpack(recent, targets.size), bits.only(targets))
        downstream = reach[observation.changes.component]
        reach = jnp.pad(reach, ((0, 1), (0, 0)))
        symptoms, masks = reach, jnp.zeros_like(reach)
        for change in range(targets.size):
            masked = reach & targets[change] != 0
            symptoms &= ~bits.when(masked, downstream[change])
            masks |= bits.when(masked, bits.only(change))
        exposed = bits.has(bits.first(size) & ~bits.union(targets), np.arange(size + 1))
        return Worlds(reach, symptoms, masks, exposed)

    def relapse_chance(self, hazard: Array) -> Array:
        """float32[N, E]: that one of the masks gives way, each with its `hazard`, float32[M]."""
        holds = jnp.ones(())
        for change in range(hazard.size):
            holds *= jnp.where(bits.has(self.masks[:-1], change), 1 - hazard[change], 1)
        return 1 - holds

    def symptom_chance(self, live: Array) -> Array:
        """float32[N], roughly, from the weights float32[N, E]. The exact sum costs N times more."""
        size, symptoms = live.shape[0], self.symptoms[:-1]
        on_the_map = matmul(jnp.sum(live, axis=1), bits.unpack(symptoms[:, 0], size))
        widens = jnp.sum(jnp.where(symptoms != symptoms[:, :1], live, 0), axis=0)
        by_target = matmul(widens, np.float32(edge_ends(size)[1][:, None] == np.arange(size)))
        beyond = matmul(by_target, bits.unpack(self.reach[:-1, 0], size))
        return on_the_map + (1 - on_the_map) * beyond

    def downstream(self, sites: Array) -> Array:
        """[M, E] sets: where a fault can wake after a cure at each of `sites`, int32[M]."""
        return self.reach[sites] & ~bits.only(sites)[:, None]
