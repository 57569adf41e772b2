"""What each hypothesis about one chain implies, given the changes made against its fault."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.edges import hypotheses
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import NONE


class Elsewhere(struct.PyTreeNode):
    """Chances, float32[N], that the other chains account for a reading. Zero with one chain."""

    symptom: Array
    site: Array
    degraded: Array


class Worlds(struct.PyTreeNode):
    """One row for each site of a live fault, and a last row for a fault that has been cured."""

    reach: Set  # [N + 1, E]: what the fault degrades
    symptoms: Set  # [N + 1, E]
    masks: Array  # [N + 1, E] sets of the changes that mask it
    exposed: Array  # bool[N + 1]: it is live, and no mask covers its site

    @staticmethod
    def of(reach: Set, recent: Array, observation: Observation) -> "Worlds":
        """`reach` is [N, E] sets; `recent` holds the changes since the fault woke or relapsed."""
        size, changed = len(reach), observation.changes.component
        targets = jnp.where(bits.unpack(recent, changed.size), changed, NONE)
        edges, live_reach = hypotheses(size), reach
        reach = jax.tree.map(lambda sets: jnp.concatenate([sets, 0 * sets[:1]]), reach)
        symptoms, masks = reach, jnp.zeros(reach.shape, np.uint32)
        for change in range(changed.size):
            masked = edges.degrades(reach, targets[change])
            symptoms &= ~bits.when(masked, edges.masked_by(live_reach, changed[change]))
            masks |= bits.when(masked, bits.only(change))
        return Worlds(reach, symptoms, masks, bits.has(symptoms[:, 0], np.arange(size + 1)))

    def on_the_map(self) -> "Worlds":
        """With only the hypothesis that no edge is undiscovered."""
        return Worlds(self.reach[:, :1], self.symptoms[:, :1], self.masks[:, :1], self.exposed)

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
        by_target = matmul(widens, np.float32(hypotheses(size).target[:, None] == np.arange(size)))
        beyond = matmul(by_target, bits.unpack(self.reach[:-1, 0], size))
        return on_the_map + (1 - on_the_map) * beyond

    def downstream(self, sites: Array) -> Set:
        """[M, E] sets: where a fault can wake after a cure at each of `sites`, int32[M]."""
        return self.reach[sites] & ~bits.only(sites, len(self.reach) - 1)[:, None]
