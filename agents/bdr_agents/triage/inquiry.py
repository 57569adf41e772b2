"""Which query tells the most about where the faults are."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import entr

from bdr_agents import moves
from bdr_agents.arrays import matmul
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.gibbs import visible
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.tracks import none_of_the_others
from bdr_agents.triage.settings import Triage
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import Verb

_LOCATING = (
    Verb.INSPECT_METRICS,
    Verb.INSPECT_COMPONENT,
    Verb.PROBE_STATE,
    Verb.INSPECT_DEPENDENCY,
)


def best_query(
    triage: Triage, belief: FactoredBelief, scene: Scene, focus: Array
) -> tuple[Array, Array]:
    """The action, and its nats for a unit of budget, above all about the fault of track `focus`."""
    observation, live = scene.observation, belief.tracks.live
    terms, shows = observation.terms, visible(belief.before_signs, scene)
    weights = jnp.where(np.arange(len(live)) == focus, 1, triage.aside)
    errors = terms.sensor_error / 100
    unmasked, is_fault = jnp.diagonal(shows)[None], (np.arange(len(live)) < len(live) - 1)[:, None]
    truths = {
        Verb.INSPECT_METRICS: matmul(live, shows),
        Verb.INSPECT_COMPONENT: live * belief.fit.on_top * unmasked,
        Verb.PROBE_STATE: live * belief.graspable * unmasked * is_fault,
        Verb.INSPECT_DEPENDENCY: live * belief.fit.on_top * ~is_fault,
    }
    worth = []
    for verb in _LOCATING:
        nats = matmul(weights, _information(truths[verb], errors[verb]))
        is_open = ~bits.unpack(belief.seen.evidence.fresh[verb], scene.size) & observation.present
        is_open &= (verb in terms.sensors.by_verb) & (
            terms.sensor_price[verb] <= observation.budget_left
        )
        worth.append(is_open * nats / (terms.sensor_price[verb] + triage.tick_price))
    table = jnp.stack(worth)
    row, component = jnp.unravel_index(jnp.argmax(table), table.shape)
    return moves.action(observation, jnp.array(_LOCATING)[row], component), jnp.max(table)


def _information(chances: Array, error: Array) -> Array:
    """float32[T, N]: in nats, about each track, of a sensor that says yes if any makes it true."""
    chances = jnp.clip(chances, 0, 1)
    if_so = 1 - error
    if_not = if_so + (2 * error - 1) * none_of_the_others(chances)
    mixed = chances * if_so + (1 - chances) * if_not
    return _entropy(mixed) - chances * _entropy(if_so) - (1 - chances) * _entropy(if_not)


def _entropy(chance: Array) -> Array:
    chance = jnp.clip(chance, 0, 1)
    return entr(chance) + entr(1 - chance)
