"""The posterior against brute force: many hidden halves, grouped by what the agent saw."""

import functools

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import posterior, sample_states
from bdr_jax.core import generator
from bdr_jax.core.generator.knobs import knobs_of
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.rules.tick import is_repaired
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import ALL_SENSORS, DEFAULT_SENSORS, Consequence
from bdr_jax.evaluation.rollout import unroll
from replays import believed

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
    "a late recovery": [
        *change(0, "redeploy"), *["wait"] * 5, "inspect_dependency(2)", *MEND,
    ],
}  # fmt: skip
# So that a new row in the table fails here until the posterior reads its answers correctly.
for later in SENSORS[len(DEFAULT_SENSORS) :]:
    PLAYS[f"sensor {later.name}"] = [f"{later.verb}({component})" for component in range(4)]


@functools.cache
def twins_of(config):
    base = bdr_jax.make(config).generate(jax.random.key(1))
    public = base.public.replace(dependants=np.uint32([0b0010, 0, 0b1000, 0]))
    assert not public.terms.vague_kind
    streams = np.random.default_rng(0).integers(2**32, size=(2, SAMPLES, 2), dtype=np.uint32)
    knobs, reach = knobs_of(config), graphs.closure(public.dependants)
    draw = jax.vmap(lambda *pair: generator.complete(knobs, public, reach, base.labels, *pair)[0])
    return jax.jit(draw)(*streams)


@jax.jit
@jax.vmap
def truths(state):
    """By the names of the marginals. Those with an axis of chains are summed over it."""
    faults, hidden = current_faults(state), state.scenario.hidden
    at_site = state.chains.live[:, None] & (faults.site[:, None] == np.arange(4))
    offset = hidden.tolerance - state.scenario.public.tolerance_hint
    return {
        "live": (at_site[..., None] & (faults.kind[:, None, None] == np.arange(4))).sum(axis=0),
        "edge": bits.unpack(hidden.undocumented, 4),
        "tolerance": offset[..., None] == np.array([-1, 0, 1]),
        "wake_pending": (state.queue.type == Consequence.NEW_FAULT).sum(),
        "spill_pending": (state.queue.type == Consequence.SPILL).any(),
        "repaired": is_repaired(state),
    }


def chances_of(marginals):
    by_chain = {name: getattr(marginals, name).sum(axis=0) for name in ("live", "wake_pending")}
    return jax.device_get(vars(marginals) | by_chain)


@functools.cache
def groups_of(config, play):
    """For some histories: a twin's scenario, their count, and how often each claim holds."""
    env, twins = bdr_jax.make(config), twins_of(config)
    actions = [env.action_names.index(name) for name in PLAYS[play]]
    history, rng = np.zeros(SAMPLES, np.int64), np.random.default_rng(0)
    for state, timestep in unroll(env, twins, np.tile(actions, (SAMPLES, 1))):  # noqa: B007
        seen = timestep.observation
        parts = (seen.ledger.answers, seen.ledger.validation, seen.graph, seen.failures.count)
        # The exact posterior reads the price of a recovery only if it is from a new fault alone.
        has_bill = (np.asarray(seen.failures.count)[:, :2] == 0).all(axis=1)
        for part in (*parts, seen.budget_left * (has_bill | (config != CONFIG))):
            cells = np.asarray(part, np.int64).reshape(SAMPLES, -1)
            history += cells @ rng.integers(2**62, size=cells.shape[1])
    true = jax.device_get(truths(state))

    _, firsts, sizes = np.unique(history, return_index=True, return_counts=True)
    large = firsts[sizes >= 400]
    # The histories with the most failures test the most, so they always come in.
    failures = np.asarray(state.failures.count)[large]
    chosen = {*rng.permutation(large)[:GROUPS], *large[np.argmax(failures, axis=0)]}
    assert len(chosen) >= GROUPS
    assert play.startswith("sensor") or np.count_nonzero(failures.max(axis=0)) >= 2 + (
        config == CONFIG
    )
    groups = [history == history[first] for first in chosen]
    return actions, [
        (row(twins, first), group.sum(), {name: x[group].mean(axis=0) for name, x in true.items()})
        for first, group in zip(chosen, groups, strict=True)
    ]


def assert_near(frequencies, chances, cases):
    for name, frequency in frequencies.items():
        spread = np.sqrt(np.abs(chances[name] * (1 - chances[name])) / cases)
        assert np.all(np.abs(frequency - chances[name]) <= 4.5 * spread + 3 / cases), name


@pytest.mark.parametrize("play", PLAYS)
def test_the_posterior_is_the_frequency_among_twins(play):
    env, stream = bdr_jax.make(CONFIG), bdr_jax.make(CONFIG, observation="stream")
    actions, groups = groups_of(CONFIG, play)
    for scenario, cases, frequencies in groups:
        marginals = posterior(*believed(env, scenario, actions))
        assert marginals.exact
        assert_near(frequencies, chances_of(marginals), cases)
    from_stream = posterior(*believed(stream, scenario, actions))
    np.testing.assert_allclose(from_stream.live, marginals.live, atol=1e-6)


@pytest.mark.parametrize("play", ["sensors", "two changes in flight", "later faults"])
def test_sampled_states_have_the_posteriors_marginals(play):
    actions, groups = groups_of(CONFIG, play)
    for scenario, _, _ in groups:
        belief, seen = believed(bdr_jax.make(CONFIG), scenario, actions)
        if not has_paid_for_a_setback(seen):
            sampled = truths(sample_states(belief, seen, jax.random.key(0), 8192))
            frequencies = {name: np.mean(holds, axis=0) for name, holds in sampled.items()}
            assert_near(frequencies, chances_of(posterior(belief, seen)), cases=2048)


def has_paid_for_a_setback(seen):
    """That price tells the sampler a little more than the exact posterior takes from it."""
    return np.any((seen.failures.count > seen.failures.active)[:2])


@pytest.mark.full
@pytest.mark.optimised
@pytest.mark.parametrize("play", ["sensors", "two changes in flight", "later faults"])
def test_the_particles_come_near_the_frequency_among_twins(play):
    config = CONFIG.replace(concurrent_faults=2, max_faults=4, deadline=99)
    (actions, groups), gaps = groups_of(config, play), []
    for scenario, _, frequencies in groups:
        marginals = posterior(*believed(bdr_jax.make(config), scenario, actions))
        assert not marginals.exact
        chances = chances_of(marginals)
        gaps += [np.max(np.abs(each - chances[name])) for name, each in frequencies.items()]
    assert np.mean(gaps) < 0.03
    assert max(gaps) < 0.15
