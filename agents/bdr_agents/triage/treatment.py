"""The next step of a cure or a lift, once the site is settled."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_agents import moves
from bdr_agents.arrays import matmul
from bdr_agents.inference.factored import kinds
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.scene import Scene, stopgaps
from bdr_agents.inference.factored.stacks import live_below
from bdr_agents.triage.settings import Triage
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Kind, Reading, Verb

_IMPOSSIBLE = 1e6
_TELLING = (Verb.INSPECT_HISTORY, Verb.PROBE_STATE)  # They ask `LIARS`.


def next_step(
    triage: Triage, belief: FactoredBelief, scene: Scene, site: Array, stopgap: Array
) -> Array:
    """`stopgap` is the branch to lift with, or -1 to cure."""
    observation, tracks, evidence = scene.observation, belief.tracks, belief.seen.evidence
    terms = observation.terms
    traits = kinds.trait_chances(belief.notes, tracks, scene)
    joint = kinds.kind_chances(belief.notes, tracks, scene, traits)[site]
    asked, fresh = (bits.pack(bits.has(cells, site)) for cells in (evidence.asked, evidence.fresh))
    missing = (terms.branch_requires[:, None] | terms.strategy_requires[None]) & ~asked
    costs = _costs(triage, belief, scene, site, matmul(scene.classes[site], traits), missing)
    branches = np.arange(len(costs))
    is_wanted = jnp.where(
        stopgap == NONE, ~bits.has(stopgaps(observation), branches), branches == stopgap
    )
    costs += _IMPOSSIBLE * ~is_wanted[:, None]
    fails = 1.0 - bits.unpack(terms.branch_cures, len(Kind))
    retry = triage.retry + jnp.min(costs) + triage.change_overrun * _shortage(triage, belief, scene)

    def least(by_kind: Array) -> Array:
        """Of the best change, weighed by the total of float32[4]."""
        return jnp.min(jnp.sum(by_kind) * costs + retry * matmul(fails, by_kind)[:, None])

    gains, errors = [], kinds.kind_errors(scene)
    for sensor, verb in enumerate(_TELLING):
        says_yes = 0.5 + kinds.SAYS[sensor] * (0.5 - errors[sensor])
        informed = sum(least(jnp.sum(joint * each, axis=0)) for each in (says_yes, 1 - says_yes))
        gain = (
            least(jnp.sum(joint, axis=0)) - informed - terms.sensor_price[verb] - triage.tick_price
        )
        is_open = (verb in terms.sensors.by_verb) & ~bits.has(fresh, verb) & (stopgap == NONE)
        gains.append(jnp.where(is_open, gain, -1))
    unmasked = ~jnp.any(jnp.any(tracks.masking, axis=0) & (scene.target[:, site] > 0))

    total = costs + retry * matmul(fails, jnp.sum(joint, axis=0))[:, None]
    branch, strategy = jnp.unravel_index(jnp.argmin(total), total.shape)
    # An edge that is still to be found most often starts at a first fault.
    is_first = jnp.sum(tracks.live[:-1, site] * (tracks.stage[:-1] < 0.5)) > 0.3
    may_hide_edge = (jnp.sum(tracks.live[-1]) > triage.least_stray) & (stopgap == NONE)
    if "dependency" in terms.sensors:
        may_hide_edge |= is_first & (belief.prior.free_slots(belief.known) > 0)
    to_buy = missing[branch, strategy] | bits.when(
        may_hide_edge, bits.only(Reading.DEPENDENCY) & ~asked
    )
    query = moves.action(observation, jnp.array(_TELLING)[jnp.argmax(jnp.stack(gains))], site)
    change = moves.towards_change(observation, site, branch, strategy, to_buy)
    rules: list[tuple[ArrayLike, Array]] = [(unmasked & (jnp.maximum(*gains) > 0), query)]
    if terms.surge_penalty is not None:
        at_stake = surge_risks(triage, belief, scene)[site]
        shields = jnp.max(at_stake) > terms.sensor_price[Verb.PROBE_STATE] + triage.tick_price
        shields &= stopgap == NONE
        rules.append(moves.query_rule(observation, shields, Verb.PROBE_STATE, jnp.argmax(at_stake)))
    return moves.first_of(rules, change)


def surge_risks(triage: Triage, belief: FactoredBelief, scene: Scene) -> Array:
    """float32[N, N]: the expected cost of a surge from the row onto the column, unless probed."""
    terms = scene.observation.terms
    if terms.surge_penalty is None:
        return jnp.zeros_like(scene.reach)
    unprobed = ~bits.unpack(belief.seen.evidence.asked[Reading.PROBE], scene.size)
    bill = (terms.surge_penalty + terms.spill_penalty) * triage.surge_fear
    return live_below(belief.tracks, scene) * unprobed[None] * bill * belief.prior.heeds_order


def _costs(
    triage: Triage, belief: FactoredBelief, scene: Scene, site: Array, traits: Array, missing: Array
) -> Array:
    """float32[B, S]: each change's price, with its evidence and the expected cost of a spill."""
    observation = scene.observation
    terms, prices = observation.terms, moves.change_prices(observation)
    branch, strategy = jnp.indices(prices.shape)
    spills = matmul(kinds.too_risky(scene, site, branch, strategy), traits)
    spills *= ~bits.has(stopgaps(observation), branch)
    damage = jnp.where(
        terms.branch_wide_spill,
        jnp.sum(scene.reach[site]),
        1 + bits.count(belief.known.documented[site]),
    )
    bill = terms.recovery_base + terms.spill_penalty + setback(triage, scene)
    bill += (terms.branch_recovery + terms.damage_price * damage)[
        :, None
    ] + terms.strategy_recovery[None]
    rows = terms.sensors.evidence_bits
    evidence = matmul(
        bits.unpack(missing, rows) * 1.0, terms.sensor_price[:rows] + triage.tick_price
    )
    is_possible = bits.has(terms.branch_strategies[:, None], strategy)
    is_possible &= prices <= observation.budget_left
    return prices + evidence + spills * bill + _IMPOSSIBLE * ~is_possible


def setback(triage: Triage, scene: Scene) -> Array:
    """float32[]: what a relapse or a spill costs besides its bill, in ticks and surcharges."""
    observation = scene.observation
    changes_left = len(scene.target) - observation.changes.count
    return 3 * triage.tick_price + 0.5 * changes_left * observation.terms.surcharge


def _shortage(triage: Triage, belief: FactoredBelief, scene: Scene) -> Array:
    """float32[]: the chance that the changes will run out before the faults do."""
    tracks = belief.tracks
    going, stage = jnp.sum(tracks.live, axis=1) + jnp.sum(tracks.asleep, axis=1), tracks.stage
    stage += matmul(tracks.asleep, ~scene.is_stopgap * 1.0) / (going + 1e-9)
    faults = jnp.float32(0)
    for further in range(belief.prior.sizes.chain_length):
        faults, going = faults + jnp.sum(going[:-1]), going * scene.follows(stage + further)
    spare = len(scene.target) - scene.observation.changes.count - triage.changes_per_fault * faults
    return jax.nn.sigmoid(-spare / jnp.sqrt(1 + faults))
