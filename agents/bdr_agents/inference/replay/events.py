"""What a recovery, a change and each landing do under one guess."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import unit
from bdr_agents.inference.history import Stretch
from bdr_agents.inference.replay.course import (
    MISFIT,
    Course,
    Guess,
    Setting,
    lucky_share,
    lucky_word,
    spill_damage,
    tolerance_level,
    widened,
)
from bdr_agents.lanes import chosen, either, largest, packed, parts, rank_among, total
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import below
from bdr_jax.core.tables import NONE, Consequence, Kind

_ASTRAY = 1e-5  # The chance that a fault wakes at one component that is not downstream.
_WORDS_PER_TICK = 64  # Of the landings' luck: one for each spill, and three for each chain.


def recovered(setting: Setting, stretch: Stretch, _: Array, guess: Guess, course: Course) -> Course:
    """A near miss of the price counts for a little, which leads moves towards a hit."""
    terms = setting.terms
    price = terms.recovery_base + course.debt + terms.damage_price * bits.count(course.damage)
    miss = jnp.where(price == stretch.bill, 0, MISFIT - abs(price - stretch.bill))
    return course.replace(
        damage=course.damage & bits.EMPTY,
        debt=0 * course.debt,
        misfits=course.misfits + (price != stretch.bill),
        damage_fit=course.damage_fit + miss,
    )


def executed(setting: Setting, stretch: Stretch, _: Array, guess: Guess, course: Course) -> Course:
    made, number, size = setting.made, stretch.changes, setting.known.size
    target, luck, this = made.component[number], guess.luck[number], bits.only(number)
    is_here = course.live & (course.site == target)
    treats = bits.unpack(made.cures[number], len(Kind))[None]
    chance = total(course.kind * treats, axis=1) / jnp.maximum(total(course.kind, axis=1), 1e-30)
    has_room = course.reach & ~bits.only(course.site, size) != 0
    if guess.cures is None or guess.wakes is None:
        # By rank at the site, so that chains can swap their places and keep their luck.
        rank = rank_among(is_here)
        cures = is_here & (lucky_share(luck, 2 * rank) < chance)
        wakes = has_room & (lucky_share(luck, 2 * rank + 1) < course.follows)
    else:
        cures, wakes = is_here & bits.has(guess.cures, number), bits.has(guess.wakes, number)
    share = jnp.maximum(jnp.where(cures, chance, 1 - chance), 1e-9)
    kind = course.kind * (treats == cures[:, None]) / share[:, None]

    masks = ~either(cures) & course.live & bits.has(course.reach, target)
    hidden = widened(made.reach[number], guess.source, course.beyond)
    is_source = made.has_found_edge[number] | either(guess.source == target)
    spills = made.excess[number] > tolerance_level(setting, guess, number)
    spills |= made.unlooked[number] & is_source
    past = course.past
    return course.replace(
        touched=course.touched | hidden,
        live=course.live & ~cures,
        cured_by=jnp.where(cures, number, course.cured_by),
        kind=jnp.where(is_here[:, None], kind, course.kind),
        masked=bits.when(~cures, course.masked | bits.when(masks, hidden[None])),
        pending=bits.when(~cures, course.pending) | bits.when(masks | cures & wakes, this),
        spilling=course.spilling | bits.when(spills, this),
        past=past and past.replace(wrong_decisions=past.wrong_decisions + ~either(cures)),
    )


def spill_landed(
    setting: Setting, stretch: Stretch, number: Array, guess: Guess, course: Course
) -> Course:
    made, tick = setting.made, stretch.until + 1
    share = lucky_share(guess.luck[-1], _WORDS_PER_TICK * tick + number)
    undecided = course.undecided_spills
    change, chance = _first_due(made.windows.hazard(tick), undecided, undecided, share)
    return course.replace(
        spilling=course.spilling & ~bits.when(chance > 0, bits.only(change)),
        undecided_spills=undecided & ~bits.when(chance > 0, bits.first(change + 1)),
        damage=course.damage | spill_damage(setting, guess, course, change),
        debt=course.debt + made.debt[change] + setting.terms.spill_penalty,
        misfits=course.misfits + (chance == 0),
        damage_fit=course.damage_fit + jnp.maximum(jnp.log(chance), MISFIT),
    )


def fault_landed(
    setting: Setting,
    stretch: Stretch,
    number: Array,
    guess: Guess,
    course: Course,
    owed: Array,
) -> tuple[Course, Array]:
    """The delay of one more change runs out. `owed` is int32[2]: relapses and new faults that
    were seen, and that this guess has yet to explain."""
    made, tick, size = setting.made, stretch.until + 1, setting.known.size
    word = _WORDS_PER_TICK * tick + 16 + 3 * number
    is_queued = bits.unpack(course.pending, len(made.component))
    relapses, wakings = (
        total(is_queued & each[:, None], axis=0) for each in (course.live, ~course.live)
    )
    undecided = course.undecided & either(course.pending)
    fitting = undecided & packed((relapses <= owed[0]) & (wakings <= owed[1]))
    share = lucky_share(guess.luck[-1], word)
    change, chance = _first_due(made.windows.hazard(tick), undecided, fitting, share)
    lands = (chance > 0) & bits.has(course.pending, change)
    relapsed, woke = lands & course.live, lands & ~course.live

    # A new fault that the guess cannot explain is live all the same, in the first chain with room.
    has_room = packed(~course.live & (course.stage + 1 < setting.prior.sizes.chain_length))
    is_forced = (chance == 0) & (owed[1] > 0)
    woke |= is_forced & bits.unpack(has_room & ~(has_room - 1), len(woke))
    landed = jnp.stack([total(each) for each in (relapsed, woke)])
    course = course.replace(
        masked=bits.when(~relapsed, course.masked),
        pending=bits.when(~(relapsed | woke), course.pending),
        undecided=undecided & ~bits.when(chance > 0, bits.first(change + 1)),
        damage=course.damage | bits.when(landed[0] > 0, bits.only(made.component[change], size)),
        debt=course.debt + landed[0] * made.debt[change],
        misfits=course.misfits + (either(owed > 0) & (chance == 0)),
        fault_fit=course.fault_fit
        + jnp.where(either(owed > 0), jnp.maximum(jnp.log(chance), MISFIT), 0),
    )
    return _woken(setting, guess, course, woke, word + 1), owed - landed


def owed_by(stretch: Stretch) -> Array:
    return stretch.landed[np.array([Consequence.RELAPSE, Consequence.NEW_FAULT])]


def _first_due(
    hazard: Array, undecided: Array, fitting: Array, share: Array
) -> tuple[Array, Array]:
    """Draws the earliest of the changes `undecided` to land now, given that it is one of `fitting`.

    Also gives the chance of that. `hazard` is float32[M].
    """
    none_yet, chances = jnp.float32(1), []
    for change in range(len(hazard)):
        chances.append(jnp.where(bits.has(fitting, change), none_yet * hazard[change], 0))
        none_yet *= jnp.where(bits.has(undecided, change), 1 - hazard[change], 1)
    return chosen(chances, share), sum(chances[1:], chances[0])


def _woken(setting: Setting, guess: Guess, course: Course, woke: Array, word: Array) -> Course:
    """The chains of bool[C] go on to their next faults."""
    known, rank = setting.known, rank_among(woke)
    place = len(woke) + total(course.stage) + rank
    is_place = woke[:, None] & (place[:, None] == np.arange(len(course.sites))[None])
    given = largest(jnp.where(is_place, course.sites[None], NONE), axis=1)

    downstream = course.reach & ~bits.only(course.site, known.size)
    choices = bits.where(downstream != 0, downstream, setting.terms.present(known.size)[None])
    words = [lucky_word(guess.luck[-1], word + each + (rank << 24)) for each in range(2)]
    drawn = bits.nth(choices, below(words[0], bits.count(choices)))
    site = jnp.where(woke, jnp.where(given == NONE, drawn, given), course.site)
    each = 1 / bits.count(choices)
    chance = jnp.where(bits.has(downstream, site), each, _ASTRAY)
    kinds = jnp.maximum(total(course.kind, axis=1), 1e-30)

    reach = widened(known.reach[site], guess.source, course.beyond)
    if past := course.past:
        was = woke[:, None] & (course.stage[:, None] == np.arange(past.site.shape[1])[None])
        kind = chosen(parts(course.kind, axis=1), unit(words[1]))
        past = past.replace(
            site=jnp.where(was, course.site[:, None], past.site),
            kind=jnp.where(was, kind[:, None], past.kind),
        )
    return course.replace(
        site=site,
        stage=course.stage + woke,
        live=course.live | woke,
        cured_by=jnp.where(woke, NONE, course.cured_by),
        kind=jnp.where(woke[:, None], 1 / len(Kind), course.kind),
        follows=jnp.where(woke, setting.prior.follows(course.stage + 1), course.follows),
        reach=reach,
        touched=course.touched | either(reach),
        upstream=known.upstream[site],
        past=past,
        damage=course.damage | either(bits.when(woke, bits.only(site, known.size))),
        sites=jnp.maximum(course.sites, largest(jnp.where(is_place, site[:, None], NONE), axis=0)),
        drawn=course.drawn + total(jnp.where(woke & (given == NONE), jnp.log(each), 0)),
        fault_fit=course.fault_fit + total(jnp.where(woke, jnp.log(chance * kinds), 0)),
    )
