"""Neglect: a fault that stays live for as long as its fuse seeds another one downstream."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import below, between, rules_word
from bdr_jax.core.ops.trees import row, select, with_rows
from bdr_jax.core.rules.changes import no_entry
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Channel, Consequence, Kind, Sowing


def put_out(state: State) -> State:
    """A fuse goes out once its fault is cured or lifted."""
    chains, count = state.chains, state.sizes.chains
    is_burning = state.queue.type[count : 2 * count] == Consequence.NEW_FAULT
    goes_out = is_burning & ~chains.live[:count]
    # One mask over the whole queue is cheaper than putting a few rows into each of its fields.
    slots = jnp.pad(goes_out, (count, len(state.queue.due) - 2 * count))
    state = _with_seeds(state, goes_out, NONE, NONE)
    return state.replace(queue=select(slots, no_entry(state), state.queue))


def lit(state: State, running: Array, before: State) -> State:
    """Each live fault lights a fuse, unless its chain has a seed already or has had one."""
    terms, chains, sizes = state.terms, state.chains, state.sizes
    assert chains.seed_site is not None
    assert terms.min_fuse is not None
    assert terms.max_fuse is not None
    hidden, count = state.scenario.hidden, sizes.chains
    taken = bits.union(bits.union(bits.only(hidden.fault_site, state.size)))
    # A fault that is live now had its site before this tick, so its reach is at hand already.
    free = before.reach[current_faults(before).site][:count] & ~taken
    lights = running & chains.live[:count] & (chains.seed_site == NONE) & (free != 0)

    def word(purpose: Sowing) -> Array:
        fault = np.arange(count, dtype=np.int32) * sizes.chain_length + chains.cured[:count]
        return rules_word(hidden.chance, int(purpose), Channel.FAULT_DELAY, fault)

    site = bits.nth(free, below(word(Sowing.SITE), bits.count(free)))
    due = state.tick + between(word(Sowing.FUSE), terms.min_fuse, terms.max_fuse)
    seed = no_entry(state).replace(
        due=due,
        type=jnp.int32(Consequence.NEW_FAULT),
        site=site,
        damage=bits.only(site, state.size),
        debt=terms.seed_penalty,
    )
    seeds = select(lights, seed, row(state.queue, slice(count, 2 * count)))
    state = _with_seeds(state, lights, site, below(word(Sowing.KIND), len(Kind)))
    return state.replace(queue=with_rows(state.queue, count, seeds))


def _with_seeds(state: State, chosen: Array, site: Array | int, kind: Array | int) -> State:
    """`chosen` is bool[C]."""
    chains = state.chains
    assert chains.seed_site is not None
    assert chains.seed_kind is not None
    return state.replace(
        chains=chains.replace(
            seed_site=jnp.where(chosen, site, chains.seed_site),
            seed_kind=jnp.where(chosen, kind, chains.seed_kind),
        )
    )
