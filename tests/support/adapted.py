"""What the tests of both adapters compare them with."""

import jax
import numpy as np

import bdr_jax
from bdr_jax.reference.oracle import plan

TIERS = ["easy", "medium", "hard", "very_hard"]
MODES = ["ledger", "stream", "full"]


def oracle_episode(env):
    """A scenario with a recovery, the Oracle's plan, and the core's time steps and report."""
    for seed in range(100):
        scenario = jax.device_get(env.generate(jax.random.key(seed)))
        actions = plan(env, scenario)
        if env.action_names.index("recover") in actions:
            break
    state, ts = env.reset(scenario)
    steps = [ts]
    for action in actions:
        state, ts = env.step(state, action)
        steps.append(ts)
    report = env.report(state).to_dict()
    assert report["recoveries"] > 0
    assert bdr_jax.verify(env, scenario, actions).success
    return scenario, actions, jax.device_get(steps), report


def assert_shows(env, shown, ts):
    """An adapter's observation holds all of the core's time step, and nothing else."""
    if not isinstance(shown, dict):
        np.testing.assert_allclose(shown, [*env.flatten(ts.observation), *ts.action_mask], 1e-6)
        return
    expected = {
        "_".join(part.name for part in path): leaf
        for path, leaf in jax.tree.leaves_with_path(ts.observation)
    } | {"action_mask": ts.action_mask}
    assert shown.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(shown[name], np.atleast_1d(value), name)
