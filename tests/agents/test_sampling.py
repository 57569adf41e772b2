"""Sampled states agree with all that was seen, tell nothing else, and can be played on."""

import functools
import itertools
from random import Random

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import sample_states
from bdr_jax.core.ops.trees import row
from bdr_jax.reference.game import Game
from bdr_jax.validity.parity.players import careless_play, with_noise
from replays import believed, history_of, reproduces
from scenario_samples import assert_same

COUNT = 4
KEY = jax.random.key(0)
HARD = bdr_jax.make("hard")
PARTICLES = [pytest.mark.slow, pytest.mark.optimised]
LARGE = {
    "num_components": 40,
    "min_components": 30,
    "cycle_chance": 10,
    "max_undocumented_edges": 2,
}


def sampled(env, scenario, actions, key=KEY):
    return jax.device_get(sample_states(*believed(env, scenario, actions), key, COUNT))


@functools.cache
def unfinished(env, seed):
    """Careless play that stops early, with repeats, invalid actions and late recoveries."""
    scenario, rng = jax.device_get(env.generate(jax.random.key(seed))), Random(seed)
    game, actions = Game(env, scenario), []
    player = with_noise(careless_play(game, rng), game, rng, rate=0.05)
    for action in itertools.takewhile(lambda _: not game.finished, player):
        game.step(action)
        actions.append(action)
    return scenario, actions[: rng.randrange(len(actions) // 2, len(actions))]


@pytest.mark.parametrize(
    ("env", "episodes"),
    [
        pytest.param(HARD, 16, id="hard"),
        pytest.param(bdr_jax.make("hard", observation="stream"), 4, id="stream"),
        pytest.param(
            bdr_jax.make("very_hard"), 16, id="very_hard", marks=[pytest.mark.full, *PARTICLES]
        ),
        pytest.param(bdr_jax.make(**LARGE), 8, id="large", marks=[pytest.mark.full, *PARTICLES]),
    ],
)
def test_a_replay_gives_the_history_and_ends_in_the_sampled_state(env, episodes):
    fits, landed = [], 0
    for scenario, actions in (unfinished(env, seed) for seed in range(episodes)):
        states, history = sampled(env, scenario, actions), history_of(env, scenario, actions)
        fits += [reproduces(env, row(states, number), history) for number in range(COUNT)]
        landed += states.failures.count[0]
        assert env.is_valid(row(states.scenario, 0))
    assert all(fits), np.flatnonzero(np.logical_not(fits)) // COUNT
    assert episodes < 16 or landed.min() >= 3


def test_the_replay_refuses_a_state_that_does_not_fit():
    cases = [unfinished(HARD, seed) for seed in range(16)]
    scenario, actions = next(each for each in cases if sampled(HARD, *each).chains.cured.all())
    state, history = row(sampled(HARD, scenario, actions), 0), history_of(HARD, scenario, actions)
    hidden = state.scenario.hidden
    other = hidden.replace(fault_site=np.where(hidden.fault_site < 0, -1, hidden.fault_site ^ 1))
    assert not reproduces(
        HARD, state.replace(scenario=state.scenario.replace(hidden=other)), history
    )
    assert not reproduces(HARD, state.replace(debt=state.debt + 1), history)


def test_twins_give_the_same_samples_and_another_key_gives_others():
    scenario = jax.device_get(HARD.generate(KEY))
    hidden, names = scenario.hidden, HARD.action_names
    twin = scenario.replace(
        hidden=hidden.replace(
            fault_kind=np.where(hidden.fault_site < 0, -1, 3 - hidden.fault_kind),
            tolerance=scenario.public.tolerance_hint,
        )
    )
    actions = [names.index(name) for name in ("inspect_system", "inspect_component(3)", "wait")]
    states = sampled(HARD, scenario, actions)
    assert_same(states, sampled(HARD, twin, actions))
    chances = [states, sampled(HARD, scenario, actions, jax.random.key(1))]
    words = np.concatenate([each.scenario.hidden.chance for each in chances] + [[hidden.chance]])
    assert len(np.unique(words)) == words.size


def test_a_sampled_state_repeats_fresh_answers_and_draws_new_ones():
    scenario, step = HARD.generate(KEY), jax.vmap(HARD.step, (0, None))
    asked = [HARD.action_names.index(f"probe_state({c})") for c in range(8)] + [0]
    belief, seen = believed(HARD, scenario, asked)
    states = sample_states(belief, seen, KEY, COUNT)
    for action in asked:
        states, timestep = step(states, action)
        np.testing.assert_array_equal(
            timestep.observation.ledger.answers, [seen.ledger.answers] * COUNT
        )
    for component in range(16):
        states, timestep = step(states, HARD.action_names.index(f"inspect_history({component})"))
    assert len(np.unique(timestep.observation.ledger.answers, axis=0)) == COUNT


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"count": 0}, "count: "),
        ({"key": 7}, "key: expected a PRNG key"),
        ({"belief": ()}, "belief: "),
    ],
)
def test_a_bad_argument_is_named(changed, message):
    belief, seen = believed(HARD, HARD.generate(KEY), [])
    with pytest.raises(bdr_jax.InputError, match=message):
        sample_states(**{"belief": belief, "observation": seen, "key": KEY, "count": 1} | changed)
