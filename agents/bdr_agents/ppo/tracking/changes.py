"""How each change seems to have turned out, and what that suggests about the suspect's class."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import pick
from bdr_agents.ppo.tracking.notes import Notes, is_stopgap, suspect_class
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import Consequence


class Verdicts(NamedTuple):
    """bool[M] each, but for the last. A change that was made has one of the first five."""

    pending: Array  # A repair whose relapse could still land.
    stood: Array  # A repair that woke a fault, or that no relapse followed.
    failed: Array
    lifting: Array  # A stopgap whose fault has yet to return.
    lapsed: Array
    settled: Array  # A repair of which nothing more can land.
    ticks_open: Array  # int32[M]

    @staticmethod
    def of(notes: Notes, observation: Observation) -> "Verdicts":
        windows, stopgap = (
            Windows.of(observation),
            is_stopgap(observation, observation.changes.branch),
        )
        left = windows.made * jnp.maximum(windows.closes - observation.tick, 0)
        relapsed, woke = (notes.followed[c] for c in (Consequence.RELAPSE, Consequence.NEW_FAULT))
        repair = windows.made & ~stopgap
        failed = repair & ~woke & (relapsed | notes.refuted)
        stood = repair & ~failed & (woke | (left == 0))
        lifting = stopgap & ~relapsed & (left > 0)
        return Verdicts(
            pending=repair & ~failed & ~stood,
            stood=stood,
            failed=failed,
            lifting=lifting,
            lapsed=stopgap & ~lifting,
            settled=repair & (left == 0),
            ticks_open=left * (repair | lifting),
        )


class Lessons(NamedTuple):
    """From the changes to the suspect, and to all of its class. They are counts, not chances."""

    failed_kinds: Array  # uint32[]: what the failed repairs of the suspect would have cured
    fit_that_stood: Array  # int32[2]: the sum of `Notes.fit` over the repairs that stood
    fit_that_failed: Array  # int32[2]
    stood: Array  # int32[]
    failed: Array  # int32[]
    spills: Array  # int32[S]: of the changes by each strategy that had seemed safe
    calms: Array  # int32[S]: the changes by each strategy that did not spill

    @staticmethod
    def of(notes: Notes, observation: Observation, verdicts: Verdicts) -> "Lessons":
        changes, terms = observation.changes, observation.terms
        here = verdicts.failed & (changes.component == observation.plan.suspect)
        alike = notes.class_of == suspect_class(observation)
        stood, failed = alike & verdicts.stood, alike & verdicts.failed
        spilled = notes.followed[Consequence.SPILL]
        by_strategy = changes.strategy[None] == np.arange(len(terms.strategy_cost))[:, None]
        return Lessons(
            failed_kinds=bits.union(bits.when(here, pick(terms.branch_cures, changes.branch))),
            fit_that_stood=counted(notes.fit * stood[None]),
            fit_that_failed=counted(notes.fit * failed[None]),
            stood=counted(stood),
            failed=counted(failed),
            spills=counted(by_strategy & (alike & spilled & notes.seemed_safe)[None]),
            calms=counted(by_strategy & (alike & ~spilled & verdicts.settled)[None]),
        )


def counted(values: Array) -> Array:
    return jnp.sum(values, axis=-1, dtype=np.int32)
