"""One move in a sampled world, by rules that are cut down to what decides a win.

A replan follows a recovery at once, and queued spills land together.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.inference.replay.course import edges_beyond, widened
from bdr_agents.lanes import either, entry, largest, packed, total
from bdr_agents.search import hunches
from bdr_agents.search.choices import Aim, Move, move_of
from bdr_agents.search.hunches import Answer
from bdr_agents.search.position import Desk, Ground, Position
from bdr_jax.core.imagining import World
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import below, between, rules_word
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import COIN, NONE, Channel, Reading, Verb

_NEVER = 2**20
_THRIFT = 0.03  # The share of a win's score that rests on the budget left, which breaks ties.


class Scene(struct.PyTreeNode):
    """The sampled world as it changes. Only the rules read it, never the player."""

    beyond: Set  # [U]
    cured: Array  # int32[C]
    live: Array  # bool[C]
    masked: Set  # [C]
    due: Array  # int32[C + 1]: for each chain, and then for the spills
    queued_damage: Set  # [C + 1]
    queued_debt: Array  # int32[C + 1]
    damage: Set
    debt: Array  # int32[]
    epoch: Array  # int32[]


class Playout(struct.PyTreeNode):
    position: Position
    scene: Scene
    is_over: Array  # bool[]
    score: Array  # float32[]: about 1 once it is won, and otherwise 0


def started(ground: Ground, position: Position, world: World) -> Playout:
    chains, is_queued = len(world.live), world.due != NONE
    due = jnp.where(is_queued, world.due, _NEVER)
    damage, debt = bits.when(is_queued, world.queued_damage), is_queued * world.queued_debt
    scene = Scene(
        beyond=edges_beyond(ground.reach, world.source, world.target),
        cured=world.cured,
        live=world.live,
        masked=world.masked,
        due=jnp.append(due[:chains], -largest(-due[chains:])),
        queued_damage=_appended(damage[:chains], either(damage[chains:])),
        queued_debt=jnp.append(debt[:chains], total(debt[chains:])),
        damage=world.damage,
        debt=world.debt,
        epoch=jnp.int32(0),
    )
    return Playout(position, scene, jnp.bool(False), jnp.float32(0))


def _appended(sets: Set, one: Set) -> Set:
    return jax.tree.map(lambda *both: jnp.concatenate(both), sets, one[None])


def played(ground: Ground, world: World, playout: Playout, aim: Aim, choice: Array) -> Playout:
    terms, scene = ground.terms, playout.scene
    desk, hunch = playout.position.desk, playout.position.hunch
    move, next_due = move_of(terms, aim, choice), -largest(-scene.due)
    rests, plans = move.verb == Verb.WAIT, move.verb == Verb.EXECUTE
    waits, recovers = rests & (desk.failing == NONE), rests & (desk.failing != NONE)
    end = desk.tick + 1 + recovers + plans * (2 + (desk.suspect != move.component))
    end = jnp.where(waits, jnp.minimum(desk.closes, terms.deadline - 1), end)
    verifies = waits & (end <= desk.tick)
    is_won = verifies & ~either(scene.live) & (next_due == _NEVER)

    move = move._replace(verb=jnp.where(next_due < end, Verb.WAIT, move.verb))
    executes, damaged = move.verb == Verb.EXECUTE, bits.count(scene.damage)
    answer = _answer(ground, world, scene, desk, move)
    hunch = hunches.answered(ground, desk, hunch, move, answer, aim.elsewhere)
    hunch = hunches.billed(ground, desk, hunch, recovers, damaged)
    delays = jnp.stack([terms.branch_min_delay[move.branch], terms.branch_max_delay[move.branch]])
    window = end + terms.strategy_delay[move.strategy] + delays
    hunch = hunches.changed(ground, hunch, move, executes, window)
    bill = recovers * (terms.recovery_base + scene.debt + terms.damage_price * damaged)
    scene = _executed(ground, world, scene, desk, move, window)

    until = jnp.minimum(end, next_due)
    lands = scene.due <= until
    relapses, wakings = (total(lands[:-1] & each) for each in (scene.live, ~scene.live))
    hunch = hunches.waited(ground, hunch, desk.tick, until, relapses, wakings)
    failed, still_fails = either(lands), (desk.failing != NONE) & ~recovers
    event = failed | executes | recovers
    desk = _noted(ground, desk, move, answer, event, window)
    desk = desk.replace(
        tick=until,
        budget=desk.budget - bill,
        setbacks=desk.setbacks + relapses + lands[-1],
        suspect=jnp.where(failed, NONE, desk.suspect),
        failing=jnp.where(failed, 0, jnp.where(still_fails, desk.failing + 1, NONE)),
        has_woken=jnp.where(
            failed, (total(lands) == wakings) & ~still_fails, desk.has_woken & ~recovers
        ),
    )
    scene = _landed(ground, world, scene, lands, still_fails).replace(epoch=scene.epoch + event)
    ends = verifies | (desk.budget < 0) | (desk.tick >= terms.deadline)
    score = is_won * (1 - _THRIFT + _THRIFT * desk.budget / terms.budget)
    score = jnp.where(playout.is_over, playout.score, score)
    return Playout(Position(desk, hunch), scene, playout.is_over | ends, score)


def _landed(ground: Ground, world: World, scene: Scene, lands: Array, still_fails: Array) -> Scene:
    """Damage that has not been recovered spreads, and the slots of bool[C + 1] land."""
    size, damage = len(ground.reach), scene.damage
    across = bits.only(jnp.where(bits.has(damage, world.source), world.target, NONE), size)
    damage |= either(bits.when(bits.unpack(damage, size), ground.direct)) | either(across)
    return scene.replace(
        live=scene.live | lands[:-1],
        masked=bits.when(~lands[:-1], scene.masked),
        due=jnp.where(lands, _NEVER, scene.due),
        queued_damage=bits.when(~lands, scene.queued_damage),
        queued_debt=~lands * scene.queued_debt,
        damage=bits.when(still_fails, damage) | either(bits.when(lands, scene.queued_damage)),
        debt=still_fails * scene.debt + total(lands * scene.queued_debt),
    )


def _faults(ground: Ground, world: World, scene: Scene) -> tuple[Array, Array, Set]:
    """The site, the kind and what is degraded, for each chain's first uncured fault."""
    site, kind = (entry(x, scene.cured[:, None], 1) for x in (world.fault_site, world.fault_kind))
    return (
        site,
        kind,
        bits.when(scene.live, widened(ground.reach[site], world.source, scene.beyond)),
    )


def _answer(ground: Ground, world: World, scene: Scene, desk: Desk, move: Move) -> Answer:
    terms, size, verb, asked = ground.terms, len(ground.reach), move.verb, move.component
    site, kind, degraded = _faults(ground, world, scene)
    exposed = scene.live & ~bits.has(scene.masked, site)
    symptoms, is_here = either(degraded & ~scene.masked), exposed & (site == asked)

    def roll(channel: Array | int, index: Array | np.ndarray) -> Array:
        return below(rules_word(world.chance, scene.epoch, channel, index), 100)

    neighbours = bits.unpack(either(bits.when(exposed, ground.upstream[site])), size)
    rate = jnp.where(neighbours, terms.neighbour_alarm, terms.false_alarm)
    rate = jnp.where(bits.unpack(symptoms, size), terms.sensor_error[Verb.INSPECT_SYSTEM], rate)
    alarms = symptoms ^ packed(roll(Reading.ALARM, np.arange(size)) < rate)

    causes = symptoms & ~either(bits.when(is_here, degraded)) & ground.upstream[asked]
    truth = bits.has(symptoms, asked) & ((verb == Verb.INSPECT_METRICS) | (causes == 0))
    truth = jnp.where(verb == Verb.PROBE_STATE, either(is_here), truth)
    errs = roll(verb, asked) < terms.sensor_error[jnp.minimum(verb, Verb.QUERY_VALIDATION)]
    has_problem = bits.has(either(degraded), desk.last_changed) & ~errs
    is_history = verb == Verb.INSPECT_HISTORY
    yes_for = jnp.where(is_history, bits.constant(HISTORY_BIT), bits.constant(PROBE_BIT))
    error = jnp.where(is_history, terms.sensor_error[Verb.INSPECT_HISTORY], terms.probe_kind_error)
    bit_errs = roll(verb + 8, asked) < jnp.where(either(is_here), error, COIN)

    inspected = desk.asked[Reading.DEPENDENCY]
    is_found = (world.source == asked) | (world.target == asked)
    is_found &= ~bits.has(inspected, world.source) & ~bits.has(inspected, world.target)
    edge = largest(jnp.where(is_found, world.source << 8 | world.target, NONE))
    return Answer(
        alarms=alarms,
        is_yes=jnp.where(verb == Verb.QUERY_VALIDATION, has_problem, truth ^ errs),
        kind_bit=either(is_here & bits.has(yes_for, kind)) ^ bit_errs,
        source=edge >> 8,
        target=jnp.maximum(edge, 0) & 255,
    )


def _executed(
    ground: Ground, world: World, scene: Scene, desk: Desk, move: Move, window: Array
) -> Scene:
    terms, size, target = ground.terms, len(ground.reach), move.component
    executes, (site, kind, degraded) = move.verb == Verb.EXECUTE, _faults(ground, world, scene)
    cures = (
        executes & scene.live & (site == target) & bits.has(terms.branch_cures[move.branch], kind)
    )
    masks = executes & ~either(cures) & bits.has(degraded, target)
    reach = widened(ground.reach[target], world.source, scene.beyond)
    fault_due, spill_due = (
        between(rules_word(world.chance, 0, channel, desk.changes), window[0], window[1])
        for channel in Channel
    )
    debt = terms.branch_recovery[move.branch] + terms.strategy_recovery[move.strategy]
    is_next = np.arange(world.fault_site.shape[1])[None] == scene.cured[:, None] + 1
    woken = largest(jnp.where(is_next, world.fault_site, NONE), axis=1)
    relapses = masks & (fault_due < scene.due[:-1])
    due = jnp.where(relapses, fault_due, scene.due[:-1])
    due = jnp.where(cures, jnp.where(woken != NONE, fault_due, _NEVER), due)
    damage = bits.only(jnp.where(cures, woken, target), size)
    damage = bits.where(cures | relapses, damage, scene.queued_damage[:-1])
    debts = jnp.where(cures | relapses, relapses * debt, scene.queued_debt[:-1])

    starts_here = world.source == target
    overlooked = either(starts_here) & ~bits.has(desk.asked[Reading.DEPENDENCY], target)
    risk = terms.branch_risk[move.branch] + terms.strategy_risk[move.strategy]
    spills = executes & (overlooked | (risk > entry(world.tolerance, target)))
    ends = jnp.append(jnp.where(starts_here, world.target, NONE), target)
    near = ground.direct[target] | either(bits.only(ends, size))
    spilt = bits.when(spills, bits.where(terms.branch_wide_spill[move.branch], reach, near))
    return scene.replace(
        cured=scene.cured + cures,
        live=scene.live & ~cures,
        masked=bits.when(~cures, scene.masked | bits.when(masks, reach[None])),
        due=jnp.append(due, jnp.minimum(scene.due[-1], jnp.where(spills, spill_due, _NEVER))),
        queued_damage=_appended(damage, scene.queued_damage[-1] | spilt),
        queued_debt=jnp.append(
            debts, scene.queued_debt[-1] + spills * (debt + terms.spill_penalty)
        ),
    )


def _noted(
    ground: Ground, desk: Desk, move: Move, answer: Answer, event: Array, window: Array
) -> Desk:
    """With the move's price and its marks in the ledger."""
    terms, size, verb = ground.terms, len(ground.reach), move.verb
    rows, executes = np.arange(len(desk.asked)), verb == Verb.EXECUTE
    cells = bits.where(
        verb == Verb.INSPECT_SYSTEM, terms.present(size), bits.only(move.component, size)
    )
    asks = verb < Verb.FORM_HYPOTHESIS
    cells = bits.when(asks & (rows == verb), cells[None])
    listed = terms.branch_cost[move.branch] + terms.strategy_cost[move.strategy]
    price = asks * terms.sensor_price[verb] + executes * (listed + terms.surcharge * desk.setbacks)
    found = bits.when(verb == Verb.INSPECT_DEPENDENCY, bits.only(answer.source, size))
    return desk.replace(
        budget=desk.budget - price,
        changes=desk.changes + executes,
        suspect=jnp.where(executes, move.component, desk.suspect),
        last_changed=jnp.where(executes, move.component, desk.last_changed),
        closes=jnp.maximum(desk.closes, executes * window[1]),
        asked=desk.asked | cells,
        fresh=bits.when(~event | (rows == Reading.DEPENDENCY), desk.fresh | cells),
        validation_fresh=(desk.validation_fresh | (verb == Verb.QUERY_VALIDATION)) & ~event,
        sources=desk.sources | found,
    )
