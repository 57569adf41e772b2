"""An episode as a learner meets it: its start, a tick with its reward, and its two endings."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.fields import Sizes, declared
from bdr_jax.core.ops import graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.rules.reward import RewardWeights, reward
from bdr_jax.core.rules.sensors import Votes
from bdr_jax.core.rules.tick import advance
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Status


def true_reach(scenario: Scenario) -> Set:
    """[N] sets."""
    return graphs.closure(graphs.joined(scenario.public.dependants, scenario.hidden.undocumented))


def initial_state(scenario: Scenario, reach: Set, sizes: Sizes) -> State:
    """Each chain's first fault is live."""
    blank = blank_state(sizes)
    live = scenario.hidden.fault_site[:, 0] != NONE
    if sizes.mechanisms.neglect:
        live = jnp.concatenate([live, jnp.zeros_like(live)])
    return blank.replace(scenario=scenario, reach=reach, chains=blank.chains.replace(live=live))


def blank_state(sizes: Sizes) -> State:
    """With no scenario. Whatever can be none is none, and the rest is zero."""
    blank = jax.tree.map(
        lambda field: jnp.full(field.shape, NONE if field.low == NONE else 0, field.dtype),
        declared(State, sizes).replace(scenario=None, reach=None),
    )
    return blank.replace(evidence=blank.evidence.replace(validation=jnp.int32(0)))


def void_unless(valid: ArrayLike, state: State) -> State:
    """Traced code cannot raise, so there an invalid scenario is lost before its first action."""
    return state.replace(status=jnp.where(valid, state.status, Status.FAILED_VALIDATION))


class Settings(struct.PyTreeNode):
    """What a step needs besides the state. Only the static fields recompile."""

    observation: str = struct.field(pytree_node=False)
    reward: str = struct.field(pytree_node=False)
    weights: RewardWeights
    max_steps: Array  # int32[]


def endings(settings: Settings, state: State) -> tuple[Array, Array]:
    """`terminated` and `truncated`, bool[] each."""
    terminated = state.status != Status.RUNNING
    return terminated, ~terminated & (state.tick >= settings.max_steps)


def is_finished(settings: Settings, state: State) -> Array:
    return jnp.logical_or(*endings(settings, state))


def play(settings: Settings, state: State, action: Array) -> tuple[State, Votes, Array]:
    """`advance`, and the reward as float32[]. It means nothing once the episode has finished."""
    after, votes = advance(state, action)
    paid = reward(state, after, settings.weights, settings.reward)
    return after, votes, paid.astype(jnp.float32)
