"""The belief and the planners of games with a mechanism."""

import functools

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import posterior, sample_states, search_agent
from bdr_agents.inference.factored.stacks import live_below
from bdr_agents.triage.planner import triage_agent
from bdr_agents.triage.settings import Triage
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import fault_at
from bdr_jax.core.tables import LIARS, Consequence, Reading, Verb
from bdr_jax.evaluation.players import agent_player
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Outcome
from bdr_jax.validity.audit.calibration import calibration_totals
from bdr_jax.validity.audit.measurements import Sample
from replays import believed

ERRORS = [name for name in bdr_jax.Config().to_dict()["sensors"] if name.endswith("_error")]
CLEAR = {"name": "clear", "missed_alarm": 0, "false_alarm": 0, "neighbour_alarm": 0}


@functools.cache
def noiseless():
    env = bdr_jax.make(
        "frontier_small",
        sensors=dict.fromkeys(ERRORS, 0),
        symptom_profiles=[CLEAR],
        undocumented_edge_chance=0,
        family_weights=[0, 1, 1],
        order_depth=[2, 2],
    )
    return env, Sample(env, "validation", 64, 64).scenarios


def games():
    env, scenarios = noiseless()
    for index in range(64):
        game = Game(env, row(scenarios, index))
        first, second = game.live_faults()
        top, under = (second, first) if game.is_buried(first.site) else (first, second)
        if game.is_buried(under.site):
            yield game, row(scenarios, index), top, under


def take(game, *actions):
    for action in actions:
        game.step(action)


def look(game, site):
    rows = (Reading.ALARM, Reading.PROBE, Reading.HISTORY)
    take(game, *(game.actions.asking(reading, site) for reading in rows))


def belief_of(game, scenario):
    return believed(game.env, scenario, [step.action for step in game.record.steps])


def lift(game, site):
    take(game, *oracle.change_actions(game, site, min(game.world.stopgaps), 0))
    assert game.record.changes[-1].outcome == Outcome.LIFT


@pytest.mark.slow
def test_a_probe_of_a_buried_site_says_nothing_until_the_fault_above_is_lifted():
    game, scenario, top, under = next(games())
    look(game, top.site)
    before = posterior(*belief_of(game, scenario)).live.sum(axis=(0, 2))
    take(game, game.actions.asking(Reading.PROBE, under.site))
    after = posterior(*belief_of(game, scenario)).live.sum(axis=(0, 2))
    assert before[top.site] > 0.9
    assert after[under.site] == pytest.approx(float(before[under.site]), abs=0.03)

    lift(game, top.site)
    look(game, under.site)
    lifted = posterior(*belief_of(game, scenario)).live.sum(axis=(0, 2))
    assert lifted[under.site] > 0.9
    assert lifted[top.site] < 0.02


@pytest.mark.slow
def test_a_first_fault_makes_one_below_it_likelier_but_only_once():
    game, scenario, top, under = next(
        each for each in games() if len(each[0].world.reach(each[2].site)) <= 4
    )

    def chances():
        belief, observation = belief_of(game, scenario)
        given_top = live_below(belief.tracks, belief.scene(observation))[top.site]
        return float(belief.tracks.live[:-1, under.site].sum()), float(given_top[under.site])

    look(game, top.site)
    alone, given_top = chances()
    assert 0 < 1 - given_top < (1 - alone) / 2
    lift(game, top.site)
    alone, given_top = chances()
    assert given_top == pytest.approx(alone)


@pytest.mark.slow
def test_a_fix_that_the_history_advised_and_that_fails_shows_the_class_to_lie():
    game, scenario, top, _ = next(
        each for each in games() if Reading.HISTORY in each[0].world.lying_rows(each[2].site)
    )
    look(game, top.site)
    place = game.world.component_class[top.site], LIARS.index(Reading.HISTORY)
    assert posterior(*belief_of(game, scenario)).lies[place] == pytest.approx(0.25, abs=0.03)
    broad = [b for b, branch in enumerate(game.world.branches) if len(branch.cures) == 2]
    advised = next(b for b in broad if top.kind not in game.world.branches[b].cures)
    take(game, *oracle.change_actions(game, top.site, advised, 2))
    take(game, game.actions.number(Verb.QUERY_VALIDATION))
    assert posterior(*belief_of(game, scenario)).lies[place] > 0.85


@pytest.mark.slow
def test_sampled_states_are_valid_look_the_same_and_hold_the_lifted_fault():
    game, scenario, top, under = next(games())
    look(game, top.site)
    lift(game, top.site)
    look(game, under.site)
    belief, observation = belief_of(game, scenario)
    states = sample_states(belief, observation, jax.random.key(0), 48)
    assert jax.vmap(game.env.is_valid)(states.scenario).all()

    site = jax.vmap(lambda state: fault_at(state, state.chains.cured)[0])(states)
    returns = states.queue.type[:, : site.shape[1]] == Consequence.RELAPSE
    assert ((site == top.site) & ~states.chains.live & returns).any(axis=1).mean() > 0.9
    assert ((site == under.site) & states.chains.live).any(axis=1).mean() > 0.9
    assert len(np.unique(states.scenario.hidden.risky, axis=0)) > 8
    assert ((states.queue.due == -1) | (states.queue.due > game.tick)).all()

    wait = game.actions.number(Verb.WAIT)
    _, imagined = jax.vmap(game.env.step, (0, None))(states, wait)
    game.step(wait)
    assert (imagined.observation.ledger.answers == game.observation()["ledger"]["answers"]).all()
    assert (imagined.action_mask == np.array(game.mask())).all(axis=1).mean() > 0.9


@functools.cache
def played(**abilities):
    env = bdr_jax.make("frontier_small")
    sample = Sample(env, "validation", 64, 64)
    player = agent_player(env, triage_agent(env.config, Triage(**abilities)))
    return env, sample, sample.verified_play("search", player)


def cost(env, episodes):
    """A loss counts as the whole budget, since a bill that ends an episode is never paid."""
    return np.where(episodes.won, episodes.outcome.report.total_cost, env.config.budget).mean()


def lifts(env, episodes):
    stopgaps = [
        env.action_names.index(f"select_branch({name})") for name in ("throttle", "isolate")
    ]
    return np.isin(episodes.actions, stopgaps).sum()


@pytest.mark.slow
@pytest.mark.optimised
def test_the_planner_wins_with_valid_actions_and_lifts_only_if_it_may():
    env, _, episodes = played()
    assert episodes.won.mean() > 0.7
    assert not episodes.outcome.report.invalid_actions.any()
    assert lifts(env, episodes) > 16
    assert lifts(env, played(heeds_stopgaps=False)[2]) == 0
    for name in ("heeds_order", "heeds_traits"):
        assert cost(env, episodes) < cost(env, played(**{name: False})[2])


@pytest.mark.slow
def test_the_planner_traces_without_the_chains_that_neglect_adds():
    env = bdr_jax.make("frontier_small", neglect=False)
    agent = search_agent(env.config)

    def first_move(key):
        _, seen = env.reset(env.generate(key))
        return agent.act(agent.init(seen.observation), seen.observation, seen.action_mask, key)[1]

    assert jax.eval_shape(first_move, jax.random.key(0)) == jax.ShapeDtypeStruct((), np.int32)


@pytest.mark.full
@pytest.mark.optimised
def test_the_belief_is_roughly_calibrated():
    env, sample, episodes = played()
    cases, stated, true = calibration_totals(env, sample.scenarios, episodes.actions, 64)["site"]
    assert cases[-1] > 500
    assert true[-1] / cases[-1] > 0.93
    assert abs(stated - true).sum() / stated.sum() < 0.1


@pytest.mark.full
@pytest.mark.optimised
@pytest.mark.parametrize("mechanism", [None, "order", "traits", "stopgaps", "neglect"])
def test_the_planner_plays_each_mechanism_alone_and_none(mechanism):
    switches = {name: name == mechanism for name in ("order", "traits", "stopgaps", "neglect")}
    env = bdr_jax.make("frontier_small", max_changes=14, **switches)
    assert Sample(env, "validation", 64, 64).verified_play("search").won.mean() > 0.7
