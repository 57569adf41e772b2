"""The action at each tick: recover, look, decide, locate, treat, wait or verify."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.inference.factored.filtering import FactoredBelief, first_factored, next_factored
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.prior import Prior
from bdr_agents.protocol import Agent
from bdr_agents.sparingly import only_if
from bdr_agents.triage.futures import expected_costs
from bdr_agents.triage.inquiry import best_query
from bdr_agents.triage.settings import Triage
from bdr_agents.triage.treatment import next_step
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import independent_streams
from bdr_jax.core.ops.trees import select
from bdr_jax.core.tables import NONE, Reading, Verb

CANDIDATES = 4  # Faults that a decision chooses among.
_WORTH_A_LOOK = 0.25  # The chance of a fault within grasp.
_WORTH_A_DOUBT = 0.05  # Likewise, when all that is left is to verify.


class Decision(struct.PyTreeNode):
    track: Array  # int32[]; -1 for none
    stopgap: Array  # int32[]: the branch to lift with, or -1 to cure
    is_located: Array  # bool[]: when it was made


class Memory(struct.PyTreeNode):
    belief: FactoredBelief
    decision: Decision
    is_stuck: Array  # bool[L]: no query is left that would locate its fault before the next event
    action: Array  # int32[]


def triage_agent(config: Config, triage: Triage) -> Agent:
    prior = Prior.of(config)
    prior = prior.replace(heeds_order=prior.heeds_order & triage.heeds_order)
    if not triage.heeds_traits:
        prior = prior.replace(trait_sets=jnp.zeros_like(prior.trait_sets).at[0].set(1))
    return Agent(act=Partial(_act, jax.device_put(triage)), init=Partial(_init, prior))


def _init(prior: Prior, observation: Observation) -> Memory:
    none = jnp.int32(NONE)
    undecided, is_stuck = (
        Decision(none, none, jnp.bool(False)),
        jnp.zeros(prior.sizes.all_chains, bool),
    )
    return Memory(first_factored(prior, observation), undecided, is_stuck, none)


def _act(
    triage: Triage, memory: Memory, observation: Observation, action_mask: Array, key: Array
) -> tuple[Memory, Array]:
    is_running = action_mask[moves.action(observation, Verb.FINAL_VERIFY)]
    memory = only_if(is_running, _ticked, memory, triage, observation, action_mask, key)
    return memory, jnp.where(is_running, memory.action, moves.action(observation, Verb.WAIT))


def _ticked(
    memory: Memory, triage: Triage, observation: Observation, action_mask: Array, key: Array
) -> Memory:
    belief, decision = memory.belief, memory.decision
    belief = only_if(observation.tick > belief.tick, next_factored, belief, observation)
    scene, evidence = belief.scene(observation), belief.seen.evidence
    verb, _ = moves.last_move(observation)
    is_stale = (verb == Verb.EXECUTE) | observation.failures.replan_owed
    decision = decision.replace(track=jnp.where(is_stale, NONE, decision.track))

    shown = (belief.tracks.live * belief.graspable)[:-1]
    in_flight = _in_flight(belief, scene)
    has_board = (evidence.fresh[Reading.ALARM] != 0) | ("system" not in observation.terms.sensors)
    has_board |= jnp.sum(shown * (jnp.sum(shown, axis=0) <= triage.sure)[None]) < triage.unlocated
    has_work = jnp.where(in_flight, jnp.sum(shown) > _WORTH_A_LOOK, jnp.sum(shown) > _WORTH_A_DOUBT)
    rest = moves.action(observation, jnp.where(in_flight, Verb.WAIT, Verb.FINAL_VERIFY))
    last = observation.changes.count - 1
    validates = scene.windows.made[last] & ~scene.is_stopgap[last] & (evidence.validation == 0)
    validates &= observation.tick < scene.windows.closes[last]
    rules = [
        (
            observation.failures.replan_owed & ~triage.recovers,
            moves.action(observation, Verb.FINAL_VERIFY),
        ),
        *moves.recovery_rules(observation),
        moves.query_rule(observation, validates, Verb.QUERY_VALIDATION),
        moves.query_rule(observation, ~has_work & ~has_board, Verb.INSPECT_SYSTEM),
        (~has_work, rest),
    ]
    forced = moves.first_of(rules, jnp.int32(NONE))
    given = (triage, scene, shown, has_board, key)
    memory = only_if(
        forced == NONE,
        _worked,
        Memory(belief, decision, memory.is_stuck & ~is_stale, forced),
        *given,
    )
    return memory.replace(action=jnp.where(action_mask[memory.action], memory.action, rest))


def _in_flight(belief: FactoredBelief, scene: Scene) -> Array:
    """bool[]: whether something may yet land. A stopgap's window counts only until its return."""
    is_open = scene.windows.made & (scene.observation.tick < scene.windows.closes)
    is_lifted = jnp.sum(belief.tracks.asleep, axis=0) > 0.02
    return jnp.any(is_open & (is_lifted | ~scene.is_stopgap))


def _worked(
    memory: Memory, triage: Triage, scene: Scene, shown: Array, has_board: Array, key: Array
) -> Memory:
    """`shown` is float32[L, N]: the chance that a track's fault is at a site, and not buried."""
    belief, decision, observation = memory.belief, memory.decision, scene.observation
    certainty = jnp.sum(shown, axis=0)
    likeliest = jnp.argmax(shown, axis=1).astype(np.int32)
    is_located = certainty[likeliest] > triage.sure
    chances, is_stuck = jnp.sum(shown, axis=1), memory.is_stuck & ~is_located
    is_promising = ~is_stuck & (chances > _WORTH_A_LOOK)
    # With no better lead, the likeliest site is changed, which brings fresh answers too.
    must_guess = ~jnp.any(is_promising) & jnp.any(is_stuck)
    is_open = jnp.where(
        must_guess, is_stuck, chances >= jnp.minimum(_WORTH_A_LOOK, jnp.max(chances))
    )
    is_open &= must_guess | ~is_stuck
    is_lost = (decision.track == NONE) | ~is_open[decision.track]
    # A fault that outlived a change is tried again at once, ahead of its relapse.
    retries = is_located & (likeliest == observation.plan.suspect) & (chances > 0.5)
    retries &= belief.seen.evidence.validation > 0
    looks = ~has_board & ~jnp.any(retries)
    decides = ~looks & (is_lost | (is_located[decision.track] & ~decision.is_located))
    given = (triage, belief, scene, shown * is_open[:, None], is_located, key)
    decision = only_if(decides & ~jnp.any(retries), _decided, decision, *given)
    again = Decision(jnp.argmax(retries).astype(np.int32), jnp.int32(NONE), jnp.bool(True))
    decision = select(jnp.any(retries), again, decision)

    query, gain = best_query(triage, belief, scene, decision.track)
    site = likeliest[decision.track]
    asks = ~is_located[decision.track] & ~is_stuck[decision.track] & (gain > 0)
    gives_up = ~looks & asks & (gain < triage.least_gain)
    is_stuck |= gives_up & (np.arange(len(shown)) == decision.track)
    action = only_if(
        ~looks & ~asks,
        lambda _, *given: next_step(*given),
        query,
        triage,
        belief,
        scene,
        site,
        jnp.where(certainty[site] < triage.hunch, _ways(triage, scene)[-1], decision.stopgap),
    )
    wakes_soon = jnp.sum(belief.tracks.asleep * ~scene.is_stopgap[None]) > 0.5
    rules = [
        (looks, moves.action(observation, Verb.INSPECT_SYSTEM)),
        (must_guess & wakes_soon, moves.action(observation, Verb.WAIT)),
    ]
    return Memory(belief, decision, is_stuck, moves.first_of(rules, action))


def _ways(triage: Triage, scene: Scene) -> Array:
    """int32[1 or 3]: -1 for a cure, and then the longest stopgap and the shortest."""
    terms, cure = scene.observation.terms, jnp.int32(NONE)
    if terms.stopgaps is None:
        return cure[None]
    is_stopgap = bits.unpack(terms.stopgaps, len(terms.branch_cost))
    lengths = (terms.branch_max_delay, -terms.branch_max_delay)
    lifts = [
        jnp.argmax(jnp.where(is_stopgap, each, -moves.NEVER)).astype(np.int32) for each in lengths
    ]
    return jnp.where(triage.heeds_stopgaps & jnp.any(is_stopgap), jnp.stack([cure, *lifts]), cure)


def _decided(
    _: Decision,
    triage: Triage,
    belief: FactoredBelief,
    scene: Scene,
    shown: Array,
    is_located: Array,
    key: Array,
) -> Decision:
    chances, tracks = jax.lax.top_k(jnp.sum(shown, axis=1), min(CANDIDATES, len(shown)))
    ways = _ways(triage, scene)
    branches = jnp.tile(ways, len(tracks))
    tracks, chances = (jnp.repeat(each, len(ways)) for each in (tracks, chances))
    is_open = chances >= jnp.minimum(_WORTH_A_LOOK, chances[0])

    def with_round(number: Array, costs: Array) -> Array:
        stream = independent_streams(jax.random.fold_in(key, number), 1)[0]
        return costs + expected_costs(triage, belief, scene, tracks, branches, stream)

    costs = jax.lax.fori_loop(0, triage.rounds, with_round, jnp.zeros(len(tracks)))
    # Among equals, the fault that is best known comes first.
    costs = costs / triage.rounds - jnp.max(shown, axis=1)[tracks]
    best = jnp.argmin(jnp.where(is_open, costs, jnp.inf))
    return Decision(tracks[best], branches[best], is_located[tracks[best]])
