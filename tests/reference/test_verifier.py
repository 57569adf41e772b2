"""The Verifier passes wins, and each of its checks can fail."""

import dataclasses
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bdr_jax
from bdr_jax.core.tables import Verb
from bdr_jax.reference.game import Game
from bdr_jax.reference.verifier import audit
from handmade import (
    BAD_RELEASE,
    DRIFT,
    change,
    make_env,
    numbers,
    rollback,
    scenario,
    stack,
    wait,
)

ENV = make_env()
ONE_FAULT = scenario([(1, BAD_RELEASE)])
WIN = [*rollback(1), "final_verify"]
TWO_FAULTS = scenario([(0, BAD_RELEASE), (2, BAD_RELEASE)])
UNTIL_IT_WAKES = [*rollback(0), *wait(5)]
WIN_WITH_RECOVERY = [*UNTIL_IT_WAKES, "recover", "replan", *rollback(2), "final_verify"]
FRAGILE = scenario([(4, BAD_RELEASE)])
UNTIL_IT_SPILLS = [*rollback(4), *wait(5)]


def verify(scenario, actions, env=ENV):
    return bdr_jax.verify(env, scenario, numbers(env, actions))


def test_a_win_passes_all_eight_checks():
    verdict = verify(TWO_FAULTS, WIN_WITH_RECOVERY)
    assert verdict.checks == {
        "terminal": True,
        "successful_final_state": True,
        "valid_branch_and_strategy": True,
        "no_active_failure": True,
        "no_pending_recovery": True,
        "no_pending_replan": True,
        "globally_validated": True,
        "sufficient_logical_progress": True,
    }
    assert (verdict.success, bool(verdict), verdict.failed) == (True, True, ())
    assert list(verdict.report) == [field.name for field in dataclasses.fields(bdr_jax.AgentReport)]
    assert (verdict.report["status"], verdict.report["total_cost"]) == ("success", 18)
    with pytest.raises(dataclasses.FrozenInstanceError):
        verdict.checks = {}


LOST = {"successful_final_state", "globally_validated"}
FAILING = {"no_active_failure", "no_pending_recovery", "no_pending_replan"}


@pytest.mark.parametrize(
    ("scenario", "actions", "failed"),
    [
        pytest.param(ONE_FAULT, [], {"terminal", *LOST}, id="no actions"),
        pytest.param(ONE_FAULT, rollback(1), {"terminal", *LOST}, id="never verified"),
        pytest.param(ONE_FAULT, ["final_verify", *WIN], LOST, id="verified too soon"),
        pytest.param(ONE_FAULT, [*wait(45), *WIN], LOST, id="timeout"),
        pytest.param(scenario([(1, DRIFT)]), WIN, LOST, id="masked"),
        pytest.param(FRAGILE, [*rollback(4), "final_verify"], LOST, id="spill in flight"),
        pytest.param(
            FRAGILE,
            [*UNTIL_IT_SPILLS, "final_verify"],
            {"successful_final_state", *FAILING},
            id="no recovery",
        ),
        pytest.param(
            FRAGILE,
            [*UNTIL_IT_SPILLS, "replan", "recover", "final_verify"],
            {"successful_final_state", "no_pending_replan"},
            id="replan before the recovery",
        ),
        pytest.param(
            scenario([(4, BAD_RELEASE)], budget=8),
            [*UNTIL_IT_SPILLS, "recover"],
            LOST | FAILING,
            id="out of budget",
        ),
    ],
)
def test_a_loss_names_the_checks_that_it_fails(scenario, actions, failed):
    verdict = verify(scenario, actions)
    assert set(verdict.failed) == failed
    assert (verdict.success, bool(verdict), verdict.report["success"]) == (False, False, False)


def test_a_truncated_episode_is_not_terminal():
    assert "terminal" in verify(ONE_FAULT, WIN, make_env(max_steps=5)).failed


def allowing(*verbs):
    """An engine that takes these verbs whatever the rules say."""

    class Lax(Game):
        def is_valid(self, verb, argument):
            return verb in verbs or super().is_valid(verb, argument)

    return Lax


class PassesAnything(Game):
    def passes_validation(self):
        return True


class IgnoresTheDeadline(Game):
    def _let_time_pass(self, acted_on_system):
        pass


class WinsOnExecute(Game):
    def apply(self, verb, argument):
        super().apply(verb, argument)
        if verb == Verb.EXECUTE:
            super().apply(Verb.FINAL_VERIFY, argument)


class LeavesDamage(PassesAnything, allowing(Verb.REPLAN)):
    def apply(self, verb, argument):
        damage = self.damage
        super().apply(verb, argument)
        self.damage = damage


class HealsWhileWaiting(Game):
    def apply(self, verb, argument):
        super().apply(verb, argument)
        if verb == Verb.WAIT:
            self.damage = set()


class OwesNoReplan(Game):
    def apply(self, verb, argument):
        super().apply(verb, argument)
        self.replan_owed = False


class DropsTheQueue(Game):
    def apply(self, verb, argument):
        super().apply(verb, argument)
        self.queue.clear()


class WakesAtOnce(DropsTheQueue):
    def apply(self, verb, argument):
        super().apply(verb, argument)
        for chain in self.chains:
            chain.live = not chain.all_cured


class FindsTheSite(Game):
    def apply(self, verb, argument):
        if verb == Verb.EXECUTE:
            self.suspect = self.live_faults()[0].site
        super().apply(verb, argument)


EVIDENCE = ["inspect_component(1)", "inspect_metrics(1)"]
BROKEN_ENGINES = {
    "wins without verifying": (WinsOnExecute, ONE_FAULT, WIN, ("terminal", "globally_validated")),
    "overspends": (
        allowing(Verb.EXECUTE),
        scenario([(1, BAD_RELEASE)], budget=6),
        WIN,
        ("successful_final_state",),
    ),
    "overruns": (
        IgnoresTheDeadline,
        scenario([(1, BAD_RELEASE)], deadline=5),
        WIN,
        ("successful_final_state",),
    ),
    "allows any strategy": (
        allowing(Verb.SELECT_STRATEGY),
        ONE_FAULT,
        [*EVIDENCE, *change(1, "redeploy", "canary"), "final_verify"],
        ("valid_branch_and_strategy",),
    ),
    "leaves damage": (
        LeavesDamage,
        FRAGILE,
        [*UNTIL_IT_SPILLS, "recover", "replan", "final_verify"],
        ("no_active_failure",),
    ),
    "heals for free": (
        HealsWhileWaiting,
        FRAGILE,
        [*UNTIL_IT_SPILLS, "wait", "replan", "final_verify"],
        ("no_pending_recovery",),
    ),
    "takes a replan after the next change": (
        OwesNoReplan,
        TWO_FAULTS,
        [*UNTIL_IT_WAKES, "recover", *rollback(2), "replan", "final_verify"],
        ("no_pending_replan",),
    ),
    "passes a mask": (PassesAnything, scenario([(1, DRIFT)]), WIN, ("globally_validated",)),
    "passes an untouched fault": (
        PassesAnything,
        ONE_FAULT,
        [*rollback(0), "final_verify"],
        ("globally_validated",),
    ),
    "loses a spill": (
        DropsTheQueue,
        FRAGILE,
        [*rollback(4), "final_verify"],
        ("globally_validated",),
    ),
    "cures a dormant fault": (
        WakesAtOnce,
        TWO_FAULTS,
        [*rollback(0), *rollback(2), "final_verify"],
        ("globally_validated",),
    ),
    "needs no evidence for a branch": (
        allowing(Verb.SELECT_BRANCH),
        ONE_FAULT,
        ["inspect_history(0)", *WIN[1:]],
        ("sufficient_logical_progress",),
    ),
    "needs no evidence for a strategy": (
        allowing(Verb.SELECT_STRATEGY),
        ONE_FAULT,
        ["inspect_history(1)", *change(1, "rollback", "canary"), "final_verify"],
        ("sufficient_logical_progress",),
    ),
    "needs no hypothesis": (
        FindsTheSite,
        ONE_FAULT,
        ["inspect_history(1)", *rollback(0), "final_verify"],
        ("sufficient_logical_progress",),
    ),
}


@pytest.mark.parametrize(
    ("engine", "scenario", "actions", "failed"), BROKEN_ENGINES.values(), ids=BROKEN_ENGINES
)
def test_a_broken_engine_s_win_is_refused(engine, scenario, actions, failed):
    game = engine(ENV, scenario)
    for action in numbers(ENV, actions):
        game.step(action)
    verdict = audit(game)
    assert verdict.report["success"]
    assert verdict.failed == failed


def test_every_check_has_an_engine_that_fails_it():
    failed = {name for *_, names in BROKEN_ENGINES.values() for name in names}
    assert failed == set(verify(ONE_FAULT, WIN).checks)


@settings(derandomize=True, deadline=None, database=None)
@given(st.data())
def test_invalid_actions_never_void_a_win(data):
    game, actions = Game(ENV, TWO_FAULTS), []
    for action in numbers(ENV, WIN_WITH_RECOVERY):
        masked = [number for number, valid in enumerate(game.mask()) if not valid]
        outside = st.integers(max_value=-1) | st.integers(min_value=ENV.num_actions)
        invalid = data.draw(st.lists(st.sampled_from(masked) | outside, max_size=1))
        for taken in [*invalid, action]:
            game.step(taken)
            actions.append(taken)
    verdict = verify(TWO_FAULTS, actions)
    assert verdict.success
    assert verdict.report["invalid_actions"] >= len(actions) - len(WIN_WITH_RECOVERY)


def test_actions_after_the_end_are_ignored():
    assert verify(ONE_FAULT, [*WIN, *rollback(2), -1]) == verify(ONE_FAULT, WIN)


@pytest.mark.parametrize(
    "container", [tuple, np.array, jnp.array, lambda actions: list(np.array(actions, np.uint8))]
)
def test_actions_may_be_any_sequence_of_integers(container):
    assert bdr_jax.verify(ENV, ONE_FAULT, container(numbers(ENV, WIN))).success


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 1.0], r"actions\[1\]: expected an integer, got 1.0"),
        ([True], r"actions\[0\]: expected an integer, got True"),
        (["wait"], r"actions\[0\]: expected an integer, got 'wait'"),
        ([[0, 1]], r"actions\[0\]: expected an integer"),
        (np.zeros(2), r"actions\[0\]: expected an integer, got 0.0"),
        (np.zeros((2, 3), int), r"actions of one episode, got shape \(2, 3\)"),
        ("012", "list or array of integers, got str"),
        (None, "list or array of integers, got NoneType"),
    ],
)
def test_other_actions_are_refused(actions, message):
    with pytest.raises(bdr_jax.InputError, match=message):
        bdr_jax.verify(ENV, ONE_FAULT, actions)


@pytest.mark.parametrize(
    ("given", "message"),
    [(stack([ONE_FAULT] * 3), r"got a batch of shape \(3,\)"), ({}, "expected a Scenario")],
)
def test_anything_but_one_scenario_is_refused(given, message):
    with pytest.raises(bdr_jax.InputError, match=message):
        bdr_jax.verify(ENV, given, [])


def test_the_verifier_does_not_load_jax():
    code = "import sys; from bdr_jax import verify; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
