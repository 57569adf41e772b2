import chex
import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax import Status
from bdr_jax.core import batched
from bdr_jax.core.ops.trees import row, select
from bdr_jax.reference import oracle

ROWS = 100  # The generator's passes don't divide this evenly.
BATCH = bdr_jax.make_batched("easy", ROWS)
ENV = BATCH.env
WAIT, VERIFY = (ENV.action_names.index(name) for name in ("wait", "final_verify"))


@pytest.fixture(scope="module")
def start():
    return BATCH.reset(jax.random.key(0))


def test_an_ended_row_keeps_its_last_observation_and_report(start):
    state, _ = start
    scenario = ENV.generate(state.keys[7])
    single, _ = ENV.reset(scenario)
    for action in oracle.plan(ENV, scenario):
        state, timestep = BATCH.step(state, np.where(np.arange(ROWS) == 7, action, WAIT))
        single, expected = ENV.step(single, action)
        chex.assert_trees_all_equal(row(timestep.final_observation, 7), expected.observation)
        np.testing.assert_allclose(timestep.reward[7], expected.reward, atol=1e-6)

    assert np.flatnonzero(timestep.terminated).tolist() == [7]
    assert row(timestep.report, 7).to_dict() == pytest.approx(ENV.report(single).to_dict())
    assert timestep.report.status[7] == Status.SUCCESS
    assert not any(np.delete(leaf, 7).any() for leaf in jax.tree.leaves(timestep.report))
    _, fresh = ENV.reset(ENV.generate(state.keys[7]))
    chex.assert_trees_all_equal(row(timestep.observation, 7), fresh.observation)
    np.testing.assert_array_equal(timestep.action_mask[7], fresh.action_mask)


def test_every_episode_gets_a_scenario_of_its_own(start):
    state, seen = start[0], set()
    for _ in range(30):
        state, timestep = BATCH.step(state, np.full(ROWS, VERIFY))
        assert timestep.terminated.all()
        seen.update(map(bytes, np.asarray(BATCH.episodes(state).scenario.hidden.chance)))
    assert len(seen) == 30 * ROWS
    fresh, _ = jax.vmap(lambda key: ENV.reset(ENV.generate(key)))(state.keys)
    chex.assert_trees_all_equal(BATCH.episodes(state), fresh, strict=True)


def test_no_row_affects_another_even_through_resets(start):
    rng = np.random.default_rng(0)
    first = second = start[0]
    for _ in range(40):
        actions, others = np.where(
            rng.random((2, ROWS)) < 0.2, VERIFY, rng.integers(20, size=(2, ROWS))
        )
        first, seen = BATCH.step(first, actions)
        second, also_seen = BATCH.step(second, np.where(np.arange(ROWS) % 2, others, actions))
        chex.assert_trees_all_equal(*row(jax.device_get((seen, also_seen)), slice(0, None, 2)))
    assert not np.array_equal(first.keys, second.keys)


def test_a_cap_truncates_and_resets_with_no_new_compile(start):
    BATCH.step(start[0], np.full(ROWS, WAIT))
    compiled = batched._step._cache_size()
    capped = bdr_jax.make_batched("easy", ROWS, max_steps=2, budget=77)
    state, _ = capped.reset(jax.random.key(0))
    for _ in range(2):
        state, timestep = capped.step(state, np.full(ROWS, WAIT))
    assert timestep.truncated.all()
    assert not timestep.terminated.any()
    assert set(np.asarray(timestep.final_observation.tick)) == {2}
    assert set(np.asarray(timestep.observation.tick)) == {0}
    assert batched._step._cache_size() == compiled


def test_reset_and_step_agree_and_both_vmap_over_seeds():
    def first_step(key):
        state, timestep = BATCH.reset(key)
        return (state, timestep), BATCH.step(state, np.zeros(ROWS, np.int32))

    after_reset, after_step = jax.eval_shape(
        jax.vmap(first_step), jax.random.split(jax.random.key(0))
    )
    assert after_reset == after_step
    assert after_step[1].reward.shape == (2, ROWS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tier", "mode"),
    [("easy", "full"), ("medium", "stream"), ("hard", "ledger"), ("very_hard", "ledger")],
)
def test_a_packed_batch_shows_what_single_episodes_do(tier, mode):
    batch = bdr_jax.make_batched(tier, 40, packed=True, observation=mode, max_steps=25)
    env, rng = batch.env, np.random.default_rng(0)
    begin, step = jax.vmap(lambda key: env.reset(env.generate(key))), jax.vmap(env.step)
    state, seen = batch.reset(jax.random.key(3))
    single, expected = begin(state.keys)
    packed, whole = [], []
    for _ in range(60):
        packed.append(seen.observation)
        whole.append(expected.observation)
        np.testing.assert_array_equal(seen.action_mask, expected.action_mask)
        actions = np.argmax(rng.random(seen.action_mask.shape) * seen.action_mask, axis=1)
        (state, seen), (single, expected) = batch.step(state, actions), step(single, actions)
        last = batch.unpack(seen.final_observation)
        chex.assert_trees_all_equal(last, expected.observation, strict=True)
        ended = seen.terminated | seen.truncated
        chex.assert_trees_all_equal_dtypes(seen.report, env.report(single))
        single, expected = select(ended, begin(state.keys), (single, expected))

    packed, whole = (
        jax.tree.map(lambda *steps: np.stack(steps), *each) for each in (packed, whole)
    )
    chex.assert_trees_all_equal(batch.unpack(packed), whole)
    chex.assert_trees_all_equal(
        env.flatten(batch.unpack(row(packed, 9))), env.flatten(row(whole, 9))
    )
    size, whole_size = (
        sum(leaf.nbytes for leaf in jax.tree.leaves(each)) for each in (packed, whole)
    )
    assert size < 0.4 * whole_size


def test_a_packed_observation_is_not_taken_for_the_default_one(start):
    packed = bdr_jax.make_batched("easy", ROWS, packed=True)
    _, seen = jax.eval_shape(packed.reset, jax.random.key(0))
    with pytest.raises(bdr_jax.InputError, match="unpack"):
        ENV.flatten(seen.observation)
    assert BATCH.unpack(start[1].observation) is start[1].observation


def test_bad_sizes_are_named(start):
    with pytest.raises(bdr_jax.InputError, match="packed"):
        bdr_jax.make_batched("easy", packed="yes")
    with pytest.raises(bdr_jax.InputError, match="num_envs"):
        bdr_jax.make_batched("easy", 0)
    with pytest.raises(bdr_jax.InputError, match=r"actions: expected shape \(100,\)"):
        BATCH.step(start[0], np.zeros(3, int))


@pytest.mark.slow
def test_a_scan_over_a_batch_is_not_compiled_for_one_core():
    batch = bdr_jax.make_batched("easy", 4096)
    state = jax.eval_shape(batch.reset, jax.random.key(0))[0]

    def play(state, actions):
        return jax.lax.scan(lambda state, each: (batch.step(state, each)[0], None), state, actions)

    compiled = jax.jit(play).lower(state, np.zeros((3, 4096), np.int32)).compile().as_text()
    entry = compiled[compiled.index("\nENTRY") :]
    assert " while(" in entry
