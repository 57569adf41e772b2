"""A batch draws from the generator, a pool, a file of systems or a subclass's `generate`."""

import json
import re
import runpy
from pathlib import Path

import chex
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
import bdr_jax.adapters.gymnax
from bdr_jax import InputError, Pool, Status
from bdr_jax.core import batched
from bdr_jax.core.ops.trees import row
from scenario_samples import shop, write

ROWS, KEY = 100, jax.random.key(0)
ENV = bdr_jax.make("easy")
WAIT, VERIFY = (np.full(ROWS, ENV.action_names.index(x)) for x in ("wait", "final_verify"))


@pytest.fixture(scope="module")
def scenarios():
    return jax.device_get(jax.vmap(ENV.generate)(jax.random.split(KEY, 4)))


def played(batch, state=None, rounds=20):
    """The scenarios of episodes that each end at once, and their ids."""
    state = batch.reset(KEY)[0] if state is None else state
    verify, seen = np.full(ROWS, batch.num_actions - 1), []
    for _ in range(rounds):
        scenario = batch.episodes(state).scenario
        state, ts = batch.step(state, verify)
        seen.append((scenario, ts.scenario_id))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *seen)


def without_noise(scenario):
    return scenario.replace(hidden=scenario.hidden.replace(chance=None))


def test_a_pool_is_drawn_by_its_weights_and_the_id_is_the_index(scenarios):
    drawn, ids = played(bdr_jax.make_batched(Pool(ENV, scenarios, [0, 30, 0, 10]), ROWS))
    assert set(ids.tolist()) == {1, 3}
    assert np.mean(ids == 1) == pytest.approx(0.75, abs=0.03)
    chex.assert_trees_all_equal(without_noise(drawn), without_noise(row(scenarios, ids)))
    assert len(np.unique(drawn.hidden.chance, axis=0)) == len(ids)


def test_without_fresh_noise_a_pool_repeats_its_scenarios_exactly(scenarios):
    drawn, ids = played(bdr_jax.make_batched(Pool(ENV, scenarios, fresh_noise=False), ROWS))
    np.testing.assert_allclose(np.bincount(ids) / len(ids), 0.25, atol=0.03)
    chex.assert_trees_all_equal(drawn, row(scenarios, ids))


def test_another_source_takes_over_only_as_episodes_end_and_compiles_nothing(scenarios):
    batch = bdr_jax.make_batched(Pool(ENV, scenarios, [1, 0, 0, 0]), ROWS)
    state, _ = batch.step(batch.reset(KEY)[0], WAIT)
    compiled = batched._step._cache_size()
    terms = scenarios.public.terms.replace(budget=np.full(4, 150), surcharge=np.full(4, 9))
    richer = scenarios.replace(public=scenarios.public.replace(terms=terms))
    state = batch.with_source(state, Pool(bdr_jax.make("easy"), richer, [0, 0, 1, 0]))
    ends = np.arange(ROWS) % 2 == 0

    state, ts = batch.step(state, np.where(ends, VERIFY, WAIT))
    assert not ts.scenario_id.any()
    np.testing.assert_array_equal(ts.observation.budget_left, np.where(ends, 150, 100))
    np.testing.assert_array_equal(ts.observation.terms.surcharge, np.where(ends, 9, 5))
    np.testing.assert_array_equal(batch.step(state, WAIT)[1].scenario_id, 2 * ends)
    assert batched._step._cache_size() == compiled


def test_the_generator_of_another_config_can_take_over():
    batch = bdr_jax.make_batched("easy", ROWS)
    state = batch.with_source(batch.reset(KEY)[0], bdr_jax.make("easy", deadline=99))
    drawn, ids = played(batch, state, rounds=2)
    assert drawn.public.terms.deadline.tolist() == [64] * ROWS + [99] * ROWS
    assert len(set(ids.tolist())) == 2 * ROWS


@pytest.mark.parametrize(
    ("weights", "spoilt", "drawn"),
    [
        ([np.nan, -1, 1e-30, np.inf], [], {2}),
        ([0, 0, 0, 0], [0], {1, 2, 3}),
        ([1e38, 1e38, 3e38, 0], [1], {0, 2}),
    ],
)
def test_under_jit_what_cannot_be_refused_is_never_drawn(scenarios, weights, spoilt, drawn):
    batch = bdr_jax.make_batched(Pool(ENV, scenarios), ROWS)
    state = swapped(batch.reset(KEY)[0], spoiled(scenarios, spoilt), np.float32(weights))
    assert set(played(batch, state, rounds=3)[1][ROWS:].tolist()) == drawn


def test_under_jit_a_pool_with_nothing_valid_gives_lost_episodes(scenarios):
    batch = bdr_jax.make_batched(Pool(ENV, scenarios), ROWS)
    state = swapped(batch.reset(KEY)[0], spoiled(scenarios, range(4)), np.ones(4, np.float32))
    _, ts = batch.step(batch.step(state, VERIFY)[0], WAIT)
    assert set(ts.report.status.tolist()) == {Status.FAILED_VALIDATION}


@jax.jit
def swapped(state, scenarios, weights):
    return bdr_jax.make_batched(ENV, ROWS).with_source(state, Pool(ENV, scenarios, weights))


def spoiled(scenarios, rows):
    sites = np.where(np.isin(np.arange(4), rows)[:, None, None], 6, scenarios.hidden.fault_site)
    return scenarios.replace(hidden=scenarios.hidden.replace(fault_site=sites.astype(np.int32)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [1, 2]}, "weights: expected 4 numbers"),
        ({"weights": list("abcd")}, "weights: expected 4 numbers"),
        ({"weights": [1, -1, 1, 1]}, "weights: expected finite numbers"),
        ({"weights": [1, np.nan, 1, 1]}, "weights: expected finite numbers"),
        ({"weights": [0, 0, 0, 0]}, "not all 0"),
        ({"fresh_noise": "no"}, "fresh_noise: expected True or False"),
        ({"env": "easy"}, "env: expected an Env"),
        ({"scenarios": []}, "scenarios: expected a Scenario"),
    ],
)
def test_a_bad_pool_is_refused(scenarios, change, message):
    with pytest.raises(InputError, match=message):
        Pool(ENV, scenarios).replace(**change)


def test_a_pool_names_its_invalid_scenario_and_needs_a_stack(scenarios):
    with pytest.raises(InputError, match=r"scenarios\[2\].hidden.fault_site\[0\]: "):
        Pool(ENV, spoiled(scenarios, [2]))
    for index in (0, slice(0)):
        with pytest.raises(InputError, match="one or more, stacked"):
            Pool(ENV, row(scenarios, index))


def test_modes_apply_to_a_pool_but_knobs_do_not(scenarios):
    assert bdr_jax.make_batched(Pool(ENV, scenarios), reward="sparse").env.reward_mode == "sparse"
    with pytest.raises(InputError, match="budget: the environment is already made"):
        bdr_jax.make_batched(Pool(ENV, scenarios), budget=150)


def subclass(**methods):
    return type("Mine", (bdr_jax.Env,), methods)(ENV.config, "ledger", "progress", 0.99, None)


def with_kinds(kind):
    def generate(self, key):
        scenario = ENV.generate(key)
        kinds = jnp.where(scenario.hidden.fault_kind < 0, -1, kind)
        return scenario.replace(hidden=scenario.hidden.replace(fault_kind=kinds))

    return subclass(generate=generate)


@pytest.mark.slow
def test_the_generate_of_a_subclass_feeds_the_batch():
    drawn, _ = played(bdr_jax.make_batched(with_kinds(2), ROWS), rounds=2)
    assert set(drawn.hidden.fault_kind.ravel().tolist()) == {-1, 2}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (with_kinds(7), "generate: scenario.hidden.fault_kind"),
        (subclass(generate=lambda self, key: None), "generate: scenario: expected a Scenario"),
        (subclass(step=lambda self, state, action: None), "Mine overrides reset or step"),
    ],
)
def test_a_subclass_that_a_batch_cannot_play_is_refused(env, message):
    with pytest.raises(InputError, match=message):
        bdr_jax.make_batched(env)


@pytest.fixture
def three_systems(tmp_path):
    """What they leave open: the noise alone, the faults too, and the undocumented edges too."""
    bare = [{k: v for k, v in c.items() if "undoc" not in k} for c in shop()["components"]]
    return write(
        tmp_path,
        shop(),
        shop(scenario_id="any_fault", faults=None),
        shop({"budget": 222}, scenario_id="any_edge", faults=None, components=bare),
    )


@pytest.mark.slow
def test_a_batch_draws_each_entry_of_a_file_and_what_it_leaves_open(three_systems):
    batch = bdr_jax.make_batched(three_systems, ROWS)
    state, _ = batch.step(batch.reset(KEY)[0], np.full(ROWS, batch.num_actions - 1))
    episodes, ids = batch.episodes(state), played(batch, state, rounds=1)[1]
    for index, env in enumerate(bdr_jax.load_scenarios(three_systems).values()):
        expected = jax.vmap(lambda key, env=env: env.reset(env.generate(key))[0])(state.keys)
        chex.assert_trees_all_equal(*row(jax.device_get((episodes, expected)), ids == index))
        hidden = row(episodes.scenario.hidden, ids == index)
        varies = [len(np.unique(x, axis=0)) > 1 for x in (hidden.fault_site, hidden.undocumented)]
        assert varies == [index > 0, index > 1]


def test_entries_of_other_sizes_cannot_share_a_batch(tmp_path):
    path = write(tmp_path, shop(), {"scenario_id": "large"})
    for make in (bdr_jax.make_batched, bdr_jax.make_train):
        with pytest.raises(InputError, match=r"shop and large differ .* FILE#large"):
            make(path)
    assert bdr_jax.make_batched(f"{path}#large").env.scenario_id == "large"


@pytest.mark.full
def test_the_adapters_take_a_scenario_file(three_systems):
    env, params = gymnax.make("BDR-v1", tier=three_systems)
    keys, verify = jax.random.split(KEY, 32), np.full(32, env.num_actions - 1)
    _, state = jax.vmap(env.reset, (0, None))(keys, params)
    observation, *_ = jax.vmap(env.step, (0, 0, 0, None))(keys, state, verify, params)
    budgets = {shop()["config"]["budget"], 222}
    assert set(observation["terms_budget"].ravel().tolist()) == budgets

    name = "bdr_jax.adapters.gymnasium:BDR-v1"
    native, one_by_one = (
        gymnasium.make_vec(name, 32, mode, tier=three_systems).reset(seed=0)[0]
        for mode in ("vector_entry_point", "sync")
    )
    chex.assert_trees_all_equal(dict(native), dict(one_by_one))
    assert set(native["terms_budget"].ravel().tolist()) == budgets


@pytest.mark.full
def test_a_run_on_a_scenario_file_resumes_without_the_file(three_systems, tmp_path):
    out, sizes = tmp_path / "run", {"num_envs": 16, "rollout_length": 8, "width": 8}
    options = {"out": out, "devices": 1, "validations": 1, "validation_episodes": 8}
    summary = bdr_jax.train(three_systems, steps=256, curriculum={}, **options, **sizes)
    assert (summary["tier"], summary["finished"]) == ("3 scenarios", True)
    given = json.loads(three_systems.read_text())["scenarios"]
    assert json.loads((out / "run.json").read_text())["scenarios"] == given

    with pytest.raises(InputError, match="cannot resume with other settings: the tier"):
        bdr_jax.train(f"{three_systems}#shop", resume=True, **options)
    three_systems.unlink()
    assert bdr_jax.train(resume=True, **options)["seeds"] == summary["seeds"]


@pytest.mark.full
def test_the_level_replay_example_compiles_once_and_finds_harder_levels(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "level_replay.py"))
    printed = capsys.readouterr().out
    rates = [int(rate) for rate in re.findall(r"won (\d+)%", printed)]
    assert printed.count("compiling") == 1
    assert rates[-1] < rates[0] - 10
