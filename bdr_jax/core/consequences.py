"""Failures: how they land, spread and are recovered from."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, graphs, lanes
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Chains, Failures, Queue, State
from bdr_jax.core.tables import Consequence


class Landing(struct.PyTreeNode):
    """The entries of the queue that are due on one tick."""

    slots: Array  # set
    relapses: Array  # set of the slots that hold relapses
    damage: Array  # set
    debt: Array  # []

    def counts(self, num_chains: int) -> Array:
        """int32[3], by `Consequence`."""
        of_chains = self.slots & bits.first(num_chains)
        type = lanes.places(len(Consequence), self.slots)
        by_type = jnp.where(type == Consequence.RELAPSE, self.relapses, of_chains & ~self.relapses)
        return bits.count(jnp.where(type == Consequence.SPILL, self.slots & ~of_chains, by_type))


def recovery_price(state: State) -> Array:
    terms = state.terms
    return terms.recovery_base + state.debt + terms.damage_price * bits.count(state.damage)


def cascaded(state: State) -> Array:
    """The damage after it has spread one step along the true graph."""
    tables = (state.scenario.public.dependants, state.scenario.hidden.undocumented)
    # One table at a time: the compiler does not vectorise a long pass over two.
    documented, undocumented = (staged(graphs.dependants_of, state.damage, each) for each in tables)
    return state.damage | documented | undocumented


def landing(queue: Queue, tick: Array, slots_open: Array) -> Landing:
    """What is due at `tick` in the set `slots_open`."""
    lands = (queue.due == tick) & lanes.unpack(slots_open, len(queue.due))
    return Landing(
        slots=lanes.pack(lands, np.uint16),
        relapses=lanes.pack(lands & (queue.type == Consequence.RELAPSE), np.uint16),
        damage=lanes.union(bits.when(lands, queue.damage)),
        debt=jnp.sum(jnp.where(lands, queue.debt, 0), axis=0, dtype=queue.debt.dtype),
    )


def surfaced(chains: Chains, landed: Landing) -> Chains:
    """A relapse and a new fault both leave their chain awake and unmasked."""
    surfaces = lanes.unpack(landed.slots, len(chains.live))
    return chains.replace(live=chains.live | surfaces, masked=bits.when(~surfaces, chains.masked))


def noted(
    failures: Failures, counts: Array, tick: Array, recovers: Array, replans: Array
) -> Failures:
    """What the agent has seen after a tick on which `counts`, int32[3], landed."""
    return Failures(
        active=(failures.active & ~recovers) | (counts > 0),
        count=failures.count + counts,
        last_tick=jnp.where(counts > 0, tick, failures.last_tick),
        replan_owed=(failures.replan_owed & ~replans) | jnp.any(counts > 0, axis=0),
    )
