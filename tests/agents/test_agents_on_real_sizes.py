"""The baselines on systems with padding, with cycles and with more than 32 components."""

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import init_belief, posterior, update_belief
from bdr_agents.ppo.padding import padded
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Verb
from bdr_jax.evaluation.players import entrant_of
from bdr_jax.scenarios.splits import agent_keys
from scenario_samples import assert_same

pytestmark = pytest.mark.slow
KEYS = jax.random.split(jax.random.key(0), 64)


def played(agent, env, scenarios):
    return entrant_of(agent).player_for(env)(scenarios, agent_keys(np.arange(len(KEYS)), 0))


@pytest.mark.full
@pytest.mark.optimised
@pytest.mark.parametrize("agent", ["script", "ppo", "bayes"])
def test_padding_changes_no_decision(agent):
    small, large = bdr_jax.make("easy"), bdr_jax.make("easy", num_components=8, min_components=4)
    scenarios = jax.vmap(small.generate)(KEYS)
    plain = played(agent, small, scenarios)
    wider = played(agent, large, jax.vmap(large.pad)(scenarios))
    same = [
        [small.action_names[a] for a in plain.actions_of(n)]
        == [large.action_names[a] for a in wider.actions_of(n)]
        for n in range(len(KEYS))
    ]
    assert np.mean(same) > 0.9  # Sums of another length round differently, which can break a tie.


@pytest.mark.full
@pytest.mark.optimised
def test_bayes_leads_the_script_on_large_systems_with_cycles():
    env = bdr_jax.make(
        num_components=36,
        min_components=30,
        topology_weights=(0, 0, 0, 0, 0, 1),
        cycle_chance=10,
        budget=120,
        deadline=80,
    )
    scenarios = jax.vmap(env.generate)(KEYS)
    script, bayes = (played(agent, env, scenarios) for agent in ("script", "bayes"))
    assert bayes.won.mean() > max(script.won.mean(), 0.65)
    assert not bayes.outcome.report.invalid_actions.any()


@pytest.mark.full
@pytest.mark.optimised
def test_the_largest_belief_is_small_and_follows_the_evidence():
    quiet = {"missed_alarm": 0, "false_alarm": 0, "neighbour_alarm": 0}
    config = bdr_jax.Config(num_components=256, family_weights=(1, 0, 0))
    config = config.replace(symptom_profiles={p.name: quiet for p in config.symptom_profiles})
    env = bdr_jax.make(config)
    scenario = env.generate(KEYS[0])
    state, first = env.reset(scenario)
    belief = init_belief(config, first.observation)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(belief)) < 1e6

    _, seen = env.step(state, Verb.INSPECT_SYSTEM)
    marginals = posterior(update_belief(belief, seen.observation), seen.observation)
    edge = row(scenario.hidden.undocumented, 0)
    # The board cannot tell which end of the edge is the site, and a few particles find neither.
    assert marginals.live[0, np.array([edge.source, edge.target])].sum() > 0.8
    assert not marginals.exact


@pytest.mark.full
def test_a_network_of_fixed_sizes_is_shown_a_system_as_its_fleet_held_it():
    small, large = bdr_jax.make("easy"), bdr_jax.make("easy", num_components=8, min_components=4)
    scenario = small.generate(KEYS[0])
    seen = []
    for env, one in ((small, scenario), (large, large.pad(scenario))):
        state, _ = env.reset(one)
        for name in ("inspect_system", "probe_state(5)"):
            state, timestep = env.step(state, env.action_names.index(name))
        seen.append((timestep.observation, timestep.action_mask))
    *shown, numbers = padded(*seen[0], 8)
    assert_same(tuple(shown), seen[1])
    for action in np.flatnonzero(shown[1]):
        assert small.action_names[numbers[action]] == large.action_names[action]
