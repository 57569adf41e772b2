"""Changes and their consequences, worked out by hand from `docs/rules.md`, on both engines.

`handmade.py` has the map and the prices. Sets are written in binary, with component 0 rightmost.
"""

import pytest

from bdr_jax.core.tables import Consequence, Reading, Receipt
from bdr_jax.reference.state import Change, Landing, Outcome
from engines import ReferenceEpisode, near
from handmade import (
    BAD_RELEASE,
    DRIFT,
    change,
    rollback,
    scenario,
    wait,
)

RELAPSE, SPILL, NEW_FAULT = Consequence
THREE_FAILURES = scenario([(4, DRIFT), (1, BAD_RELEASE)], tolerance=[9, 9, 9, 9, 5, 9])
RELAPSE_ROUND = [*rollback(4), *wait(5), "recover", "replan"]
SPILL_ROUND = ["inspect_component(4)", *change(4, "redeploy", "direct"), *wait(6), "recover"]


def test_a_cure_wins(start):
    episode = start(scenario([(1, BAD_RELEASE)])).do(*rollback(1))
    assert episode["state.chains.cured"] == [1, 0]
    assert episode["observation.changes.tick"] == [4, -1, -1, -1, -1]
    assert [episode[f"state.plan.{part}"] for part in ("suspect", "branch")] == [1, -1]
    assert episode.queued() == {}

    episode.do("final_verify")
    assert episode.reports("status", "total_cost", "wrong_decisions") == ("success", 7, 0)
    assert episode.rewards == near([-0.002] * 5 + [1 - 0.3 * 7 / 100 - 0.002])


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
