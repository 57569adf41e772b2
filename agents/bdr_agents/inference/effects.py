"""What each hypothesis about one chain implies, given the changes made against its fault."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.inference.truths import Signs
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import NONE


class Effects(struct.PyTreeNode):
    """One row for each site of a live fault, and a last row for a fault that has been cured.

    Each of the E columns is a graph that may be the true one.
    """

    reach: Set  # [N + 1, E]: what the fault degrades
    symptoms: Set  # [N + 1, E]
    masks: Array  # [N + 1, E] sets of the changes that mask it
    exposed: Array  # bool[N + 1]: it is live, and no mask covers its site

    @staticmethod
    def of(reach: Set, recent: Array, observation: Observation) -> "Effects":
        """`reach` is [N, E] sets; `recent` holds the changes since the fault woke or relapsed."""
        size, changed = len(reach), observation.changes.component
        targets = jnp.where(bits.unpack(recent, changed.size), changed, NONE)
        live_reach = reach
        reach = jax.tree.map(lambda sets: jnp.concatenate([sets, 0 * sets[:1]]), reach)
        symptoms, masks = reach, jnp.zeros(reach.shape, np.uint32)
        for change in range(changed.size):
            masked = bits.has(reach, targets[change])
            symptoms &= ~bits.when(masked, live_reach[changed[change]][None])
            masks |= bits.when(masked, bits.only(change))
        return Effects(reach, symptoms, masks, bits.has(symptoms[:, 0], np.arange(size + 1)))

    @property
    def signs(self) -> Signs:
        size = len(self.reach) - 1
        sites = bits.when(self.exposed, bits.only(np.arange(size + 1), size))
        return Signs(self.symptoms, sites[:, None])

    def relapse_chance(self, hazard: Array) -> Array:
        """float32[N, E]: that one of the masks gives way, each with its `hazard`, float32[M]."""
        holds = jnp.ones(())
        for change in range(hazard.size):
            holds *= jnp.where(bits.has(self.masks[:-1], change), 1 - hazard[change], 1)
        return 1 - holds

    def downstream(self, sites: Array) -> Set:
        """[M, E] sets: where a fault can wake after a cure at each of `sites`, int32[M]."""
        return self.reach[sites] & ~bits.only(sites, len(self.reach) - 1)[:, None]
