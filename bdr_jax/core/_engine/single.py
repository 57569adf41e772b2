"""Plays and shows one episode in a plain `State`."""

import jax
import jax.numpy as jnp
from jax import Array

from bdr_jax.core._engine import rows
from bdr_jax.core._engine.lanes import alone
from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import with_tally
from bdr_jax.core.observation import Observation, Sight
from bdr_jax.core.ops.trees import select
from bdr_jax.core.rules.episode import Settings, is_finished, play
from bdr_jax.core.rules.legality import Options, mask_of, shown_options
from bdr_jax.core.rules.observing import see, spread_out
from bdr_jax.core.rules.sensors import Votes, tallied
from bdr_jax.core.state import State


def played(settings: Settings, state: State, action: Array) -> tuple[State, Array]:
    """One tick and its reward. A finished episode stays as it is and pays 0."""
    after, votes, paid = alone(_played, settings, state, action)
    tally = rows.table(tallied, state.size, votes.yes, votes.no, onto=after.evidence.tally)
    return with_tally(after, tally), paid


def _played(settings: Settings, state: State, action: Array) -> tuple[State, Votes, Array]:
    after, votes, paid = play(settings, state, action)
    unchanged = (state, jax.tree.map(jnp.zeros_like, votes), jnp.zeros_like(paid))
    return select(is_finished(settings, state), unchanged, (after, votes, paid))


def shown(settings: Settings, state: State) -> tuple[Observation, Array]:
    """The observation, and the mask as bool[A]."""
    sight, options = alone(_seen, settings, state)
    return spread_out(sight, rows.table), mask_of(state.sizes.space, kept(options))


def _seen(settings: Settings, state: State) -> tuple[Sight, Options]:
    return see(state, settings.observation), shown_options(state, is_finished(settings, state))
