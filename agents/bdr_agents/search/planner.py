"""The decision at each tick: play out the guide's likeliest moves, and take the best."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.inference.belief import Belief, first_belief, update_belief
from bdr_agents.inference.marginals import Summary
from bdr_agents.inference.prior import Prior
from bdr_agents.inference.sampling import drawn_worlds
from bdr_agents.lanes import best, for_each
from bdr_agents.protocol import Agent
from bdr_agents.search.choices import Aim, Move, move_of, offered
from bdr_agents.search.guide import FORBIDDEN, Weights, judged, shipped_guide
from bdr_agents.search.playout import Playout, played, started
from bdr_agents.search.position import Ground, Position, position_of
from bdr_agents.sparingly import only_if
from bdr_agents.timing import Windows
from bdr_agents.triage.planner import triage_agent
from bdr_agents.triage.settings import Triage
from bdr_jax.core.config import Config
from bdr_jax.core.imagining import World
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import Draws, independent_streams
from bdr_jax.core.tables import NONE, Verb
from bdr_jax.limits import check_count

DEFAULT_SIMULATIONS = 1024
MOST_SIMULATIONS = 2**20
RIVALS, WORLDS = 8, 32  # Each round plays so many moves, each in the same worlds.
GUESSES = 1024  # That the exact filter draws the worlds from.
SURE = 0.999


class Search(struct.PyTreeNode):
    """All of it is traced, so every budget shares one compile. Tuned on `validation` of `hard`."""

    guide: Weights
    rounds: int
    horizon: int = 11  # Moves, after which the guide's value stands for the rest.
    # The next three are for an even chance of winning, and shrink as the outcome grows certain.
    per_logit: float = 0.005  # The advantage that is expected of a move, before any playout.
    doubt: float = 0.02  # The standard deviation of that expectation,
    noise: float = 0.22  # and that of a difference in one world.
    optimism: float = 1.5  # Standard deviations by which a move may yet be the best.
    negligible: float = 0.003  # An advantage that is not worth another round.


class Memory(struct.PyTreeNode):
    belief: Belief
    intent: Move  # A change or a wait takes several ticks.


def search_agent(config: Config, simulations: int = DEFAULT_SIMULATIONS) -> Agent:
    """The planner that plays up to so many sampled futures for a decision, in rounds of 256."""
    simulations = check_count("simulations", simulations, least=0, most=MOST_SIMULATIONS)
    rounds = -(-simulations // (RIVALS * WORLDS))
    if Prior.of(config).is_factored:
        return triage_agent(
            config, Triage(rounds=max(rounds, 1), lookahead=Triage.lookahead if rounds else 1)
        )
    return agent_of(config, Search(shipped_guide(config.concurrent_faults), rounds))


def agent_of(config: Config, search: Search) -> Agent:
    return Agent(act=Partial(_act, jax.device_put(search)), init=Partial(_init, Prior.of(config)))


def _init(prior: Prior, observation: Observation) -> Memory:
    return Memory(first_belief(prior, observation), Move(*[jnp.int32(NONE)] * 4))


def _act(
    search: Search, memory: Memory, observation: Observation, action_mask: Array, key: Array
) -> tuple[Memory, Array]:
    belief, intent = update_belief(memory.belief, observation), memory.intent
    summary = belief.summary(observation)
    failures, verify = observation.failures, moves.action(observation, Verb.FINAL_VERIFY)
    is_failing, window = jnp.any(failures.active), Windows.of(observation)
    rules = [
        ((moves.ticks_left(observation) <= 1) | (summary.posterior.repaired > SURE), verify),
        (failures.replan_owed & ~is_failing, moves.action(observation, Verb.REPLAN)),
    ]
    is_forced = moves.first_of(rules, jnp.int32(NONE)) != NONE
    is_planning = (intent.verb == Verb.EXECUTE) & (moves.last_move(observation)[0] != Verb.EXECUTE)
    is_waiting = (intent.verb == Verb.WAIT) & (window.ticks_open(observation.tick) > 0)

    decides = action_mask[verify] & ~is_forced & (is_failing | ~(is_planning | is_waiting))
    intent = only_if(decides, _decided, intent, search, belief, summary, observation, key)
    change = moves.towards_change(observation, *intent[1:], missing=jnp.uint32(0))
    rules += [
        ((intent.verb == Verb.WAIT) & is_failing, moves.action(observation, Verb.RECOVER)),
        (intent.verb == Verb.WAIT, moves.wait_then_verify(observation)),
        (intent.verb == Verb.EXECUTE, change),
    ]
    action = moves.first_of(rules, moves.action(observation, intent.verb, intent.component))
    return Memory(belief, intent._replace(verb=jnp.where(is_forced, NONE, intent.verb))), action


@jax.jit
def _decided(
    _: Move, search: Search, belief: Belief, summary: Summary, observation: Observation, key: Array
) -> Move:
    first, second = independent_streams(key, 2)
    setting = belief.setting(observation)
    population = belief.population(observation, first, GUESSES)
    ground, position = position_of(belief, summary, observation, population)
    offer, aim = offered(ground, position)
    judgement = judged(search.guide, jax.tree.map(lambda leaf: leaf[..., None], offer))
    logits, chance = judgement[0][:, 0], jax.nn.sigmoid(judgement[1][0])
    favourite, is_open = jnp.argmax(logits), _is_open(ground, aim, logits)
    stake = jnp.where(chance > 0.5, 2 * jnp.sqrt(chance * (1 - chance)), 1)
    expected = stake * search.per_logit * (logits - logits[favourite])

    def estimates(gains: Array, worlds: Array) -> tuple[Array, Array]:
        """Each move's advantage over the favourite, and what that may yet turn out to be."""
        weight = (search.noise / search.doubt) ** 2
        mean = jnp.where(is_open, (weight * expected + gains) / (weight + worlds), -1)
        hope = mean + search.optimism * stake * search.noise / jnp.sqrt(weight + worlds)
        return mean, jnp.where(np.arange(len(mean)) == favourite, -1, hope)

    def is_undecided(carry: tuple[Array, Array, Array]) -> Array:
        mean, hope = estimates(*carry[1:])
        leader = jnp.argmax(mean)
        at_least = jnp.where(leader == favourite, 0, 2 * mean[leader] - hope[leader])
        rival = jnp.max(jnp.where(np.arange(len(mean)) == leader, 0, hope))
        return (carry[0] < search.rounds) & (rival - at_least > search.negligible)

    def one_round(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, gains, worlds = carry
        rivals = jax.lax.top_k(estimates(gains, worlds)[1], RIVALS - 1)[1]
        rivals = jnp.append(favourite, jnp.where(is_open[rivals], rivals, favourite))
        stream = Draws(second).moved(2 * number).words((2,))
        drawn = drawn_worlds(setting, observation, population, stream, WORLDS)
        scores = jnp.sum(scores_of(search, ground, position, drawn, rivals), axis=1)
        return number + 1, gains.at[rivals].add(scores - scores[0]), worlds.at[rivals].add(WORLDS)

    nothing = jnp.zeros_like(logits)
    _, *results = jax.lax.while_loop(is_undecided, one_round, (jnp.int32(0), nothing, nothing))
    return move_of(ground.terms, aim, jnp.argmax(estimates(*results)[0]))


def _is_open(ground: Ground, aim: Aim, logits: Array) -> Array:
    """bool[A]. Of the choices that begin with one and the same query, only the likeliest is."""
    each = jax.vmap(partial(move_of, ground.terms, aim))(jnp.arange(len(logits)))
    is_same = (each.verb[:, None] == each.verb[None]) & (each.verb != Verb.EXECUTE)[None]
    is_same &= each.component[:, None] == each.component[None]
    return (logits > FORBIDDEN / 2) & ~jnp.any(is_same & (logits[None] > logits[:, None]), axis=1)


def scores_of(
    search: Search, ground: Ground, position: Position, worlds: World, choices: Array
) -> Array:
    """float32[A, W]: of beginning with each of A choices in each of W worlds."""
    shape = (len(choices), len(worlds.debt))
    worlds = jax.tree.map(lambda leaf: jnp.concatenate([leaf] * shape[0], axis=-1), worlds)
    first = jnp.repeat(choices, shape[1])

    def goes_on(carry: tuple[Array, Playout, Array]) -> Array:
        return (carry[0] <= search.horizon) & ~jnp.all(carry[1].is_over)

    def step(carry: tuple[Array, Playout, Array]) -> tuple[Array, Playout, Array]:
        number, playout, _ = carry
        offer, aim = for_each(offered, (ground,), playout.position)
        logits, value = judged(search.guide, offer)
        choice = jnp.where(number == 0, first, likeliest(logits))
        score = jnp.where(playout.is_over, playout.score, jax.nn.sigmoid(value))
        return number + 1, for_each(played, (ground,), worlds, playout, aim, choice), score

    start = for_each(started, (ground, position), worlds), jnp.zeros(len(first))
    _, playout, score = jax.lax.while_loop(goes_on, step, (jnp.int32(0), *start))
    return jnp.where(playout.is_over, playout.score, score).reshape(shape)


def likeliest(logits: Array) -> Array:
    """int32[L], from float32[A, L]."""
    return best(jnp.maximum(logits + 256, 0))[1]
