"""Plays and shows a batch as it is stored: in lanes, narrow, and without the fixed terms."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bdr_jax.core import lanes
from bdr_jax.core.env import Settings, TimeStep, endings, play
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.legality import mask_of, open_options, space_of
from bdr_jax.core.observation import Observation, Sight, see, spread_out
from bdr_jax.core.report import AgentReport, report_if
from bdr_jax.core.rows import to_rows
from bdr_jax.core.staging import staged
from bdr_jax.core.state import State
from bdr_jax.core.storage import all_terms, drawn_terms, with_fixed_terms, without_fixed_terms
from bdr_jax.core.tables import Verb


class BatchedTimeStep(TimeStep):
    """Where a row has ended, the reward and flags are the old episode's, and the observation and
    mask are the new one's. Under `jit`, the two fields below cost nothing unless they are used."""

    final_observation: Observation  # Before any reset: the last one where a row has ended.
    report: AgentReport  # Of the ended episodes, and zero in the other rows.


def play_all(knobs: Knobs, settings: Settings, batch: State, actions: Array) -> tuple[State, Array]:
    """One tick of a stored batch, and float32[E] rewards."""
    played, paid = play(settings, _playable(knobs, batch), actions)
    return without_fixed_terms(played), paid


def timestep(
    knobs: Knobs, settings: Settings, played: State, episodes: State, paid: Array, packed: bool
) -> BatchedTimeStep:
    """From the stored batch before and after its resets."""

    def observed(batch: State) -> Any:
        sight = see(_playable(knobs, batch), settings.observation)
        sight = to_rows(sight.replace(terms=drawn_terms(sight.terms)))
        return sight if packed else unpacked(knobs, sight)

    terminated, truncated = endings(settings, played)
    current = _playable(knobs, episodes)
    return BatchedTimeStep(
        observation=observed(episodes),
        action_mask=mask_of(space_of(current), staged(open_options, current)),
        reward=paid.astype(jnp.float32),
        terminated=terminated,
        truncated=truncated,
        final_observation=observed(played),
        report=reports(knobs, settings, played),
    )


def standing(knobs: Knobs, settings: Settings, batch: State, paid: Array) -> TimeStep:
    """The time step of a stored batch in which ended episodes are left as they are."""
    ts = timestep(knobs, settings, batch, batch, paid, packed=False)
    is_wait = space_of(_playable(knobs, batch)).verbs == Verb.WAIT
    mask = jnp.where((ts.terminated | ts.truncated)[:, None], is_wait, ts.action_mask)
    return TimeStep(ts.observation, mask, ts.reward, ts.terminated, ts.truncated)


def reports(knobs: Knobs, settings: Settings, batch: State) -> AgentReport:
    """Of the episodes that have ended in a stored batch, and zero in the other rows."""
    ended = jnp.logical_or(*endings(settings, batch))
    return report_if(ended, with_fixed_terms(to_rows(batch), knobs.terms), settings.weights)


def _playable(knobs: Knobs, batch: State) -> State:
    return with_fixed_terms(batch, lanes.shared(knobs.terms))


@jax.jit
def unpacked(knobs: Knobs, sight: Sight) -> Observation:
    fixed = jax.tree.map(lambda x: jnp.broadcast_to(x, sight.tick.shape + x.shape), knobs.terms)
    return spread_out(sight.replace(terms=all_terms(sight.terms, fixed)))
