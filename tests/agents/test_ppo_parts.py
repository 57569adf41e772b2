import contextlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bdr_agents.ppo import masking
from bdr_agents.ppo.hindsight import Clues, Cure, recalled
from bdr_agents.ppo.learner import Learner
from bdr_agents.ppo.loss import SPREAD_FLOOR, Samples, advantages, clipped_loss, normalised
from bdr_agents.ppo.networks import layers
from bdr_agents.ppo.networks.layers import GRU
from bdr_agents.ppo.settings import Algorithm, Architecture
from bdr_jax import InputError
from bdr_jax.core.ops.devices import accelerator_path

T, E = 12, 5
compiled_advantages = jax.jit(advantages)


def random_rollout(seed):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, T, E)).astype(np.float32)
    ending = rng.choice(3, size=(T, E), p=[0.7, 0.15, 0.15])
    return rewards, values, next_values, ending == 1, ending == 2


@settings(max_examples=40)
@given(st.integers(0, 2**31), st.floats(0.5, 1), st.floats(0, 1))
def test_advantages_match_a_plain_loop_across_both_endings(seed, discount, smoothing):
    rewards, values, next_values, terminated, truncated = rollout = random_rollout(seed)
    expected = np.zeros((T, E))
    for start, row in np.ndindex(T, E):
        for t in range(start, T):
            future = 0 if terminated[t, row] else discount * next_values[t, row]
            error = rewards[t, row] + future - values[t, row]
            expected[start, row] += (discount * smoothing) ** (t - start) * error
            if terminated[t, row] or truncated[t, row]:
                break
    found = compiled_advantages(*rollout, discount, smoothing)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("ending", [3, 4], ids=["terminated", "truncated"])
def test_nothing_after_an_ending_reaches_back_across_it(ending):
    rollout = [*random_rollout(0)[:3], np.zeros((T, E), bool), np.zeros((T, E), bool)]
    rollout[ending][5, :-1] = True
    before = compiled_advantages(*rollout, 0.99, 0.95)
    for array in rollout[:3]:
        array[6:] += 100
    after = compiled_advantages(*rollout, 0.99, 0.95)
    np.testing.assert_array_equal(after[:6, :-1], before[:6, :-1])
    assert (after[:6, -1] > before[:6, -1] + 1).all()


def test_tiny_advantages_are_not_blown_up():
    values = np.array([-1.0, 1.0, -1.0, 1.0]) + 7
    np.testing.assert_allclose(normalised(values), [-1, 1, -1, 1])
    np.testing.assert_allclose(np.max(normalised(values * 1e-4)), 1e-4 / SPREAD_FLOOR, rtol=1e-3)


def test_samples_follow_the_chances_of_the_valid_actions():
    mask = np.array([False, True, True, False, True, False])
    log_probs = masking.masked_log_probs(np.log([50, 1, 3, 50, 4, 50]), mask)
    drawn = masking.sample(np.tile(log_probs[:, None], 800), (np.arange(800) + 0.5) / 800)
    assert np.bincount(drawn, minlength=6).tolist() == [0, 100, 300, 0, 400, 0]
    assert masking.entropy(log_probs) == pytest.approx(0.9743, abs=1e-4)
    assert masking.log_prob_of(log_probs, np.int32(2)) == pytest.approx(np.log(3 / 8))


@pytest.mark.parametrize("uniform", [0.0, 0.5, 1 - 2**-24])
def test_no_rounding_samples_a_masked_action(uniform):
    rng = np.random.default_rng(0)
    mask = rng.random((112, 2000)) < 0.3
    log_probs = masking.masked_log_probs(rng.normal(0, 20, mask.shape), mask)
    drawn = masking.sample(log_probs, np.full(2000, uniform, np.float32))
    assert mask[drawn, np.arange(2000)].all()


def test_the_barrier_pulls_on_a_vanished_action_and_entropy_does_not():
    logits, mask = jnp.array([0.0, -40.0, 5.0]), np.array([True, True, False])
    by_barrier = jax.grad(lambda x: masking.barrier(masking.masked_log_probs(x, mask), mask))
    by_entropy = jax.grad(lambda x: masking.entropy(masking.masked_log_probs(x, mask)))
    np.testing.assert_allclose(by_barrier(logits), [0.5, -0.5, 0])
    np.testing.assert_allclose(by_entropy(logits), 0, atol=1e-12)


def test_the_clip_stops_only_moves_that_would_gain():
    ratios, signs = np.array([1.5, 1.5, 0.5, 0.5, 1.1]), np.array([1.0, -1, 1, -1, 1])
    slopes = jax.grad(lambda ratio: clipped_loss(ratio, signs, 0.2).sum())(ratios)
    assert slopes.tolist() == [0, 1, -1, 0, -1]


def test_the_gru_remembers_until_an_episode_starts():
    inputs = np.random.default_rng(0).normal(size=(4, 2, 8)).astype(np.float32)
    inputs[2:, 1] = inputs[2:, 0]
    memory, flat, first = (
        np.zeros((8, 2), np.float32),
        inputs.reshape(8, 8).T,
        np.zeros((4, 2), bool),
    )
    params = GRU().init(jax.random.key(0), memory, flat, first)
    remembered, _ = GRU().apply(params, memory, flat, first)
    forgotten, _ = GRU().apply(params, memory, flat, first | (np.arange(4) == 2)[:, None])
    assert np.abs(remembered[:, 0] - remembered[:, 1]).max() > 0.01
    np.testing.assert_allclose(forgotten[:, 0], forgotten[:, 1], atol=1e-6)


def learner(recurrent=False, **settings):
    return Learner(None, Architecture(recurrent=recurrent), Algorithm(**settings), {}, 10)


@pytest.mark.parametrize("recurrent", [False, True])
def test_each_epoch_uses_each_sample_once(recurrent):
    ours = learner(recurrent, num_envs=8, rollout_length=12, minibatches=4, epochs=2)
    numbers = jnp.arange(96).reshape(12, 8)
    samples = Samples(None, numbers, None, None, None)
    for epoch in ours._order(jax.random.key(0)).reshape(2, 4, -1):
        batches = [ours._minibatch(jnp.arange(8), samples, chosen) for chosen in epoch]
        assert sorted(np.concatenate([b.action.ravel() for _, b in batches])) == list(range(96))
        if recurrent:
            assert all(
                (batch.action == numbers[:, memory].ravel()).all() for memory, batch in batches
            )


@pytest.mark.parametrize(
    ("ours", "devices", "message"),
    [
        (learner(num_envs=100), 8, "100 environments cannot be shared evenly among 8 devices"),
        (learner(minibatches=5, rollout_length=32), 1, "5 does not divide the 32 ticks"),
        (
            learner(True, num_envs=24, minibatches=8),
            2,
            "8 does not divide the 12 environments of a device",
        ),
    ],
)
def test_a_batch_that_does_not_divide_is_refused(ours, devices, message):
    with pytest.raises(InputError, match=message):
        ours.check_division(devices)


@pytest.mark.parametrize(
    ("ours", "plain", "shapes"),
    [
        (layers.product, lambda kernel, inputs: kernel.T @ inputs, [(7, 2), (7, 3)]),
        (layers.shifted, lambda values, bias: values + bias[:, None], [(2, 3), (2,)]),
        (layers.relu, jax.nn.relu, [(4, 3)]),
        (layers.held, lambda values: values, [(4, 3)]),
        (layers.pooled, lambda local, by: jnp.einsum("wnb,nb->wb", local, by), [(2, 4, 3), (4, 3)]),
    ],
)
@pytest.mark.parametrize("path", [contextlib.nullcontext, accelerator_path])
def test_a_gradient_that_is_written_out_is_the_plain_one(ours, plain, shapes, path):
    rng = np.random.default_rng(0)
    arguments = [rng.normal(size=shape).astype("f") for shape in shapes]
    slope = rng.normal(size=jax.eval_shape(plain, *arguments).shape).astype("f")

    def with_gradients(function):
        value, back = jax.vjp(function, *arguments)
        return value, back(slope)

    with path():
        found, expected = jax.jit(lambda: (with_gradients(ours), with_gradients(plain)))()
    chex.assert_trees_all_close(found, expected, atol=1e-5)


def test_hindsight_labels_the_ticks_before_a_proven_change_and_no_others():
    # A change at tick 1 wakes a fault at 4, and one at 5 wins. The next episode is lost.
    ticks = [0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 0]
    credited = Cure(
        site=np.array([-1, -1, 3, 3, 3, 3, 2, -1, 4, 4, -1]),
        kinds=np.array([0, 0, 1, 1, 1, 1, 12, 0, 2, 2, 0], np.uint32),
        tick=np.array([-1, -1, 1, 1, 1, 1, 5, -1, 0, 0, -1]),
    )
    at = np.arange(len(ticks))
    suspects = np.array([-1, 3, 3, 3, 3, 2, 2, 4, 4, 4, -1])
    clues = Clues(np.array(ticks), suspects, at == 4, credited)
    found = recalled(
        *jax.tree.map(lambda x: jnp.asarray(x)[:, None], (clues, np.isin(at, [6, 9]), at == 6))
    )
    assert found.site.ravel().tolist() == [3, 3, -1, -1, 2, 2, -1, -1, -1, -1, -1]
    assert found.kinds.ravel().tolist() == [0, 1, 0, 0, 0, 12, 0, 0, 0, 0, 0]
