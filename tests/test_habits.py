"""What users of other libraries type without thinking."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
from bdr_jax import InputError
from bdr_jax.training.plan import plan_for

KEY = jax.random.key(0)
ENV = bdr_jax.make("easy")


@pytest.mark.parametrize("number", [float, np.float32, np.int64, np.array, jnp.asarray])
def test_any_type_of_number_gives_plain_values(number):
    given = {"steps": number(1_000_000), "num_envs": number(64), "recurrent": np.True_}
    settings = plan_for("easy", given | {"learning_rate": np.float32(0.001)}).settings
    plain = [settings[name] for name in (*given, "learning_rate")]
    assert plain == [10**6, 64, True, pytest.approx(0.001)]
    assert list(map(type, plain)) == [int, int, bool, float]

    batch = bdr_jax.make_batched("easy", number(8), max_steps=number(5), budget=number(90))
    sizes = [batch.num_envs, batch.env.max_steps, batch.env.config.budget]
    assert (sizes, set(map(type, sizes))) == ([8, 5, 90], {int})


def test_a_sweep_takes_floats_and_arrays():
    counts = {"episodes": 4.0, "seed": np.float32(1), "regret": 0.0, "verify": jnp.asarray(2)}
    given = bdr_jax.sweep("random", "easy", vary="budget", values=np.array([50, 70]), **counts)
    plain = {name: int(value) for name, value in counts.items()}
    assert (
        given["results"]
        == bdr_jax.sweep("random", "easy", vary="budget", values=[50, 70], **plain)["results"]
    )


@pytest.mark.parametrize(
    "steps", [1.5, float("nan"), float("inf"), True, np.True_, "1e6", np.ones(1)]
)
def test_what_is_no_whole_number_is_still_refused(steps):
    with pytest.raises(InputError, match="steps: expected a whole number"):
        plan_for("easy", {"steps": steps})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda state, ts: ENV.generate(0), r"jax.random.key\(0\), got int"),
        (lambda state, ts: ENV.generate(jnp.int32(0)), "expected a PRNG key"),
        (lambda state, ts: ENV.generate(jax.random.split(KEY)), "use jax.vmap"),
        (lambda state, ts: bdr_jax.make("nginx_crash").generate(0), "expected a PRNG key"),
        (lambda state, ts: ENV.mutate(0, state.scenario), "expected a PRNG key"),
        (lambda state, ts: ENV.with_fresh_noise(0, state.scenario), "expected a PRNG key"),
        (lambda state, ts: bdr_jax.make_batched("easy", 2).reset(0), "expected a PRNG key"),
        (lambda state, ts: bdr_jax.make_train("easy")(0), "expected a PRNG key"),
        (lambda state, ts: ENV.reset(KEY), r"env.generate\(key\) makes one"),
        (lambda state, ts: jax.jit(ENV.reset)(jax.random.PRNGKey(0)), "expected a Scenario"),
        (lambda state, ts: ENV.flatten(ts), r"\.observation`, got TimeStep"),
        (lambda state, ts: bdr_jax.make_batched("easy", 2).unpack(ts), "got TimeStep"),
        (lambda state, ts: ENV.step(ts, 0), "state: expected"),
        (lambda state, ts: ENV.report(ts), "state: expected"),
        (lambda state, ts: bdr_jax.make_batched("easy", 2).step(state, [0, 0]), "state: expected"),
        (lambda state, ts: bdr_jax.verify("easy", state.scenario, [0]), "env: expected an Env"),
        (lambda state, ts: bdr_jax.record("easy", state.scenario, [0]), "env: expected an Env"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*ENV.reset(ENV.generate(KEY)))


def test_a_list_of_edges_says_that_it_is_no_array():
    edges = jax.eval_shape(bdr_jax.make("hard", num_components=33).generate, KEY).public.dependants
    for convert in (np.asarray, list):
        with pytest.raises(TypeError, match="read its `source` and `target`"):
            convert(edges)
