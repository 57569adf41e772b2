"""The script of games with mechanisms: what it notes, what each rule buys, and its search."""

import functools
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import script_agent
from bdr_agents.script import agent_of
from bdr_agents.script_frontier import FrontierScript
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import LIARS, UNDOCUMENTED, Consequence, Mechanisms
from bdr_jax.validity.audit import scripts
from bdr_jax.validity.audit.measurements import Sample

# Ample, so that these tests are about the rules of thumb and not the tier's numbers.
ENV = bdr_jax.make("frontier_small", budget=2000, deadline=300, max_changes=16)
EPISODES = 64


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0))
def _play(script, key):
    agent, scenario = agent_of(script), ENV.generate(key)

    def tick(carry):
        state, seen, notes = carry
        notes, action = agent.act(notes, seen.observation, seen.action_mask, key)
        return *ENV.step(state, action), notes

    state, seen = ENV.reset(scenario)
    start = state, seen, agent.init(seen.observation)
    state, seen, notes = jax.lax.while_loop(lambda carry: ~carry[1].terminated, tick, start)
    return scenario.hidden, seen.observation, notes, ENV.report(state)


@functools.cache
def played(**choices):
    keys = jax.random.split(jax.random.key(0), EPISODES)
    hidden, last, notes, report = jax.device_get(_play(FrontierScript(**choices), keys))
    return SimpleNamespace(hidden=hidden, last=last, notes=notes, report=report)


@pytest.mark.slow
def test_it_wins_most_and_wastes_no_action():
    report = played().report
    assert report.success.mean() > 0.6
    assert not report.invalid_actions.any()
    assert not report.redundant_actions.any()


@pytest.mark.slow
def test_its_notes_of_the_graph_follow_the_edges_that_it_finds():
    graph, notes = played().last.graph, played().notes
    reach = np.linalg.matrix_power(np.eye(graph.shape[1]) + graph, graph.shape[1]) > 0
    assert (graph == UNDOCUMENTED).any()
    np.testing.assert_array_equal(bits.unpack(notes.reach, graph.shape[1]), reach)
    np.testing.assert_array_equal(notes.under, reach & ~reach.transpose(0, 2, 1))


@pytest.mark.slow
def test_it_comes_to_distrust_the_sensors_that_lie():
    lies = np.stack([played().hidden.lies >> row & 1 == 1 for row in LIARS], axis=1)
    trust = played().notes.trust
    assert trust[lies].mean() < -0.3
    assert trust[~lies].mean() > 0.3


@pytest.mark.slow
def test_probing_below_a_site_and_caution_each_prevent_spills():
    def spills(sweep, caution):
        last = played(sweep=sweep, caution=caution, lift=256, margin=-1).last
        return last.failures.count[:, Consequence.SPILL].sum()

    assert spills(256, 10) < min(spills(0, 10), spills(256, 0))


@pytest.mark.slow
def test_it_uses_stopgaps_as_often_as_it_may():
    def most(lifts):
        last = played(lift=0, lifts=lifts, decoy=False).last
        branch = last.changes.branch
        return ((branch >= 0) & bits.has(last.terms.stopgaps[:, None], branch)).sum(axis=1).max()

    assert (most(0), most(1)) == (0, 1)


@pytest.mark.parametrize("mechanism", [None, *Mechanisms._fields])
def test_script_keeps_notes_with_any_one_mechanism_and_none_without(mechanism):
    switch = {mechanism: True} if mechanism else {}
    env, agent = bdr_jax.make("hard", budget=500, deadline=300, **switch), script_agent()

    def first_move(key):
        seen = env.reset(env.generate(key))[1]
        return agent.act(agent.init(seen.observation), seen.observation, seen.action_mask, key)

    memory, action = jax.eval_shape(first_move, jax.random.key(0))
    assert (bool(jax.tree.leaves(memory)), action.shape) == (mechanism is not None, ())


def test_the_audit_searches_every_choice_with_values_of_one_type():
    defaults = vars(FrontierScript())
    assert defaults.keys() == scripts.FRONTIER_CHOICES.keys()
    for name, values in scripts.FRONTIER_CHOICES.items():
        assert defaults[name] in values
        assert {type(value) for value in values} == {type(defaults[name])}


def test_a_survey_finds_many_good_values_at_once_under_noise():
    rng = np.random.default_rng(0)
    good = {name: v[-1] for name, v in itertools.islice(scripts.FRONTIER_CHOICES.items(), 8)}

    def play(script):
        score = sum(0.06 * (getattr(script, name) == value) for name, value in good.items())
        report = SimpleNamespace(success=np.zeros(256))
        return SimpleNamespace(score=score + rng.normal(0, 0.2, 256), report=report)

    found = scripts._surveyed(FrontierScript(), play, 256, rng)
    assert {name: getattr(found, name) for name in good} == good


@pytest.mark.full
def test_the_search_plays_as_a_sweep_does_and_ends_no_worse_than_it_starts():
    validation = Sample(bdr_jax.make("frontier_small"), "validation", 64, 32)
    play, usual = scripts._player_of_scripts(validation), validation.verified_play("script")
    np.testing.assert_array_equal(
        play(FrontierScript()).report.total_cost, usual.outcome.report.total_cost
    )
    best = scripts.best_script(validation, restarts=1)
    assert play(best).report.success.sum() >= usual.won.sum()
