"""The `search` agent, and the cut-down rules that it plays out."""

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import init_belief, update_belief
from bdr_agents.inference.sampling import drawn_worlds
from bdr_agents.search.choices import QUERIES, move_of, offered
from bdr_agents.search.playout import played, started
from bdr_agents.search.position import position_of
from bdr_agents.sparingly import only_if
from bdr_jax.core.columns import to_rows
from bdr_jax.core.imagining import imagined_state
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Status, Verb
from bdr_jax.reference.game import Game

pytestmark = pytest.mark.optimised


def test_costly_work_is_done_where_it_is_needed_and_nowhere_else():
    def update(needed, value, step):
        return only_if(
            needed, lambda value, step, scale: {"x": value["x"] * scale + step}, value, step, 2
        )

    needed, values = np.array([True, False, True]), {"x": np.arange(6).reshape(3, 2)}
    updated = jax.vmap(update)(needed, values, np.array([10, 20, 30]))
    assert updated["x"].tolist() == [[10, 12], [2, 3], [38, 40]]
    assert update(False, {"x": 1}, 5)["x"] == 1


def carried_out(game, move):
    """A playout's move in the reference implementation."""
    number, verb = game.actions.number, Verb(int(move.verb))
    if verb.is_query:
        game.step(game.actions.asking(verb, int(move.component)))
    elif game.damage:
        game.step(number(Verb.RECOVER))
        if not game.damage:
            game.step(number(Verb.REPLAN))
    elif verb == Verb.EXECUTE:
        steps = [
            *[number(Verb.FORM_HYPOTHESIS, int(move.component))]
            * int(game.suspect != move.component),
            number(Verb.SELECT_BRANCH, int(move.branch)),
            number(Verb.SELECT_STRATEGY, int(move.strategy)),
            number(Verb.EXECUTE),
        ]
        for action in steps:
            if not game.damage:
                game.step(action)


@pytest.mark.slow
def test_a_playout_keeps_the_clock_the_budget_and_the_faults_of_the_real_rules():
    env, count = bdr_jax.make("hard"), 48
    state, first = env.reset(env.generate(jax.random.key(3)))
    seen = env.step(state, Verb.INSPECT_SYSTEM)[1].observation

    @jax.jit
    def start(stream):
        belief = update_belief(init_belief(env.config, first.observation), seen)
        population, known = belief.population(seen, stream, 256), belief.known
        worlds = to_rows(drawn_worlds(belief.setting(seen), seen, population, stream + 1, count))
        given = (seen, belief.history.witnessed, known.documented, known.found, belief.prior.sizes)
        states = jax.vmap(lambda world: imagined_state(world, *given))(worlds)
        return *position_of(belief, belief.summary(seen), seen, population), worlds, states

    @jax.jit
    def move(ground, world, playout, liking):
        offer, aim = offered(ground, playout.position)
        likely = offer.may_change * (offer.cures[:, None] > 0.2)
        odds = jax.numpy.concatenate([offer.may_ask, 0.7 * likely.ravel(), np.ones(1)])
        choice = (odds * liking).argmax()
        return move_of(ground.terms, aim, choice), played(ground, world, playout, aim, choice)

    ground, position, worlds, states = start(np.uint32([1, 2]))
    rng, landed = np.random.default_rng(0), np.zeros(3, int)
    for world, scenario in (
        row(jax.device_get((worlds, states.scenario)), n) for n in range(count)
    ):
        game, playout = Game(env, scenario), jax.jit(started)(ground, position, world)
        game.step(Verb.INSPECT_SYSTEM)
        while not playout.is_over and sum(each.type == 1 for each in game.queue.values()) < 2:
            liking = rng.random(len(QUERIES) + 19) ** 0.25 * np.r_[[0.72] * 9, [1] * 18, 0.7]
            liking[-1] *= bool(game.damage or game.queue)
            waits_until = min(int(playout.position.desk.closes), game.world.deadline - 1)
            was_failing, (chosen, playout) = (
                bool(game.damage),
                move(ground, world, playout, liking + 1e-9),
            )
            carried_out(game, chosen)
            if chosen.verb == Verb.WAIT and not was_failing:
                if game.tick >= waits_until:
                    game.step(game.actions.number(Verb.FINAL_VERIFY))
                while game.tick < waits_until and not game.damage:
                    game.step(game.actions.number(Verb.WAIT))
            assert (playout.score > 0) == (game.status == Status.SUCCESS)
            assert playout.is_over == game.finished
            if not game.finished:
                desk, scene = playout.position.desk, playout.scene
                assert (desk.tick, desk.budget) == (game.tick, game.budget_left)
                assert (scene.cured[0], scene.live[0]) == (
                    game.chains[0].cured,
                    game.chains[0].live,
                )
        assert game.counters.invalid_actions == 0
        landed += game.failure_count
    assert landed.min() >= 5


@pytest.mark.full
@pytest.mark.parametrize(("tier", "episodes"), [("hard", 1024), ("very_hard", 64)])
def test_it_plays_valid_actions_and_wins_at_least_as_often_as_bayes(tier, episodes):
    result = bdr_jax.sweep("search", tier, episodes=episodes, regret=episodes, verify="all")
    assert result["invalid_action_rate"] == 0
    assert result["regret"]["bayes"]["success"]["mean"] < (-0.02 if tier == "hard" else 0.05)
