"""Helpers that turn an observation into moves, and the habits that simple agents share."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.arrays import pick
from bdr_agents.timing import Windows
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Consequence, Kind, Reading, Receipt, Verb

NEVER = 1e6  # Beyond any sum of readings, and any tick.


def space_of(observation: Observation) -> ActionSpace:
    terms = observation.terms
    sizes = observation.graph.shape[0], terms.branch_cost.size, terms.strategy_cost.size
    return ActionSpace(*sizes, terms.sensors)


def action(observation: Observation, verb: ArrayLike, argument: ArrayLike = 0) -> Array:
    """The index of an action. A verb that takes no argument ignores the one given."""
    space = space_of(observation)
    starts = jnp.array([space.start(each) for each in Verb])
    return starts[verb] + jnp.where(jnp.array(space.widths)[verb] > 1, argument, 0)


def query_rule(
    observation: Observation, holds: ArrayLike, verb: Verb, component: ArrayLike = 0
) -> tuple[ArrayLike, Array]:
    """A rule for `first_of`, which never holds if the game lacks the sensor."""
    is_active = verb in observation.terms.sensors.by_verb
    return holds if is_active else False, action(observation, verb, component)


def last_move(observation: Observation) -> tuple[Array, Array]:
    """The verb and argument of the last action; the verb is -1 if it was invalid or redundant."""
    space, last = space_of(observation), observation.last_action
    verb = jnp.where(observation.receipt == Receipt.ACCEPTED, jnp.asarray(space.verbs)[last], NONE)
    return verb, jnp.asarray(space.arguments)[last]


def first_of(rules: Sequence[tuple[ArrayLike, Array]], otherwise: Array) -> Array:
    """The action of the first rule whose condition holds."""
    for holds, chosen in reversed(rules):
        otherwise = jnp.where(holds, chosen, otherwise)
    return otherwise


def log_odds(tally: Array, if_so: Array, if_not: Array) -> Array:
    """float32[N], from a sensor's chances of a yes, in percent. A yes and a no cancel."""

    def log(percent: Array) -> Array:
        # The floor keeps it finite. Sums of 64ths are exact, so a tie is a tie on any device.
        return jnp.round(64 * jnp.log(jnp.maximum(percent, 0.5))) / 64

    yes, no = log(if_so) - log(if_not), log(100 - if_so) - log(100 - if_not)
    return jnp.abs(tally) * jnp.where(tally > 0, yes, no)


def surcharge(observation: Observation) -> Array:
    landed = observation.failures.count
    return observation.terms.surcharge * (landed[Consequence.RELAPSE] + landed[Consequence.SPILL])


def change_prices(observation: Observation) -> Array:
    """int32[B, S]: of each branch by each strategy, with the surcharge."""
    terms = observation.terms
    return terms.branch_cost[:, None] + terms.strategy_cost[None] + surcharge(observation)


def change_risks(observation: Observation) -> Array:
    """int32[B, S]."""
    return observation.terms.branch_risk[:, None] + observation.terms.strategy_risk[None]


def ticks_left(observation: Observation) -> Array:
    return observation.terms.deadline - observation.tick


def recovery_rules(observation: Observation) -> list[tuple[ArrayLike, Array]]:
    """Verify on the last tick; before that, recover and replan whenever they are owed."""
    failures = observation.failures
    return [
        (ticks_left(observation) <= 1, action(observation, Verb.FINAL_VERIFY)),
        (jnp.any(failures.active), action(observation, Verb.RECOVER)),
        (failures.replan_owed, action(observation, Verb.REPLAN)),
    ]


def towards_change(
    observation: Observation, site: Array, branch: Array, strategy: Array, missing: Array
) -> Array:
    """The next step of a change; `missing` is the set of readings still to buy at the site."""
    plan = observation.plan
    next_reading = jnp.argmax(bits.unpack(missing, observation.terms.sensors.evidence_bits))
    steps = [
        (missing != 0, action(observation, next_reading, site)),
        (plan.suspect != site, action(observation, Verb.FORM_HYPOTHESIS, site)),
        (plan.branch != branch, action(observation, Verb.SELECT_BRANCH, branch)),
        (plan.strategy != strategy, action(observation, Verb.SELECT_STRATEGY, strategy)),
    ]
    return first_of(steps, action(observation, Verb.EXECUTE))


def tried_kinds(observation: Observation) -> Array:
    """bool[N, K]: what the changes since the last new fault would have cured."""
    return bits.unpack(tried_sets(observation), len(Kind))


def tried_sets(observation: Observation) -> Array:
    """The same as uint32[N] sets."""
    changes, size = observation.changes, observation.graph.shape[0]
    recent = changes.tick >= jnp.maximum(observation.failures.last_tick[Consequence.NEW_FAULT], 0)
    here = recent[None] & (changes.component[None] == np.arange(size)[:, None])
    cures = pick(observation.terms.branch_cures, changes.branch)
    return bits.union(bits.when(here, cures))


def last_change_stands(observation: Observation) -> Array:
    """A change has been made, and neither a relapse nor a new fault has landed since."""
    landed = observation.failures.last_tick
    last_fault = jnp.maximum(landed[Consequence.RELAPSE], landed[Consequence.NEW_FAULT])
    return jnp.max(observation.changes.tick) >= jnp.maximum(last_fault, 0)


def wait_then_verify(observation: Observation) -> Array:
    in_flight = Windows.of(observation).ticks_open(observation.tick) > 0
    return action(observation, jnp.where(in_flight, Verb.WAIT, Verb.FINAL_VERIFY))


def unless_stuck(observation: Observation, mask: Array, chosen: Array) -> Array:
    return jnp.where(mask[chosen], chosen, wait_then_verify(observation))


def change_at(
    observation: Observation, site: Array, liking: Array, margin: ArrayLike, looks: ArrayLike
) -> Array:
    """The next step of the best-liked affordable branch, by its cheapest safe-looking strategy.

    `liking` is float32[B], `margin` the risk accepted above the hint, as [] or [1, S], and
    `looks` whether to inspect the site's dependencies first.
    """
    terms = observation.terms
    price, risk = change_prices(observation), change_risks(observation)
    excess = jnp.maximum(risk - observation.tolerance_hint[site] - margin, 0)
    possible = bits.unpack(terms.branch_strategies, terms.strategy_cost.size)
    possible &= price <= observation.budget_left
    score = jnp.where(possible, 1000 * liking[:, None] - 30 * excess - price, -jnp.inf)
    branch, strategy = jnp.unravel_index(jnp.argmax(score), score.shape)
    needed = terms.branch_requires[branch] | terms.strategy_requires[strategy]
    if "dependency" in terms.sensors:
        needed |= bits.when(looks, bits.only(Reading.DEPENDENCY))
    missing = needed & ~bits.pack(observation.ledger.answers[:, site] != 0)
    return towards_change(observation, site, branch, strategy, missing)
