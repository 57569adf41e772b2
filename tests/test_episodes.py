"""Short episodes worked out by hand from `docs/rules.md`, each played on both engines.

`handmade.py` has the map and the prices. Sets are written in binary, with component 0 rightmost.
"""

import jax
import numpy as np
import pytest

from bdr_jax.core.tables import Consequence, Reading, Receipt, Status
from bdr_jax.reference.game import Game
from bdr_jax.reference.record import Change, Landing, Outcome
from bdr_jax.reference.snapshot import snapshot
from handmade import (
    BAD_RELEASE,
    BROKEN_LINK,
    DRIFT,
    EXHAUSTION,
    change,
    make_env,
    numbers,
    rollback,
    scenario,
    wait,
)

RELAPSE, SPILL, NEW_FAULT = Consequence
NOISY = {"sensor_error": [50] * 7, "false_alarm": 50, "neighbour_alarm": 50}
STREAM_WITH_PROGRESS = {"observation": "stream", "reward": "progress"}  # One compile serves both.


class Episode:
    """Either engine behind one face. `episode["state.queue.due"]` gives plain Python values."""

    def do(self, *actions):
        self.rewards += [self._step(action) for action in numbers(self.env, actions)]
        return self

    def __getitem__(self, path):
        value = self._frame()
        for name in path.split("."):
            value = value[name] if isinstance(value, dict) else getattr(value, name)
        return value if isinstance(value, dict) else np.asarray(value).tolist()

    def allows(self, action):
        return self["action_mask"][self.env.action_names.index(action)]

    def queued(self):
        """(due, type, site, cause) by slot."""
        columns = [self[f"state.queue.{name}"] for name in ("due", "type", "site", "cause")]
        entries = enumerate(zip(*columns, strict=True))
        return {slot: entry for slot, entry in entries if entry[0] != -1}

    def answers(self, reading):
        return self["observation.ledger.answers"][reading]

    def reports(self, *names):
        return tuple(self["report"][name] for name in names)


class CoreEpisode(Episode):
    def __init__(self, scenario, **settings):
        self.env, self.rewards = make_env(**settings), []
        self.state, self.timestep = self.env.reset(jax.device_put(scenario))

    def _step(self, action):
        self.state, self.timestep = self.env.step(self.state, action)
        return float(self.timestep.reward)

    def _frame(self):
        report = self.env.report(self.state).to_dict()
        return vars(self.timestep) | {"state": self.state, "report": report}


class ReferenceEpisode(Episode):
    def __init__(self, scenario, **settings):
        self.env, self.rewards = make_env(**settings), []
        self.game = Game(self.env, scenario)

    def _step(self, action):
        return self.game.step(action)

    def _frame(self):
        game = self.game
        return {
            "state": snapshot(game),
            "observation": game.observation(),
            "action_mask": game.mask(),
            "terminated": game.terminated,
            "truncated": game.truncated,
            "report": game.report(),
        }


@pytest.fixture(params=[CoreEpisode, ReferenceEpisode], ids=["core", "reference"])
def start(request):
    return request.param


def near(value):
    return pytest.approx(value, abs=1e-6)


def test_a_cure_wins(start):
    episode = start(scenario([(1, BAD_RELEASE)])).do(*rollback(1))
    assert episode["state.chains.cured"] == [1, 0]
    assert episode["observation.changes.tick"] == [4, -1, -1, -1, -1]
    assert [episode[f"state.plan.{part}"] for part in ("suspect", "branch")] == [1, -1]
    assert episode.queued() == {}

    episode.do("final_verify")
    assert episode.reports("status", "total_cost", "wrong_decisions") == ("success", 7, 0)
    assert episode.rewards == near([-0.002] * 5 + [1 - 0.3 * 7 / 100 - 0.002])


def test_exact_sensors_tell_the_site_and_the_kind(start):
    episode = start(scenario([(1, BROKEN_LINK)], undocumented=[(2, 5)]))
    sensors = ("inspect_metrics", "inspect_component", "probe_state", "inspect_dependency")
    episode.do("inspect_system", "inspect_history(1)")
    episode.do(*(f"{sensor}({c})" for sensor in sensors for c in (0, 1, 2, 5)))
    assert episode["observation.ledger.answers"] == [
        [-1, 1, 1, 1, -1, 1],
        [-1, 1, 1, 0, 0, 1],
        [-1, 1, -1, 0, 0, 1],  # 5 seems local, since the map lacks the edge that explains it.
        [0, -1, 0, 0, 0, 0],
        [-1, 1, -1, 0, 0, -1],
        [-1, -1, 1, 0, 0, 1],
        [0, 1, 0, 0, 0, 0],
    ]
    assert episode["observation.graph"][2] == [0, 0, 0, 1, 0, 2]
    assert episode["observation.budget_left"] == 100 - 2 - 4 * (1 + 2 + 3 + 1)


def test_a_noisy_neighbour_is_directly_upstream_of_the_site(start):
    episode = start(scenario([(2, DRIFT)], neighbour_alarm=100)).do("inspect_system")
    assert episode.answers(Reading.ALARM) == [-1, 1, 1, 1, -1, -1]


def test_a_wrong_branch_masks_the_fault_until_it_relapses(start):
    episode = start(scenario([(1, DRIFT)])).do(*rollback(1))
    assert episode["state.chains.masked"] == [0b001110, 0]
    assert episode.queued() == {0: (10, RELAPSE, 1, 4)}

    episode.do("inspect_system", "probe_state(1)", "query_validation", "wait")
    assert episode.answers(Reading.ALARM) == [-1] * 6
    assert episode.answers(Reading.PROBE)[1] == -1
    assert episode["observation.ledger.validation"] == 1
    assert not episode.allows("recover")

    episode.do("wait")
    assert episode["observation.failures.active"] == [True, False, False]
    assert episode["observation.failures.last_tick"] == [10, -1, -1]
    assert episode["state.chains.masked"] == [0, 0]
    assert (episode["state.damage"], episode["state.debt"]) == (0b000010, 3)
    assert episode.allows("recover")
    assert not episode.allows("replan")
    assert not episode.allows("form_hypothesis(1)")


def test_a_change_downstream_masks_only_from_there_on(start):
    episode = start(scenario([(1, BAD_RELEASE)])).do(*rollback(2), "inspect_system")
    assert episode.answers(Reading.ALARM) == [-1, 1, -1, -1, -1, -1]
    assert episode.queued() == {0: (10, RELAPSE, 2, 4)}
    assert episode.do("final_verify").reports("status") == ("failed_validation",)


def test_a_change_to_a_healthy_component_does_nothing(start):
    episode = start(scenario([(1, BAD_RELEASE)])).do(*rollback(0), "query_validation")
    assert episode.queued() == {}
    assert episode["state.chains.masked"] == [0, 0]
    assert episode["observation.ledger.validation"] == -1
    assert episode.reports("wrong_decisions", "total_cost") == (1, 8)


@pytest.mark.parametrize(("tolerance", "queued"), [(4, {2: (10, SPILL, 1, 4)}), (5, {})])
def test_risk_above_the_tolerance_spills(start, tolerance, queued):
    episode = start(scenario([(1, BAD_RELEASE)], tolerance=[9, tolerance, 9, 9, 9, 9]))
    assert episode.do(*rollback(1)).queued() == queued
    assert episode["state.chains.cured"] == [1, 0]


def test_an_overlooked_dependant_spills(start):
    hidden_edge = scenario([(1, BAD_RELEASE)], undocumented=[(1, 4)])
    assert start(hidden_edge).do("inspect_dependency(1)", *rollback(1)).queued() == {}

    # Seeing the edge from its other end is not enough.
    episode = start(hidden_edge).do("inspect_dependency(4)", *rollback(1), *wait(5))
    assert episode["observation.failures.count"] == [0, 1, 0]
    assert (episode["state.damage"], episode["state.debt"]) == (0b010110, 1 + 2 + 6)


def test_a_wide_spill_damages_all_that_is_in_reach(start):
    episode = start(scenario([(0, DRIFT)], tolerance=[5] * 6))
    episode.do("inspect_component(0)", *change(0, "redeploy", "direct"), *wait(6))
    assert (episode["state.damage"], episode["state.debt"]) == (0b001111, 3 + 2 + 6)


def test_a_cure_drops_the_relapse_but_the_spill_stays(start):
    episode = start(scenario([(4, BAD_RELEASE)]))
    episode.do("inspect_metrics(4)", *change(4, "scale_up", "direct"))
    assert episode.queued() == {0: (15, RELAPSE, 4, 4), 2: (15, SPILL, 4, 4)}

    episode.do(
        "inspect_history(4)", "select_branch(rollback)", "select_strategy(canary)", "execute"
    )
    assert episode.queued() == {2: (15, SPILL, 4, 4)}
    assert episode["state.chains.masked"] == [0, 0]

    episode.do(*wait(6), "recover", "replan", "final_verify")
    assert episode["observation.failures.count"] == [0, 1, 0]
    assert episode.reports("status", "total_cost") == ("success", 8 + 14 + (3 + 10 + 2))


@pytest.mark.parametrize(
    ("pause", "relapse"), [(0, (14, RELAPSE, 2, 10)), (1, (15, RELAPSE, 1, 4))]
)
def test_a_second_relapse_replaces_the_first_only_if_strictly_earlier(start, pause, relapse):
    episode = start(scenario([(1, DRIFT)]))
    episode.do("inspect_metrics(1)", *change(1, "scale_up", "direct"), *wait(pause))
    episode.do("inspect_metrics(2)", "inspect_history(2)", *change(2, "rollback", "canary"))
    assert episode.queued() == {0: relapse}


def test_a_cure_wakes_the_next_fault(start):
    episode = start(scenario([(0, BAD_RELEASE), (2, BAD_RELEASE)])).do(*rollback(0))
    assert episode.queued() == {0: (10, NEW_FAULT, 2, 4)}
    episode.do("inspect_dependency(0)", "probe_state(2)", *wait(2))
    assert episode["observation.ledger.tally"][Reading.PROBE][2] == -1

    episode.do("wait")
    assert episode["state.chains.live"] == [True, False]
    assert episode["observation.ledger.tally"][Reading.PROBE][2] == 0
    assert episode["observation.ledger.tally"][Reading.DEPENDENCY][0] == -1
    assert episode.answers(Reading.PROBE)[2] == -1

    # A new fault carries no debt and brings no surcharge.
    episode.do("recover", "replan", *rollback(2), "final_verify")
    assert episode.reports("status", "total_cost") == ("success", 7 + 4 + (3 + 1) + 7)


def test_a_dormant_fault_cannot_be_cured(start):
    episode = start(scenario([(0, BAD_RELEASE), (2, BAD_RELEASE)])).do(*rollback(0), *rollback(2))
    assert episode["state.chains.cured"] == [1, 0]
    assert episode.reports("wrong_decisions") == (1,)


@pytest.mark.parametrize(
    ("pause", "damage", "price"), [(0, 0b0001, 7), (1, 0b0011, 8), (3, 0b1111, 10), (6, 0b1111, 10)]
)
def test_a_failure_left_alone_spreads_and_costs_more(start, pause, damage, price):
    episode = start(scenario([(0, DRIFT)])).do(*rollback(0), *wait(5 + pause))
    assert episode["state.damage"] == damage
    episode.do("recover")
    assert episode["state.spent"] == 7 + price
    assert (episode["state.damage"], episode["state.debt"]) == (0, 0)
    assert episode["observation.failures.replan_owed"]


@pytest.mark.parametrize(
    ("budget", "report"), [(13, ("out_of_budget", 7, 0)), (14, ("running", 14, 1))]
)
def test_a_recovery_that_cannot_be_paid_ends_the_episode(start, budget, report):
    episode = start(scenario([(0, DRIFT)], budget=budget)).do(*rollback(0), *wait(5))
    assert episode.allows("recover")
    assert episode.do("recover").reports("status", "total_cost", "recoveries") == report
    assert episode["state.damage"] == (0b1 if budget == 13 else 0)


def test_what_the_budget_cannot_cover_is_masked(start):
    episode = start(scenario([(1, BAD_RELEASE)], budget=7)).do(*rollback(1)[:-1])
    assert episode.allows("execute")
    episode.do("inspect_metrics(0)")
    assert not episode.allows("execute")
    episode.do("probe_state(0)")
    assert episode.allows("inspect_component(0)")
    assert not episode.allows("probe_state(0)")


def test_changes_run_out(start):
    again = ["select_branch(rollback)", "select_strategy(direct)", "execute"]
    episode = start(scenario([(1, BAD_RELEASE)])).do(*rollback(0), *again * 5)
    assert episode["observation.changes.tick"] == [4, 7, 10, 13, 16]
    assert episode["observation.receipt"] == Receipt.INVALID


def test_the_deadline_terminates(start):
    episode = start(scenario([(1, BAD_RELEASE)], deadline=5)).do(*rollback(1))
    assert episode["state.status"] == Status.TIMEOUT
    assert (episode["terminated"], episode["truncated"]) == (True, False)
    assert episode.reports("final_reward") == (near(-0.1),)


def test_success_on_the_last_tick(start):
    episode = start(scenario([(1, BAD_RELEASE)], deadline=6), max_steps=6)
    episode.do(*rollback(1), "final_verify")
    assert (episode["terminated"], episode["truncated"]) == (True, False)
    assert episode.reports("status", "final_reward") == ("success", near(1 - 0.021 - 0.1))


def test_nothing_lands_on_the_tick_that_ends_the_episode(start):
    episode = start(scenario([(4, BAD_RELEASE)])).do(*rollback(4), *wait(4), "final_verify")
    assert episode.queued() == {2: (10, SPILL, 4, 4)}
    assert episode.reports("status", "delayed_failures") == ("failed_validation", 0)


def test_an_owed_replan_fails_validation(start):
    episode = start(scenario([(4, BAD_RELEASE)])).do(*rollback(4), *wait(5), "recover")
    assert episode.do("final_verify").reports("status") == ("failed_validation",)


def test_a_cap_truncates_and_freezes(start):
    episode = start(scenario([(1, BAD_RELEASE)]), max_steps=5).do(*rollback(1), "final_verify", -1)
    assert (episode["terminated"], episode["truncated"]) == (False, True)
    assert episode.reports("status", "terminal", "invalid_actions") == ("running", False, 0)
    assert episode["state.tick"] == 5
    assert episode.rewards[5:] == [0, 0]
    assert episode.allows("wait")
    assert sum(episode["action_mask"]) == 1


@pytest.mark.parametrize("action", [-1, 49, 2**31 - 1, 2**64, "execute", "query_validation"])
def test_an_invalid_action_takes_its_tick_and_nothing_else(start, action):
    episode = start(scenario([(1, BAD_RELEASE)])).do(action)
    assert len(episode["action_mask"]) == 49
    assert episode["observation.receipt"] == Receipt.INVALID
    assert (episode["observation.last_action"] == -1) == isinstance(action, int)
    assert (episode["state.tick"], episode["state.spent"]) == (1, 0)
    assert episode.rewards == near([-0.4 / 50])


def test_noise_is_frozen_until_an_event(start):
    # With this chance, channel 0 rolls 18, 96, 20, 29, 21, 16 in epoch 0
    # and 18, 74, 70, 76, 26, 92 in epoch 1. Components 1 to 3 ring from 50 up, the rest below 50.
    episode = start(scenario([(1, BAD_RELEASE)], chance=(1, 2), **NOISY))
    episode.do("inspect_system", "wait", "inspect_system")
    assert episode.answers(Reading.ALARM) == [1, 1, -1, -1, 1, 1]
    assert episode["observation.ledger.tally"][Reading.ALARM] == [1, 1, -1, -1, 1, 1]
    assert episode["observation.receipt"] == Receipt.REDUNDANT
    assert episode.reports("information_queries", "redundant_actions", "total_cost") == (2, 1, 2)

    episode.do("inspect_dependency(0)", *rollback(0), "inspect_system")
    assert episode["observation.receipt"] == Receipt.ACCEPTED
    assert episode.answers(Reading.ALARM) == [1, 1, 1, 1, 1, -1]
    assert episode["observation.ledger.tally"][Reading.ALARM] == [2, 2, 0, 0, 2, 0]
    assert episode.do("inspect_dependency(0)")["observation.receipt"] == Receipt.REDUNDANT


def test_repeating_a_choice_keeps_the_plan_and_revising_one_drops_it(start):
    def plan():
        return [episode[f"observation.plan.{part}"] for part in ("suspect", "branch", "strategy")]

    episode = start(scenario([(1, BAD_RELEASE)])).do("inspect_component(1)", *rollback(1)[:-1])
    episode.do("select_strategy(direct)", "select_branch(rollback)", "form_hypothesis(1)")
    assert plan() == [1, 0, 0]
    assert not episode.allows("select_strategy(canary)")
    assert episode.do("inspect_metrics(1)").allows("select_strategy(canary)")
    episode.do("select_branch(redeploy)")
    assert plan() == [1, 2, -1]
    assert not episode.allows("select_strategy(canary)")
    episode.do("form_hypothesis(2)")
    assert plan() == [2, -1, -1]
    assert not episode.allows("select_branch(rollback)")
    episode.do("replan")
    assert plan() == [-1, -1, -1]
    assert episode.reports("redundant_actions", "branch_decisions", "replans") == (4, 2, 0)


THREE_FAILURES = scenario([(4, DRIFT), (1, BAD_RELEASE)], tolerance=[9, 9, 9, 9, 5, 9])
RELAPSE_ROUND = [*rollback(4), *wait(5), "recover", "replan"]
SPILL_ROUND = ["inspect_component(4)", *change(4, "redeploy", "direct"), *wait(6), "recover"]


def test_a_second_and_a_third_failure(start):
    episode = start(THREE_FAILURES).do(*RELAPSE_ROUND)
    assert episode["state.spent"] == 7 + (3 + 3 + 1)

    # The cure pays one surcharge. It spills and wakes the next fault, and both land at once.
    episode.do(*SPILL_ROUND)
    assert episode["observation.failures.count"] == [1, 1, 1]
    assert episode["observation.failures.last_tick"] == [10, 23, 23]
    assert episode["state.spent"] == 14 + (2 + 11 + 4) + (3 + 11 + 3)

    episode.do("replan", "replan", "execute", *rollback(1), "final_verify")
    assert episode["report"] == {
        "task_id": "branching-decision-recovery-v1",
        "status": "success",
        "planning_depth": 7 + 7 + 5,
        "information_queries": 3,
        "branch_decisions": 3,
        "wrong_decisions": 1,
        "delayed_failures": 3,
        "recoveries": 2,
        "replans": 2,
        "redundant_actions": 1,
        "invalid_actions": 1,
        "total_cost": 48 + 7 + 2 * 4,
        "final_reward": near(1 - 0.3 * 63 / 100 - 0.1 * 33 / 50 - 0.3 / 50),
        "terminal": True,
        "success": True,
    }


def test_the_record_names_the_decision_behind_each_failure():
    episode = ReferenceEpisode(THREE_FAILURES).do(*RELAPSE_ROUND, *SPILL_ROUND, "replan")
    record = episode.do(*rollback(2), *rollback(0), 2**40).game.record
    assert record.changes == [
        Change(4, 4, 0, 0, Outcome.MASK, spilled=False, at_live_site=True),
        Change(16, 4, 2, 0, Outcome.CURE, spilled=True, at_live_site=True),
        Change(29, 2, 0, 0, Outcome.MASK, spilled=False, at_live_site=False),
        Change(34, 0, 0, 0, Outcome.NOTHING, spilled=False, at_live_site=False),
    ]
    assert record.landings == [
        Landing(tick=10, type=RELAPSE, site=4, cause=4),
        Landing(tick=23, type=NEW_FAULT, site=1, cause=16),
        Landing(tick=23, type=SPILL, site=4, cause=16),
        Landing(tick=35, type=RELAPSE, site=2, cause=29),
    ]
    assert record.recoveries == [10, 23]
    assert [step.cost for step in record.steps[:12]] == [1, 0, 0, 0, 6, 0, 0, 0, 0, 0, 7, 0]
    assert record.steps[-1] == (2**40, None, -1, Receipt.INVALID, 0)


def test_one_change_masks_two_chains(start):
    episode = start(scenario([(0, DRIFT)], [(1, DRIFT)])).do(*rollback(2))
    assert episode["state.chains.masked"] == [0b001100, 0b001100]
    episode.do(*wait(5))
    assert episode["observation.failures.count"] == [2, 0, 0]
    assert episode["state.debt"] == 6


def test_a_cure_of_one_chain_does_not_mask_the_other(start):
    episode = start(scenario([(0, BAD_RELEASE)], [(1, BAD_RELEASE)])).do(*rollback(1))
    assert episode["state.chains.cured"] == [0, 1]
    assert episode["state.chains.masked"] == [0, 0]
    assert episode.do("query_validation")["observation.ledger.validation"] == 1
    assert episode.do(*rollback(0), "final_verify").reports("status") == ("success",)


def test_two_faults_at_one_site(start):
    episode = start(scenario([(1, BAD_RELEASE)], [(1, DRIFT)])).do("probe_state(1)")
    assert episode.answers(Reading.PROBE_KIND)[1] == -1  # The bit of the lower chain.
    episode.do("inspect_component(1)", *change(1, "redeploy", "direct"))
    assert episode["state.chains.cured"] == [1, 1]


def test_the_stream_shows_only_the_latest_answer(start):
    episode = start(scenario([(1, EXHAUSTION)], undocumented=[(2, 5)]), **STREAM_WITH_PROGRESS)
    assert episode.do("inspect_dependency(5)")["observation.graph"][2][5] == 2
    episode.do("probe_state(1)")
    assert episode["observation.graph"][2][5] == 0
    assert np.argwhere(episode["observation.ledger.answers"]).tolist() == [[4, 1], [6, 1]]
    assert not np.any(episode.do("wait")["observation.ledger.answers"])
    assert episode.do(*rollback(1), "query_validation")["observation.ledger.validation"] == 1
    assert episode.do("wait")["observation.ledger.validation"] == 0


def test_the_full_mode_and_the_guided_reward_read_the_hidden_half(start):
    hidden_edge = scenario([(2, BAD_RELEASE), (3, DRIFT)], undocumented=[(3, 5)])
    episode = start(hidden_edge, observation="full", reward="guided", discount=0.5)
    assert episode["observation.graph"][3][5] == 2
    assert episode["observation.truth.degraded"] == [False, False, True, True, False, True]

    episode.do(*rollback(2))
    assert episode["observation.truth.queue_due"] == [10] + [-1] * 6
    episode.do("final_verify")
    potential = np.array([0, 3, 5 + 10, 7 + 20, 9 + 20, 11 + 25, 0]) / 100
    assert episode.rewards == near(-0.002 + 0.5 * potential[1:] - potential[:-1])


def test_progress_pays_for_ten_new_queries_and_survives_truncation(start):
    episode = start(scenario([(1, DRIFT)]), discount=1.0, max_steps=12, **STREAM_WITH_PROGRESS)
    episode.do(*(f"inspect_{what}({c})" for what in ("metrics", "history") for c in range(6)))
    assert episode["truncated"]
    assert episode.rewards == near([0.028] + [0.008] * 9 + [-0.002] * 2)
    assert episode.reports("final_reward") == (near(-0.024),)
