"""Sensors, masks, endings and modes, worked out by hand from `docs/rules.md`, on both engines.

`handmade.py` has the map and the prices. Sets are written in binary, with component 0 rightmost.
"""

import numpy as np
import pytest

from bdr_jax.core.tables import Consequence, Reading, Receipt, Status
from engines import near
from handmade import (
    BAD_RELEASE,
    BROKEN_LINK,
    DRIFT,
    EXHAUSTION,
    rollback,
    scenario,
    wait,
)

RELAPSE, SPILL, NEW_FAULT = Consequence
NOISY = {"sensor_error": [50] * 7, "false_alarm": 50, "neighbour_alarm": 50}
STREAM_WITH_PROGRESS = {"observation": "stream", "reward": "progress"}  # One compile serves both.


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


def test_evidence_pays_when_a_new_fault_lands_and_charges_ticks_at_the_win(start):
    episode = start(scenario([(1, BAD_RELEASE), (2, BAD_RELEASE)]), reward="evidence", discount=1.0)
    episode.do(*rollback(1), *wait(5), "recover", "replan", *rollback(2), "final_verify")
    assert episode.rewards[5:10] == near([0, 0, 0, 0, 0.4])
    (sparse_return,) = episode.reports("final_reward")
    assert sum(episode.rewards) == near(0.4 + sparse_return)
    assert sparse_return > 0.8


@pytest.mark.parametrize("site", [0, 2], ids=["a healthy component", "a symptom"])
def test_evidence_pays_nothing_for_changes_that_cure_nothing(start, site):
    episode = start(scenario([(1, BAD_RELEASE), (2, DRIFT)]), reward="evidence", discount=1.0)
    episode.do(*rollback(site), *wait(12), *(["recover", "replan"] if site else []))
    episode.do(*rollback(site), *wait(12), "final_verify")
    assert sum(episode.rewards) == near(0)
