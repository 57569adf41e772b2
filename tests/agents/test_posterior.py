"""The posterior against brute force: many hidden halves, grouped by what the agent saw."""

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import init_belief, posterior, update_belief
from bdr_jax.core import generator
from bdr_jax.core.generator.knobs import knobs_of
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.rules.tick import is_repaired
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import ALL_SENSORS, DEFAULT_SENSORS, Consequence
from bdr_jax.evaluation.rollout import unroll

SHORT = {"delay": (3, 5), "requires": (), "strategies": ("direct",)}
CONFIG = bdr_jax.Config(
    num_components=4, max_changes=4, budget=500, tolerance_hint=(4, 5), mixed_family_chance=20
).replace(
    sensors={"active": ALL_SENSORS},
    branches={"redeploy": SHORT, "failover": SHORT | {"delay": (1, 6)}},
    strategies={"direct": {"delay": 0, "risk": (2, 2)}},
)
SAMPLES = 120_000
GROUPS = 12


def change(component, branch):
    return [
        f"form_hypothesis({component})",
        f"select_branch({branch})",
        "select_strategy(direct)",
        "execute",
    ]


MEND = ["recover", "replan"]
PLAYS = {
    "sensors": [
        "inspect_system", "probe_state(1)", "probe_state(1)", "inspect_dependency(2)",
        "inspect_history(1)", "inspect_component(3)",
    ],
    "two changes in flight": [
        *change(0, "redeploy"), *change(0, "failover")[1:], "query_validation", "wait", "wait",
        "inspect_dependency(0)", "wait", "wait",
    ],
    "later faults": [
        "inspect_dependency(3)", *change(0, "redeploy"), "inspect_metrics(2)", *["wait"] * 4, *MEND,
        *change(2, "failover"), "inspect_history(2)", "wait", "wait",
    ],
}  # fmt: skip
# So that a new row in the table fails here until the posterior reads its answers correctly.
for later in SENSORS[len(DEFAULT_SENSORS) :]:
    PLAYS[f"sensor {later.name}"] = [f"{later.verb}({component})" for component in range(4)]


@pytest.fixture(scope="module")
def twins():
    env = bdr_jax.make(CONFIG)
    base = env.generate(jax.random.key(1))
    public = base.public.replace(dependants=np.uint32([0b0010, 0, 0b1000, 0]))
    assert not public.terms.vague_kind
    streams = np.random.default_rng(0).integers(2**32, size=(2, SAMPLES, 2), dtype=np.uint32)
    knobs, reach = knobs_of(env.config), graphs.closure(public.dependants)
    draw = jax.vmap(lambda *pair: generator.complete(knobs, public, reach, base.labels, *pair)[0])
    return jax.jit(draw)(*streams)


def truths(state):
    faults, hidden = jax.vmap(current_faults)(state), state.scenario.hidden
    at_site = state.chains.live & (faults.site == np.arange(4))
    offset = hidden.tolerance - state.scenario.public.tolerance_hint
    return {
        "live": at_site[:, None, :, None] & (faults.kind[:, None, None] == np.arange(4)),
        "edge": bits.unpack(hidden.undocumented, 4),
        "tolerance": offset[..., None] == np.array([-1, 0, 1]),
        "wake_pending": state.queue.type[:, :1] == Consequence.NEW_FAULT,
        "spill_pending": np.any(state.queue.type == Consequence.SPILL, axis=1),
        "repaired": jax.vmap(is_repaired)(state),
    }


def believed(env, scenario, actions):
    state, timestep = env.reset(scenario)
    belief = init_belief(CONFIG, timestep.observation)
    for action in actions:
        state, timestep = env.step(state, action)
        belief = update_belief(belief, timestep.observation)
    return posterior(update_belief(belief, timestep.observation), timestep.observation)


@pytest.mark.parametrize("play", PLAYS)
def test_the_posterior_is_the_frequency_among_twins(twins, play):
    env, stream = bdr_jax.make(CONFIG), bdr_jax.make(CONFIG, observation="stream")
    actions = [env.action_names.index(name) for name in PLAYS[play]]
    history, rng = np.zeros(SAMPLES, np.int64), np.random.default_rng(0)
    for state, timestep in unroll(env, twins, np.tile(actions, (SAMPLES, 1))):  # noqa: B007
        seen = timestep.observation
        for part in (seen.ledger.answers, seen.ledger.validation, seen.graph, seen.failures.count):
            cells = np.asarray(part, np.int64).reshape(SAMPLES, -1)
            history += cells @ rng.integers(2**62, size=cells.shape[1])
    true = jax.device_get(truths(state))

    _, firsts, sizes = np.unique(history, return_index=True, return_counts=True)
    large = firsts[sizes >= 400]
    # The histories with the most failures test the most, so they always come in.
    failures = np.asarray(state.failures.count)[large]
    chosen = {*rng.permutation(large)[:GROUPS], *large[np.argmax(failures, axis=0)]}
    assert len(chosen) >= GROUPS
    assert play.startswith("sensor") or failures.max(axis=0).all()
    for first in chosen:
        group = history == history[first]
        marginals = believed(env, row(twins, first), actions)
        assert marginals.exact
        for name, holds in true.items():
            chance = np.asarray(getattr(marginals, name))
            spread = np.sqrt(np.abs(chance * (1 - chance)) / group.sum())
            gap = np.abs(holds[group].mean(axis=0) - chance)
            assert np.all(gap <= 4.5 * spread + 3 / group.sum()), name
    from_stream = believed(stream, row(twins, first), actions)
    np.testing.assert_allclose(from_stream.live, marginals.live, atol=1e-6)
