"""Parity reaches each rule of each mechanism, and asks for no rule that a config lacks."""

from random import Random

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.config import CLASSIC_TIERS, FRONTIER_TIERS
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Mechanisms, Reading
from bdr_jax.reference import neglect
from bdr_jax.reference.game import Game
from bdr_jax.scenarios.splits import drawer
from bdr_jax.validity.parity import run
from bdr_jax.validity.parity.cases import cases
from bdr_jax.validity.parity.coverage import Coverage
from bdr_jax.validity.parity.mechanisms import Witness, reachable_rules
from bdr_jax.validity.parity.players import choose_player
from handmade import BAD_RELEASE, DRIFT, make_env, numbers, rollback, wait
from handmade_mechanisms import CONFIG, scenario, throttle

STACK = [(0, BAD_RELEASE)], [(2, BAD_RELEASE)]
ALONE = [(2, BAD_RELEASE)]
MEND = ["recover", "replan"]


def demanded(config):
    return set(Coverage({"tier": bdr_jax.make(config)}, []).missing())


@pytest.mark.parametrize("tier", CLASSIC_TIERS)
def test_a_released_tier_is_asked_for_no_rule_of_a_mechanism(tier):
    assert not {name.partition(".")[0] for name in demanded(tier)} & {*Mechanisms._fields}
    assert "outcome.lift" not in demanded(tier)


@pytest.mark.parametrize("tier", FRONTIER_TIERS)
def test_a_frontier_tier_is_asked_for_every_rule(tier):
    counts = {name: len(rules) for name, rules in reachable_rules(FRONTIER_TIERS[tier]).items()}
    assert counts == {"order": 7, "traits": 3, "stopgaps": 4, "neglect": 5}
    assert demanded(tier) >= {"outcome.lift", "order.surge", "neglect.seed_cured"}


def test_a_config_is_asked_only_for_what_it_leaves_room_for():
    without = reachable_rules(FRONTIER_TIERS["frontier"].replace(stopgaps=False, trait_risk=0))
    assert not [rule for rules in without.values() for rule in rules if "lift" in rule]
    assert without["traits"] == ["history_lies", "probe_kind_lies"]
    assert reachable_rules(bdr_jax.Config(order=True, budget=200, deadline=200)) == {}  # One chain.


@pytest.mark.parametrize(
    ("system", "actions", "rules"),
    [
        (scenario(ALONE), rollback(5), ""),
        (scenario(*STACK), rollback(2), "query_of_buried_site change_to_buried_fault"),
        (scenario(*STACK), rollback(0), "surge fuse_put_out_by_cure"),
        (
            scenario(*STACK),
            ["probe_state(2)", *rollback(0)],
            "query_of_buried_site surge_prevented fuse_put_out_by_cure",
        ),
        (scenario([(5, 0), (0, 0)], ALONE), [*rollback(5), *wait(5)], "wake_buries_fault"),
        (scenario([(5, 0), (3, 0)], ALONE), [*rollback(5), *wait(5)], ""),
        (scenario([(5, 0)], lies={3: [Reading.HISTORY]}), rollback(5), "history_lies"),
        (scenario([(5, 0)], lies={3: [Reading.PROBE_KIND]}), ["probe_state(5)"], "probe_kind_lies"),
        (scenario([(5, 0)], risky={3: [0]}), rollback(5), "spill_by_trait_alone"),
        (scenario(ALONE, risky={2: [0]}), rollback(4), ""),
        (scenario([(5, DRIFT)]), [*throttle(5), *wait(12)], "lift return"),
        (scenario([(5, DRIFT)]), [*rollback(5), *wait(5)], ""),
        (scenario(*STACK), throttle(0), "lift lift_uncovers_fault fuse_put_out_by_lift"),
        (scenario(ALONE), throttle(5), "stopgap_lifts_nothing"),
        (
            scenario([(5, DRIFT)]),
            ["probe_state(5)", *rollback(5), *throttle(5)[1:]],
            "lift lift_replaces_relapse",
        ),
        (scenario(ALONE, fuse=1), [*wait(2), *MEND], "seed_landed"),
    ],
)
def test_a_witness_sees_just_the_rules_that_were_reached(system, actions, rules):
    env = make_env(config=CONFIG)
    witness = Witness(Game(env, system))
    for action in numbers(env, actions):
        witness.step(action)
    assert set(witness.reached) == set(rules.split())


@pytest.mark.slow
def test_a_fiftieth_of_a_full_run_reaches_every_rule_on_frontier():
    env, rng = bdr_jax.make("frontier"), Random(0)
    scenarios = jax.device_get(drawer(env, "test")(np.arange(256)).scenarios)
    coverage, played = Coverage({"frontier": env}, ["generator"]), 0
    for index in range(256):
        game = Game(env, row(scenarios, index))
        witness, player = Witness(game), choose_player(game, rng)
        while not game.finished:
            witness.step(next(player))
        coverage.add("frontier", "generator", game, witness.reached)
        if (played := played + game.tick) > 20_000:
            break
    # One takes a cap on the steps, and few players last until a deadline of 500 ticks.
    assert set(coverage.missing()) <= {"ending.truncated", "ending.timeout"}


@pytest.mark.slow
def test_the_engines_agree_on_frontier_small_until_one_is_changed(monkeypatch):
    monkeypatch.setattr(run, "cases", lambda named: list(cases(named))[1:2])  # In `full` mode.
    result = run.check_parity(3_000, tiers=["frontier_small"])
    assert result.mismatch is None
    assert all(any(result.coverage[name].values()) for name in Mechanisms._fields)

    monkeypatch.setattr(neglect, "put_out", lambda game: None)
    mismatch = run.check_parity(300, tiers=["frontier_small"]).mismatch
    assert mismatch.field.startswith(("state.chains.seed_", "state.queue."))


@pytest.mark.full
def test_the_engines_agree_on_frontier_small_in_every_mode_and_source():
    result = run.check_parity(20_000, tiers=["frontier_small"])
    assert (result.mismatch, result.missing_coverage) == (None, ())
