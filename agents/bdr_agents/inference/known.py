"""The graph as far as it is known."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.moves import last_move
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Verb


class Known(struct.PyTreeNode):
    documented: Set  # [N]
    upstream: Set  # [N]: what each is documented to depend on directly
    found: Set  # [N]: undocumented edges seen so far
    reach: Set  # [N]: the closure of both
    inspected: Set  # The components whose edges are known.
    unlooked: Array  # The set of changes made before their component's edges were inspected.

    @staticmethod
    def of(observation: Observation) -> "Known":
        """At the start of an episode."""
        documented = bits.pack(observation.graph == DOCUMENTED)
        return Known(
            documented=documented,
            upstream=graphs.transposed(documented),
            found=documented & bits.EMPTY,
            reach=graphs.closure(documented),
            inspected=documented[0] & bits.EMPTY,
            unlooked=jnp.uint32(0),
        )

    @property
    def size(self) -> int:
        return len(self.reach)

    def after(self, observation: Observation) -> "Known":
        verb, component = last_move(observation)
        looked = verb == Verb.INSPECT_DEPENDENCY
        found = self.found | bits.when(looked, bits.pack(observation.graph == UNDOCUMENTED))
        is_blind = (verb == Verb.EXECUTE) & ~bits.has(self.inspected, observation.plan.suspect)
        return self.replace(
            unlooked=self.unlooked | bits.when(is_blind, bits.only(observation.changes.count - 1)),
            found=found,
            reach=graphs.closure(self.documented | found),
            inspected=self.inspected | bits.when(looked, bits.only(component, self.size)),
        )

    def unrelated(self, observation: Observation) -> Set:
        """[N] sets: where the generator could draw an edge to from each component."""
        apart = observation.terms.present(self.size) & ~self.reach & ~graphs.transposed(self.reach)
        return bits.when(observation.present, apart)

    def edge_chances(self, undiscovered: Array) -> Array:
        """float32[N, N], with 1 for the edges that have been found."""
        return jnp.where(bits.unpack(self.found, self.size), 1, undiscovered)
