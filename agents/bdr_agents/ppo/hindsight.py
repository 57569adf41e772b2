"""Targets for the network's belief that come from later observations, not from the hidden half.

A new fault proves that a change cured, and so does a win. The ticks before that change are labelled
with its component, and with the kinds that its branch cures.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import pick
from bdr_agents.ppo.scanning import scan_back
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Consequence


class Cure(struct.PyTreeNode):
    """A change that is taken to have cured."""

    site: Array  # int32, or -1 for none
    kinds: Array  # uint32: a set
    tick: Array  # int32


class Clues(struct.PyTreeNode):
    """What one observation adds to hindsight."""

    tick: Array  # int32
    suspect: Array  # int32
    fault_landed: Array  # bool: a new one, just now
    credited: Cure  # The last change that can have woken it, or without one the last of all.


def clues_of(observation: Observation) -> Clues:
    changes, tick, windows = observation.changes, observation.tick, Windows.of(observation)
    landed = observation.failures.last_tick[Consequence.NEW_FAULT] == tick
    fits = windows.made & (~landed | ((windows.opens <= tick) & (tick <= windows.closes)))
    last = jnp.max(jnp.where(fits, np.arange(len(fits), dtype=np.int32), NONE))
    credited = Cure(
        site=jnp.where(last == NONE, NONE, pick(changes.component, last)),
        kinds=pick(observation.terms.branch_cures, pick(changes.branch, last)),
        tick=pick(changes.tick, last),
    )
    return Clues(tick, observation.plan.suspect, landed, credited)


def recalled(clues: Clues, ended: Array, won: Array) -> Cure:
    """For each tick, the next cure that the rollout proves. Every array is [T, E].

    `kinds` is empty unless the suspect is the site, since that is what the network predicts.
    """

    def step_back(later: Cure, now: tuple[Clues, Array, Array]) -> tuple[Cure, Cure]:
        seen, ends, wins = now

        def credited_if(proven: Array, otherwise: Cure) -> Cure:
            return jax.tree.map(lambda *both: jnp.where(proven, *both), seen.credited, otherwise)

        cure = credited_if(wins, later.replace(site=jnp.where(ends, NONE, later.site)))
        site = jnp.where(seen.tick <= cure.tick, cure.site, NONE)
        kinds = bits.when((site != NONE) & (site == seen.suspect), cure.kinds)
        return credited_if(seen.fault_landed, cure), Cure(site, kinds, cure.tick)

    none = jax.tree.map(lambda leaf: leaf[0], clues.credited)
    return scan_back(step_back, none.replace(site=0 * none.site + NONE), (clues, ended, won))
