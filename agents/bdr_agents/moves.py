"""Small helpers that turn an observation into moves and back."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Consequence, Receipt, Verb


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
