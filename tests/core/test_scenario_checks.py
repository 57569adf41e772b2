"""Scenarios are checked wherever they enter, and edits keep them playable."""

import chex
import gymnasium
import gymnax
import jax
import numpy as np
import pytest

import bdr_jax
import bdr_jax.adapters.gymnax
from bdr_jax import InputError, Pool, Status
from bdr_jax.core.ops.trees import row
from bdr_jax.reference import oracle

KEY = jax.random.key(0)
ENV, HARD = bdr_jax.make("easy"), bdr_jax.make("hard")


def changed(scenario, **fields):
    def new(path, leaf):
        return np.asarray(fields[path[-1].name]) if path[-1].name in fields else leaf

    return jax.tree.map_with_path(new, scenario)


@pytest.fixture(scope="module")
def sound():
    graph = {"dependants": [2, 4, 0, 0, 0, 0], "undocumented": [0] * 6}
    return changed(ENV.generate(KEY), **graph, fault_site=[[0, 1]], fault_kind=[[0, 3]])


FLAWS = [
    ({"fault_site": [[6, 1]]}, r"hidden.fault_site\[0\]: expected values from -1 to 5"),
    ({"fault_kind": [[0, 4]]}, r"hidden.fault_kind\[0\]: expected values"),
    ({"fault_site": [[-1, 1]], "fault_kind": [[-1, 1]]}, "follows the -1"),
    ({"fault_kind": [[0, -1]]}, "a fault has no kind"),
    ({"dependants": [2, 4, 0, 0, 0, 64]}, r"public.dependants\[5\]: expected values"),
    ({"dependants": [2, 4, 0, 0, 16, 0]}, r"dependants\[4\]: a component depends on itself"),
    ({"undocumented": [2, 0, 0, 0, 0, 0]}, "repeats a documented edge"),
    ({"undocumented": [0, 0, 0, 8, 0, 0]}, "depends on itself"),
    ({"budget": 0}, "public.terms.budget"),
    ({"false_alarm": 101}, "public.terms.false_alarm"),
    ({"surcharge": -1}, "public.terms.surcharge"),
    ({"branch_strategies": [8] * 6}, "public.terms.branch_strategies"),
    ({"branch_min_delay": [0] * 6}, "at least 1 tick"),
    ({"branch_max_delay": [1] * 6}, "below the minimum"),
]


@pytest.mark.parametrize(("fields", "message"), FLAWS)
def test_a_flaw_is_named(sound, fields, message):
    with pytest.raises(InputError, match=message):
        ENV.reset(changed(sound, **fields))


def test_traced_flaws_are_found_and_lose_the_episode_at_once(sound):
    each = [sound, *(changed(sound, **fields) for fields, _ in FLAWS)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    assert jax.jit(jax.vmap(ENV.is_valid))(stacked).tolist() == [True] + [False] * len(FLAWS)
    state, ts = jax.vmap(ENV.reset)(stacked)
    assert ts.terminated.tolist() == [False] + [True] * len(FLAWS)
    assert set(ENV.report(state).status[1:].tolist()) == {Status.FAILED_VALIDATION}


def stack(scenario):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], scenario)


def gymnasium_reset(scenario):
    env = gymnasium.make("bdr_jax.adapters.gymnasium:BDR-v1", tier="hard")
    return env.reset(options={"scenario": scenario})


ENTRANCES = {
    "reset": HARD.reset,
    "mutate": lambda scenario: HARD.mutate(KEY, scenario),
    "with_fresh_noise": lambda scenario: HARD.with_fresh_noise(KEY, scenario),
    "Pool": lambda scenario: Pool(HARD, stack(scenario)),
    "verify": lambda scenario: bdr_jax.verify(HARD, scenario, []),
    "record": lambda scenario: bdr_jax.record(HARD, scenario, []),
    "TextGame": lambda scenario: bdr_jax.TextGame(HARD, scenario),
    "gymnax": lambda scenario: gymnax.make("BDR-v1", tier="hard")[0].reset_to(scenario),
    "Gymnasium": gymnasium_reset,
}


@pytest.mark.parametrize("enter", ENTRANCES.values(), ids=ENTRANCES)
def test_every_entrance_refuses_other_sizes_and_flaws(sound, enter):
    with pytest.raises(InputError, match="not have the sizes of this environment"):
        enter(sound)
    with pytest.raises(InputError, match="false_alarm"):
        enter(changed(HARD.generate(KEY), false_alarm=101))


def test_other_sizes_are_refused_under_a_trace_and_as_a_state(sound):
    batch, easy = bdr_jax.make_batched("hard", 2), bdr_jax.make_batched("easy", 2)
    state, easy_state = (jax.eval_shape(each.reset, KEY)[0] for each in (batch, easy))
    for call in (
        lambda: jax.jit(HARD.reset)(sound),
        lambda: jax.vmap(HARD.is_valid)(stack(sound)),
        lambda: HARD.step(ENV.reset(sound)[0], 0),
        lambda: batch.step(easy_state, np.zeros(2, int)),
        lambda: batch.with_source(state, Pool(ENV, stack(sound))),
        lambda: batch.with_source(state, ENV),
    ):
        with pytest.raises(InputError, match="not have the sizes of this environment"):
            call()


def test_amounts_too_large_for_a_batch_still_play_alone(sound):
    rich = changed(sound, budget=10**6, surcharge=1000)
    assert ENV.reset(rich)[1].observation.budget_left == 10**6
    assert not ENV.is_valid(rich)
    with pytest.raises(InputError, match="budget: expected values from 1 to 10000"):
        Pool(ENV, stack(rich))


@pytest.mark.parametrize(("budget", "message"), [(99.5, "integers"), (2**32 + 5, "values")])
def test_a_number_is_never_rounded_or_wrapped_to_fit(sound, budget, message):
    with pytest.raises(InputError, match=f"budget: expected {message}"):
        ENV.reset(changed(sound, budget=budget))


def test_fresh_noise_changes_the_chance_alone(sound):
    first, second = (ENV.with_fresh_noise(jax.random.key(n), sound) for n in (1, 2))
    assert len({tuple(each.hidden.chance.tolist()) for each in (sound, first, second)}) == 3
    chex.assert_trees_all_equal(changed(first, chance=sound.hidden.chance), sound)


@pytest.mark.parametrize("tier", ["easy", pytest.param("very_hard", marks=pytest.mark.slow)])
def test_mutations_are_small_and_varied_and_the_oracle_still_wins(tier):
    env, keys = bdr_jax.make(tier), jax.random.split(KEY, (60, 32))
    current, edited = jax.device_get(jax.vmap(env.generate)(keys[0])), set()
    for each in keys[1:]:
        before, current = current, jax.device_get(jax.vmap(env.mutate)(each, current))
        differs = jax.tree.map(lambda a, b: (a != b).reshape(32, -1).sum(axis=1), before, current)
        counts = {path[-1].name: count for path, count in jax.tree.leaves_with_path(differs)}
        edited |= {name for name, count in counts.items() if count.any()}
        assert np.all(sum(counts.values()) > 0)
        assert np.all(sum(counts.get(name, 0) for name in vars(current.hidden)) <= 2)
        Pool(env, current)  # It refuses any that is invalid.
    assert edited >= {"dependants", "undocumented", "fault_site", "fault_kind", "tolerance"}
    assert "branch_cost" in edited
    edges = np.bitwise_count(current.hidden.undocumented).sum(axis=1)
    assert edges.max() == env.config.max_undocumented_edges
    for scenario in (row(current, index) for index in range(32)):
        assert bdr_jax.verify(env, scenario, oracle.plan(env, scenario))
