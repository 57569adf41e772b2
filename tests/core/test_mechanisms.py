"""Each rule of "Mechanisms" in `docs/rules.md`, worked out on paper and played in both engines."""

import functools

import pytest

from bdr_jax.core.tables import ComponentClass, Consequence, Reading
from bdr_jax.reference.chance import below, word
from engines import near
from handmade import BAD_RELEASE, BROKEN_LINK, DRIFT, EXHAUSTION, change, rollback, wait
from handmade_mechanisms import (
    CONFIG,
    FIRST_SPILL,
    SEED_PENALTY,
    SURGE_PENALTY,
    scenario,
    throttle,
)

RELAPSE, SPILL, NEW_FAULT = Consequence
DATABASE, CACHE, QUEUE, SERVICE = ComponentClass
DIRECT, CANARY = range(2)
MEND = ["recover", "replan"]
STACK = [(0, BAD_RELEASE)], [(2, BAD_RELEASE)]
# Only component 3 is left for a seed, and it can come from the first chain alone.
ONE_PLOT = [(2, BAD_RELEASE)]


@pytest.fixture
def play(start):
    return functools.partial(start, config=CONFIG)


def by_changes(episode):
    """What is queued, without the seeds."""
    return {slot: entry for slot, entry in episode.queued().items() if entry[3] != -1}


def fuses(episode):
    return {slot: entry[:3] for slot, entry in episode.queued().items() if entry[3] == -1}


def probed(episode, component):
    return episode.do(f"probe_state({component})").answers(Reading.PROBE)[component] == 1


# Order


def test_a_buried_fault_shows_only_once_the_one_above_is_cured(play):
    episode = play(scenario(*STACK))
    assert not probed(episode, 2)
    assert episode.do("inspect_component(2)").answers(Reading.COMPONENT)[2] == -1
    assert probed(episode, 0)
    assert probed(episode.do(*rollback(0)), 2)
    assert episode.do(*rollback(2), "final_verify").reports("success") == (True,)


def test_the_history_of_a_buried_fault_is_the_coin_of_a_healthy_component(play):
    def history(second, chance):
        episode = play(scenario(STACK[0], second, chance=(chance, 2)))
        return episode.do("inspect_history(2)").answers(Reading.HISTORY)[2]

    healthy = [history([], chance) for chance in range(6)]
    assert [history(STACK[1], chance) for chance in range(6)] == healthy
    assert set(healthy) == {1, -1}


def test_the_right_change_to_a_buried_fault_masks_both(play):
    episode = play(scenario(*STACK)).do(*rollback(2))
    assert episode["state.chains.cured"] == [0, 0, 0, 0]
    assert episode["state.chains.masked"] == [0b1100, 0b1100, 0, 0]
    assert by_changes(episode) == {0: (10, RELAPSE, 2, 4), 1: (10, RELAPSE, 2, 4)}
    assert episode.reports("wrong_decisions") == (1,)


def test_a_masked_fault_still_buries(play):
    episode = play(scenario([(0, DRIFT)], STACK[1])).do(*rollback(0))
    assert not probed(episode, 2)
    assert episode.do(*change(2, "reroute", "direct"))["state.chains.cured"] == [0, 0, 0, 0]


def test_an_undocumented_edge_buries(play):
    faults = [(4, BAD_RELEASE)], STACK[1]
    assert probed(play(scenario(*faults)), 2)
    assert not probed(play(scenario(*faults, undocumented=[(5, 1)])), 2)


def test_faults_in_one_cycle_do_not_bury_each_other_but_do_surge(play):
    episode = play(scenario(*STACK, undocumented=[(3, 0)])).do(*rollback(2))
    assert episode["state.chains.cured"] == [0, 1, 0, 0]
    assert by_changes(episode) == {FIRST_SPILL: (10, SPILL, 2, 4)}


def test_a_fault_that_wakes_upstream_buries_one_that_was_found(play):
    episode = play(scenario([(5, BAD_RELEASE), (0, DRIFT)], STACK[1])).do(*rollback(5))
    assert probed(episode, 2)
    assert not probed(episode.do(*wait(4)), 2)


def test_a_cure_surges_onto_an_unprobed_fault_below(play):
    episode = play(scenario(*STACK)).do(*rollback(0))
    assert episode["state.chains.cured"] == [1, 0, 0, 0]
    assert by_changes(episode) == {FIRST_SPILL: (10, SPILL, 0, 4)}
    assert episode["state.queue.debt"][FIRST_SPILL] == 3 + 6 + SURGE_PENALTY


def test_a_surge_costs_its_penalty_for_each_fault_and_seeds_count(play):
    both = scenario([(1, BAD_RELEASE)], [(2, BAD_RELEASE)], fuse=1)
    episode = play(both).do("wait", "wait", *MEND, *rollback(1))
    assert episode["state.chains.live"] == [False, True, True, True]
    assert episode["state.queue.debt"][FIRST_SPILL] == 3 + 6 + 3 * SURGE_PENALTY


def test_a_probe_prevents_the_surge_whatever_it_answered(play):
    episode = play(scenario(*STACK))
    assert not probed(episode, 2)
    assert by_changes(episode.do(*rollback(0))) == {}


def test_no_other_query_prevents_it(play):
    asked = [f"inspect_{name}(2)" for name in ("metrics", "component", "history", "dependency")]
    episode = play(scenario(*STACK)).do(*asked, "probe_state(3)", *rollback(0))
    assert list(by_changes(episode)) == [FIRST_SPILL]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param([(0, DRIFT)], STACK[1], id="a change that only masks"),
        pytest.param([(0, BAD_RELEASE), (2, DRIFT)], [], id="a dormant fault below"),
        pytest.param(STACK[0], [(5, DRIFT)], id="a fault elsewhere"),
        pytest.param(STACK[0], [(0, DRIFT)], id="a fault at the same site"),
    ],
)
def test_there_is_no_surge_with(play, first, second):
    assert FIRST_SPILL not in play(scenario(first, second)).do(*rollback(0)).queued()


# Traits


@pytest.mark.parametrize("row", [Reading.HISTORY, Reading.PROBE_KIND])
def test_a_lie_inverts_one_row_for_one_class(play, row):
    def answers(lies):
        episode = play(scenario([(2, DRIFT)], [(4, DRIFT)], lies=lies))
        episode.do(*(f"{verb}({c})" for verb in ("inspect_history", "probe_state") for c in (2, 4)))
        rows = Reading.HISTORY, Reading.PROBE, Reading.PROBE_KIND
        return {(each, c): episode.answers(each)[c] for each in rows for c in (2, 4)}

    honest = answers({})
    assert set(honest.values()) == {1}
    assert answers({CACHE: [row], SERVICE: [row]}) == honest | {(row, 2): -1}


def test_a_lie_comes_after_the_noise_and_inverts_a_coin_too(play):
    def history(lies):
        always_wrong = [0, 0, 0, 100, 0, 0, 0]
        episode = play(scenario([(2, DRIFT)], lies=lies, sensor_error=always_wrong))
        return episode.do("inspect_history(2)", "inspect_history(3)").answers(Reading.HISTORY)[2:4]

    (site, coin), lied = history({}), history({CACHE: [Reading.HISTORY]})
    assert (site, lied) == (-1, [1, -coin])


@pytest.mark.parametrize(
    ("risky", "tolerance", "spills"),
    [
        ({CACHE: [DIRECT]}, 9, True),
        ({CACHE: [DIRECT]}, 10, False),
        ({CACHE: [CANARY]}, 5, False),
        ({DATABASE: [DIRECT], QUEUE: [DIRECT], SERVICE: [DIRECT]}, 5, False),
    ],
)
def test_a_risky_strategy_adds_to_the_risk_for_its_class(play, risky, tolerance, spills):
    episode = play(scenario(ONE_PLOT, risky=risky, tolerance=[tolerance] * 6)).do(*rollback(2))
    assert (FIRST_SPILL in episode.queued()) == spills


# Stopgaps


@pytest.mark.parametrize("kind", [BAD_RELEASE, DRIFT, EXHAUSTION, BROKEN_LINK])
def test_a_stopgap_lifts_any_kind_until_it_relapses(play, kind):
    episode = play(scenario([(4, kind)], undocumented=[(4, 3)])).do(*throttle(4))
    assert episode.queued() == {0: (17, RELAPSE, 4, 4)}  # No spill, for all its risk.
    assert episode.reports("wrong_decisions", "total_cost") == (0, 6)
    assert episode.do("inspect_system").answers(Reading.ALARM) == [-1] * 6
    assert episode.do("query_validation")["observation.ledger.validation"] == -1
    assert not probed(episode.do(*wait(8)), 4)
    assert episode["state.chains.live"][0] is False
    episode.do("wait")
    assert episode["observation.failures.count"] == [1, 0, 0]
    assert (episode["state.damage"], episode["state.debt"]) == (0b10000, 3)
    assert probed(episode.do(*MEND), 4)


def test_a_return_raises_the_price_of_later_changes(play):
    episode = play(scenario(ONE_PLOT)).do(*throttle(2), *wait(12), *MEND, *rollback(2))
    assert episode.do("final_verify").reports("success", "total_cost") == (True, 6 + 7 + 7 + 4)


def test_a_lifted_fault_cannot_be_cured_masked_or_passed_off_as_repaired(play):
    episode = play(scenario(ONE_PLOT)).do(*throttle(2), *rollback(2))
    assert (episode["state.chains.cured"][0], episode["state.chains.masked"][0]) == (0, 0)
    assert episode.queued() == {0: (17, RELAPSE, 2, 4)}
    assert episode.do("final_verify").reports("status") == ("failed_validation",)


def test_a_lift_uncovers_the_fault_below_and_the_return_buries_it_again(play):
    episode = play(scenario(*STACK)).do(*throttle(0))
    assert by_changes(episode) == {0: (17, RELAPSE, 0, 4)}  # A lift causes no surge.
    assert probed(episode, 2)
    assert not probed(episode.do(*wait(11)), 2)


def test_a_fault_that_a_lift_uncovered_can_be_cured(play):
    episode = play(scenario(*STACK)).do(*throttle(0), *rollback(2))
    assert episode["state.chains.cured"] == [0, 1, 0, 0]


@pytest.mark.parametrize("site", [1, 2, 5], ids=["degraded", "buried", "healthy"])
def test_a_stopgap_that_lifts_nothing_does_nothing_and_is_a_wrong_decision(play, site):
    episode = play(scenario(*STACK)).do(*throttle(site))
    assert episode["state.chains.live"] == [True, True, False, False]
    assert (episode["state.chains.masked"], by_changes(episode)) == ([0] * 4, {})
    assert episode.reports("wrong_decisions") == (1,)


def test_a_lift_replaces_a_relapse_that_was_due_sooner_and_empties_the_mask(play):
    episode = play(scenario([(2, DRIFT)])).do("probe_state(2)", *rollback(2))
    assert (by_changes(episode), episode["state.chains.masked"][0]) == ({0: (11, 0, 2, 5)}, 0b1100)
    episode.do(*change(2, "throttle", "direct"))
    assert (by_changes(episode), episode["state.chains.masked"][0]) == ({0: (22, 0, 2, 9)}, 0)


def test_a_stopgap_lifts_every_fault_at_its_site(play):
    episode = play(scenario([(2, DRIFT)], [(2, EXHAUSTION)])).do(*throttle(2))
    assert episode.queued() == {0: (17, RELAPSE, 2, 4), 1: (17, RELAPSE, 2, 4)}


# Neglect


def cure_seed(episode, chain=0):
    """At component 3."""
    branch, evidence = {
        BAD_RELEASE: ("rollback", "inspect_history"),
        DRIFT: ("redeploy", "inspect_component"),
        EXHAUSTION: ("scale_up", "inspect_metrics"),
        BROKEN_LINK: ("reroute", "probe_state"),
    }[episode["state.chains.seed_kind"][chain]]
    return episode.do(f"{evidence}(3)", *change(3, branch, "direct"))


def test_a_neglected_fault_seeds_one_that_must_be_cured_too(play):
    episode = play(scenario(ONE_PLOT, fuse=6))
    assert episode.queued() == {}
    assert episode.do("inspect_metrics(0)").queued() == {2: (7, NEW_FAULT, 3, -1)}
    assert episode.do(*wait(5))["observation.failures.seeded"] == 0
    episode.do("wait")
    assert episode["observation.failures.count"] == [0, 0, 1]
    assert episode["observation.failures.seeded"] == 1
    assert (episode["state.damage"], episode["state.debt"]) == (0b1000, SEED_PENALTY)
    assert episode["observation.ledger.tally"][Reading.METRICS] == [0] * 6
    assert not probed(episode.do(*MEND), 3)  # Its parent buries it.
    assert cure_seed(episode.do(*rollback(2)))["state.chains.cured"] == [1, 0, 1, 0]
    assert episode.do("final_verify").reports("success", "wrong_decisions") == (True, 0)


def test_a_seed_that_is_left_fails_the_validation(play):
    episode = play(scenario(ONE_PLOT, fuse=1)).do(*wait(2), *MEND, "probe_state(3)", *rollback(2))
    assert episode.queued() == {}
    assert episode.do("final_verify").reports("status") == ("failed_validation",)


@pytest.mark.parametrize("chance", range(4))
def test_a_seed_is_drawn_by_its_chain_and_stage_among_components_with_no_fault(play, chance):
    faults = [(4, BAD_RELEASE), (2, DRIFT)], [(5, BAD_RELEASE), (0, DRIFT)]
    episode = play(scenario(*faults, fuse=(20, 40), chance=(chance, 9)))
    assert fuses(episode.do(*throttle(4), *rollback(5), *wait(4))) == {}
    fuse, site, kind = (word([chance, 9], purpose, 8, 1 * 2 + 1) for purpose in (1, 2, 3))
    expected = 15 + 20 + below(fuse, 21), NEW_FAULT, [1, 3][below(site, 2)]
    assert fuses(episode.do("wait")) == {3: expected}
    assert episode["state.chains.seed_kind"] == [-1, below(kind, 4)]


def test_a_fault_with_no_room_below_it_lights_no_fuse(play):
    assert play(scenario([(2, DRIFT), (3, DRIFT)], [(5, DRIFT)])).do("wait").queued() == {}


def test_a_masked_or_buried_fault_burns_its_fuse_like_any_other(play):
    episode = play(scenario([(1, DRIFT)], ONE_PLOT, fuse=8)).do(*rollback(1), *wait(4))
    assert episode["observation.failures.seeded"] == 2


@pytest.mark.parametrize("treatment", [rollback, throttle])
@pytest.mark.parametrize(("fuse", "seeded"), [(4, 0), (3, 1)])
def test_a_cure_or_a_lift_puts_the_fuse_out_even_on_its_last_tick(play, treatment, fuse, seeded):
    episode = play(scenario(ONE_PLOT, fuse=fuse)).do(*treatment(2))
    assert (fuses(episode), episode["observation.failures.seeded"]) == ({}, seeded)
    assert episode["state.chains.seed_site"] == [3 if seeded else -1, -1]


def test_a_fault_that_returns_lights_its_fuse_from_the_start(play):
    episode = play(scenario(ONE_PLOT, fuse=8)).do(*throttle(2), *wait(12))
    assert fuses(episode) == {2: (17 + 8, NEW_FAULT, 3)}


def test_a_chain_seeds_once_and_a_seed_seeds_nothing(play):
    faults = [(0, BAD_RELEASE), (4, DRIFT)]
    probes = [f"probe_state({c})" for c in (1, 2, 3)]
    episode = play(scenario(faults, fuse=1)).do(*wait(2), *MEND, *probes, *rollback(0), *wait(20))
    assert episode["state.chains.live"] == [True, False, True, False]
    assert (episode.queued(), episode["observation.failures.seeded"]) == ({}, 1)


def test_a_seed_can_be_lifted_and_its_return_is_no_second_seed(play):
    episode = play(scenario(ONE_PLOT, fuse=1)).do(*wait(2), *MEND, "probe_state(3)", *rollback(2))
    assert episode.do(*throttle(3)).queued() == {2: (27, RELAPSE, 3, 14)}
    episode.do(*wait(12))
    assert episode["observation.failures.count"] == [1, 0, 1]
    assert (episode["observation.failures.seeded"], episode["state.chains.live"][2]) == (1, True)


@pytest.mark.slow
def test_evidence_pays_for_a_wake_and_not_for_a_seed_or_a_return(play):
    def bonuses(faults, actions, fuse=200):
        episode = play(scenario(faults, fuse=fuse), reward="evidence", discount=1.0)
        return [paid for paid in episode.do(*actions).rewards if paid > 0.1]

    assert bonuses([(2, BAD_RELEASE), (0, DRIFT)], [*rollback(2), *wait(5)]) == [near(0.4)]
    assert bonuses(ONE_PLOT, wait(5), fuse=2) == []
    assert bonuses(ONE_PLOT, [*throttle(2), *wait(15)]) == []


@pytest.mark.slow
def test_guided_pays_for_the_cure_of_a_fault_and_not_of_a_seed(play):
    episode = play(scenario(ONE_PLOT, fuse=1), reward="guided", discount=1.0)
    own = episode.do(*wait(2), *MEND, "probe_state(3)", *rollback(2)).rewards[-1]
    # Each cure ends the points for the right site and branch, and only the first is a milestone.
    assert own == near(0.25 - 0.2 + 0.02 - 0.001)
    assert cure_seed(episode).rewards[-1] == near(-0.2 - 0.001)
