"""For every subset of the switches, the Oracle wins within its bounds and the Verifier is right."""

import functools
import itertools
from random import Random

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.config import oracle_bounds
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Kind, Mechanisms
from bdr_jax.reference.game import Game
from bdr_jax.reference.oracle import plan
from bdr_jax.reference.verifier import audit
from bdr_jax.validity.parity.players import choose_player
from handmade import CONFIG, make_env, numbers, rollback
from handmade_mechanisms import CONFIG as HANDMADE
from handmade_mechanisms import scenario

EPISODES = 16
SUBSETS = [Mechanisms(*flags) for flags in itertools.product([False, True], repeat=4)][1:]

# Every chain is full and every cure costs the same, so that little slack is left in the bounds.
_REBUILD = {"name": "rebuild", "cures": Kind.labels(), "requires": ["history"], "cost": [5, 5]}
TIGHT = CONFIG.replace(
    **dict.fromkeys(Mechanisms._fields, True),
    num_components=14,
    min_components=4,
    cycle_chance=15,
    concurrent_faults=3,
    max_faults=6,
    max_changes=9,
    second_fault_chance=100,
    second_trait_chance=100,
    tolerance_hint=(2, 2),
    tolerance_noise=0,
    branches=[_REBUILD | {"strategies": ["direct", "canary"], "risk": [1, 1], "delay": [1, 9]}],
    budget=1000,
    deadline=1000,
)
_TERMS = {
    "order": ["surge_penalty"],
    "traits": ["component_class", "trait_risk"],
    "stopgaps": ["stopgaps"],
    "neglect": ["min_fuse", "max_fuse", "seed_penalty"],
}


@functools.cache
def drawn():
    keys = jax.random.split(jax.random.key(0), EPISODES * len(SUBSETS))
    return jax.device_get(jax.vmap(bdr_jax.make(TIGHT).generate)(keys))


def games(on, fuse):
    """At the bounds. One generator serves all subsets, since each would be a compile."""
    config = TIGHT.replace(**on._asdict(), fuse=fuse)
    budget, deadline = oracle_bounds(config)
    env, first = bdr_jax.make(config), SUBSETS.index(on) * EPISODES
    limits = {"budget": budget, "deadline": deadline, "min_fuse": fuse[0], "max_fuse": fuse[1]}
    off = {field: None for name in _TERMS if name not in on.names for field in _TERMS[name]}
    for index in range(first, first + EPISODES):
        one = row(drawn(), index)
        terms = one.public.terms.replace(**{k: np.int32(v) for k, v in limits.items()} | off)
        hidden = one.hidden if on.traits else one.hidden.replace(lies=None, risky=None)
        yield env, one.replace(public=one.public.replace(terms=terms), hidden=hidden)


@pytest.mark.parametrize("on", SUBSETS, ids=str)
def test_the_oracle_wins_at_its_bounds_with_cycles_padding_and_short_fuses(on):
    seeds = 0
    for fuse in [(1, 1), (2, 40)] if on.neglect else [(1, 1)]:
        for env, one in games(on, fuse):
            game = Game(env, one)
            for action in plan(env, one):
                game.step(action)
            verdict = audit(game)
            assert verdict.failed == ()
            assert verdict.report["wrong_decisions"] == verdict.report["invalid_actions"] == 0
            assert not any(change.spilled for change in game.record.changes)
            seeds += len(game.record.seedings)
    assert bool(seeds) == on.neglect


def test_the_verifier_agrees_with_the_game_however_it_is_played():
    rng, endings = Random(0), set()
    for on in SUBSETS:
        for env, one in itertools.islice(games(on, (5, 30)), 6):
            game = Game(env, one)
            player = choose_player(game, rng)
            while not game.finished:
                game.step(next(player))
            verdict = audit(game)
            assert verdict.success == verdict.report["success"]
            endings.add(verdict.success)
    assert endings == {True, False}


def test_the_oracle_probes_below_and_cures_from_the_top_without_waiting():
    env = make_env(config=HANDMADE)
    stack = scenario([(2, Kind.BAD_RELEASE)], [(0, Kind.BAD_RELEASE), (5, Kind.BAD_RELEASE)])
    expected = ["probe_state(2)", *rollback(0), *rollback(2), "recover", "replan", *rollback(5)]
    assert plan(env, stack) == numbers(env, [*expected, "final_verify"])
