"""The audit finds what is planted in each mechanism, even if good play never goes there."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.rules.faults import faults_cured
from bdr_jax.core.tables import Reading
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.validity.audit import classifier, farming, leaks
from bdr_jax.validity.audit.measurements import Sample

pytestmark = [pytest.mark.optimised, pytest.mark.slow]

ENV = bdr_jax.make("frontier_small", reward="evidence")
ROWS = 64
GIVING_UP = np.full((ROWS, 1), ENV.action_names.index("final_verify"))


@functools.cache
def scenarios():
    return Sample(ENV, "test", ROWS, ROWS).scenarios


def plant(monkeypatch, check, spoil):
    """`spoil` edits each batch of time steps, so that no plant costs a compile of the game."""

    def spoilt(env, scenarios, actions):
        before = None
        for state, seen in unroll(env, scenarios, actions):
            yield state, spoil(state if before is None else before, state, seen)
            before = state

    monkeypatch.setattr(check, "unroll", spoilt)


def seeds_cured(state):
    return np.sum(np.asarray(state.chains.cured), axis=1) - np.asarray(faults_cured(state))


def lifted(state):
    live = np.asarray(state.chains.live)
    return np.sum(~live & (np.asarray(state.queue.type)[:, : live.shape[1]] == 0), axis=1)


@pytest.mark.parametrize(
    "count",
    [None, lambda state: np.asarray(state.failures.seeded), seeds_cured, lifted],
    ids=["nothing", "a seed", "the cure of a seed", "a lift"],
)
def test_a_bonus_is_found_for(monkeypatch, count):
    def pays(before, after, seen):
        return seen.replace(reward=np.asarray(seen.reward) + 0.05 * (count(after) > count(before)))

    if count:
        plant(monkeypatch, farming, pays)
    assert farming.unearned_bonus(ENV, scenarios(), GIVING_UP, generations=0).ok == (not count)


@pytest.mark.full
def test_a_leak_of_a_trait_a_lift_or_a_fuse_is_found(monkeypatch):
    def tells(before, state, seen):
        hidden, shown = state.scenario.hidden, seen.observation
        told = {
            "tick": np.asarray(hidden.risky).sum(axis=1, dtype=np.int32),
            "last_action": np.asarray(hidden.lies).sum(axis=1, dtype=np.int32),
            "receipt": lifted(state).astype(np.int32),
            "budget_left": np.asarray(state.chains.seed_site)[:, 0],
        }
        return seen.replace(observation=shown.replace(**told))

    plant(monkeypatch, leaks, tells)
    short = dataclasses.replace(ENV, max_steps=ENV.config.fuse[1] + 10)
    found, *exercised = leaks.leaks([short], short, scenarios(), GIVING_UP)
    fields = {f"observation.{name}" for name in ("tick", "last_action", "receipt", "budget_left")}
    assert set(found.details["fields"]) == fields
    assert [each.name for each in exercised if not each.ok] == []


class TellingClasses(bdr_jax.Env):
    """The hints give away the classes whose history lies."""

    def generate(self, key):
        scenario = super().generate(key)
        public = scenario.public
        lies = scenario.hidden.lies[public.terms.component_class] >> Reading.HISTORY & 1
        hints = jnp.where(lies, 20, public.tolerance_hint)
        return scenario.replace(public=public.replace(tolerance_hint=hints))


@pytest.mark.full
def test_a_first_observation_that_tells_a_trait_is_found():
    env = TellingClasses(ENV.config, "ledger", "evidence", 0.99, None)
    assert [finding.ok for finding in classifier.first_look(env, steps=100)] == [True, False]
