"""How an answer, a change and the passing of time move the rough belief of a playout."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference.likelihoods import says_yes
from bdr_agents.lanes import entry, largest, packed, total
from bdr_agents.search.choices import Move
from bdr_agents.search.features import damaged
from bdr_agents.search.gains import edge_found
from bdr_agents.search.position import Desk, Ground, Hunch
from bdr_jax.core.ops import bits
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import NONE, Kind, Verb

_SLACK = 0.002  # No chance is taken to be smaller, since the hunch may be wrong.
_UNSEEN = 0.02  # The chance that damage spread along an edge that is not known.
_STRAY_EDGE = 0.003  # The chance of one particular edge that has nothing to do with the fault.


class Answer(NamedTuple):
    alarms: bits.Set
    is_yes: Array  # bool[]: for any other sensor
    kind_bit: Array  # bool[]
    source: Array  # int32[]: of an edge that was found, or -1
    target: Array


def answered(
    ground: Ground, desk: Desk, hunch: Hunch, move: Move, answer: Answer, elsewhere: bits.Set
) -> Hunch:
    """It is left as it is, and not normalised, unless the move is a query."""
    terms, verb, asked = ground.terms, move.verb, move.component
    size, shows, is_exposed = len(ground.reach), hunch.shows, ~hunch.is_masked
    is_asked = np.arange(size)[None] == asked
    error = terms.sensor_error[jnp.minimum(verb, Verb.QUERY_VALIDATION)]
    agrees = _odds(answer.is_yes, says_yes(1, error), says_yes(0, error))

    parents, other = ground.upstream[asked], elsewhere[:, None]
    degrades = bits.has(hunch.reach, desk.last_changed)
    is_true = jnp.where(
        verb == Verb.INSPECT_METRICS,
        bits.has(shows & ~other, asked),
        bits.has(shows, asked) & ((shows & parents == 0) | is_asked) & (other & parents == 0),
    )
    is_true &= (verb == Verb.INSPECT_METRICS) | (verb == Verb.INSPECT_COMPONENT)
    is_true |= (verb == Verb.PROBE_STATE) & is_asked & is_exposed
    by_chain = total(hunch.site * degrades, axis=1)
    sees, by_others = 1 - error / 100, jnp.minimum(total(by_chain) - by_chain, 1)
    validated = _odds(answer.is_yes, sees, sees * by_others)[:, None]
    odds = jnp.where(is_true, agrees, 1)
    odds = jnp.where((verb == Verb.QUERY_VALIDATION) & degrades, validated, odds)

    board = jnp.where(verb == Verb.INSPECT_SYSTEM, _board(ground, hunch, answer, elsewhere), 0)
    most = jnp.maximum(largest(board, axis=1), 0)
    hunch, by_kind = _with_kind_bit(ground, hunch, move, answer)
    hunch, by_edge = _with_edges(ground, hunch, move, answer)
    odds *= jnp.exp(board - most[:, None]) * jnp.where(is_asked, by_kind[:, None], 1) * by_edge
    return _times(hunch, odds, jnp.exp(-most), jnp.exp(-most))


def _odds(is_yes: Array | bool, if_true: Array, if_false: Array) -> Array:
    """For a hypothesis, from the chances of a yes with it and without it."""
    chances = (jnp.where(is_yes, each, 1 - each) for each in (if_true, if_false))
    return jnp.divide(*(jnp.maximum(each, _SLACK) for each in chances))


def _board(ground: Ground, hunch: Hunch, answer: Answer, elsewhere: bits.Set) -> Array:
    """float32[C, N]: the log-odds of each site against no fault."""
    terms, other = ground.terms, elsewhere[:, None]

    def evidence(where: bits.Set, rate: Array) -> Array:
        yes, no = (jnp.log(_odds(x, rate / 100, terms.false_alarm / 100)) for x in (True, False))
        return (yes - no) * bits.count(where & answer.alarms) + no * bits.count(where)

    neighbours = evidence(ground.upstream[None] & ~other, terms.neighbour_alarm)
    hit = 100 - terms.sensor_error[Verb.INSPECT_SYSTEM]
    return evidence(hunch.shows & ~other, hit) + jnp.where(hunch.is_masked, 0, neighbours)


def _with_kind_bit(ground: Ground, hunch: Hunch, move: Move, answer: Answer) -> tuple[Hunch, Array]:
    """And its odds for a fault at the component that was asked about, float32[C]."""
    terms, is_history = ground.terms, move.verb == Verb.INSPECT_HISTORY
    tells = is_history | ((move.verb == Verb.PROBE_STATE) & answer.is_yes)
    tells &= ~bits.has(hunch.masked_sites, move.component)
    error = jnp.where(is_history, terms.sensor_error[Verb.INSPECT_HISTORY], terms.probe_kind_error)
    yes = says_yes(jnp.where(is_history, np.array(HISTORY_BIT), np.array(PROBE_BIT)), error)
    odds = jnp.where(tells[:, None], _odds(answer.kind_bit, yes, jnp.float32(0.5))[None], 1)
    return _with_kinds(hunch, move.component, odds)


def _with_kinds(hunch: Hunch, site: Array, odds: Array) -> tuple[Hunch, Array]:
    """The kinds at one site, times float32[C, K]; and by how much that scales each chain's."""
    kind = entry(hunch.kind, site, axis=2) * odds
    scale = jnp.maximum(total(kind, axis=1), 1e-9)
    is_site = np.arange(hunch.kind.shape[2])[None, None] == site
    kinds = jnp.where(is_site, (kind / scale[:, None])[..., None], hunch.kind)
    return hunch.replace(kind=kinds), scale


def _with_edges(ground: Ground, hunch: Hunch, move: Move, answer: Answer) -> tuple[Hunch, Array]:
    """And the odds of each site, float32[C, N]."""
    size, looks = len(ground.reach), move.verb == Verb.INSPECT_DEPENDENCY
    found, doubts = looks & (answer.source != NONE), looks & hunch.doubts_edges[:, None]
    is_source, aimed = (
        np.arange(size) == answer.source,
        ground.aims * (ground.target == answer.target),
    )
    spreads = bits.has(ground.reach, answer.source)
    if_found = jnp.where(is_source, aimed + ground.widens / size, 0.1 * aimed * spreads)
    expected = edge_found(ground, move.component)
    odds = jnp.where(found, 1 + if_found / _STRAY_EDGE, jnp.maximum(1 - expected, 0.02))
    reach = bits.where(doubts & (found | (expected > 0.5))[None], ground.reach[None], hunch.reach)
    reach |= bits.when(found & spreads, ground.reach[answer.target][None])[None]
    after = hunch.replace(reach=reach, doubts_edges=hunch.doubts_edges & ~found)
    return after, jnp.where(doubts, odds[None], 1)


def billed(ground: Ground, desk: Desk, hunch: Hunch, recovers: Array, count: Array) -> Hunch:
    """After a recovery whose price showed that `count` components were damaged."""
    tells = recovers & desk.has_woken & hunch.woke_last
    differs = damaged(ground, desk.failing) != count
    return hunch.replace(site=hunch.site * jnp.where(tells[:, None] & differs[None], _UNSEEN, 1))


def changed(ground: Ground, hunch: Hunch, move: Move, executes: Array, window: Array) -> Hunch:
    """After a change whose consequences fall in `window`, int32[2]."""
    size, site = len(ground.reach), move.component
    cures = executes & bits.unpack(ground.terms.branch_cures[move.branch], len(Kind))
    hunch, survives = _with_kinds(hunch, site, jnp.where(cures, 1e-4, 1)[None])
    cured = entry(hunch.site, site, axis=1) * jnp.maximum(1 - survives, 0)
    reach = entry(hunch.reach, site, axis=1)
    below = reach & ~bits.only(site, size)
    waking = cured * hunch.follows * (below != 0)
    leads, is_first_mask = waking > hunch.waking, executes & (hunch.masked_sites == 0)
    return hunch.replace(
        site=hunch.site * jnp.where(np.arange(size)[None] == site, survives[:, None], 1),
        waking=hunch.waking + waking,
        over=hunch.over + cured - waking,
        masked_sites=hunch.masked_sites | bits.when(executes, packed(bits.has(hunch.reach, site))),
        hidden=hunch.hidden | bits.when(executes, reach),
        below=bits.where(leads, below, hunch.below),
        relapse_window=jnp.where(is_first_mask[:, None], window[None], hunch.relapse_window),
        wake_window=jnp.where(leads[:, None], window[None], hunch.wake_window),
    )


def waited(
    ground: Ground, hunch: Hunch, since: Array, until: Array, relapses: Array, wakings: Array
) -> Hunch:
    """From one tick to another, at which so many faults landed. The result is normalised."""
    size, scale = len(ground.reach), _scale(hunch)
    relapsed = _likeliest(scale * total(hunch.site * hunch.is_masked, axis=1), relapses)
    woke = _likeliest(scale * (hunch.waking + _SLACK * hunch.over), wakings)

    def holds(window: Array) -> Array:
        opens, closes = window[:, 0], window[:, 1]
        left = [jnp.clip(closes - tick, 0, closes - opens + 1) for tick in (since, until)]
        return jnp.where(left[0] > 0, left[1] / jnp.maximum(left[0], 1), 0) + _SLACK

    if_masked, if_not = (
        jnp.where(relapsed, 1, holds(hunch.relapse_window)),
        1 - (1 - _SLACK) * relapsed,
    )
    by_site = jnp.where(hunch.is_masked, if_masked[:, None], if_not[:, None])
    hunch = _times(hunch, by_site, if_not * holds(hunch.wake_window), if_not)

    is_there = bits.unpack(ground.terms.present(size), size)[None]
    anew = is_there * jnp.where(bits.unpack(hunch.below, size), 1, _SLACK)
    unmasked = relapsed | woke | (hunch.relapse_window[:, 1] <= until)
    hunch = hunch.replace(
        site=jnp.where(woke[:, None], anew, hunch.site),
        waking=hunch.waking * ~woke,
        over=hunch.over * ~woke,
        kind=jnp.where(woke[:, None, None], 1 / len(Kind), hunch.kind),
        reach=bits.where(woke[:, None], ground.reach[None], hunch.reach),
        masked_sites=bits.when(~unmasked, hunch.masked_sites),
        hidden=bits.when(~unmasked, hunch.hidden),
        relapse_window=hunch.relapse_window * ~unmasked[:, None],
        wake_window=hunch.wake_window * ~(relapsed | woke)[:, None],
        follows=jnp.where(woke, ground.prior.follows(hunch.stage + 1), hunch.follows),
        stage=hunch.stage + woke,
        woke_last=jnp.where(wakings > 0, woke, hunch.woke_last),
        doubts_edges=hunch.doubts_edges & ~woke,
    )
    scale = _scale(hunch)
    return _times(hunch, scale[:, None], scale, scale)


def _times(hunch: Hunch, site: Array, waking: Array, over: Array) -> Hunch:
    return hunch.replace(
        site=hunch.site * site, waking=hunch.waking * waking, over=hunch.over * over
    )


def _scale(hunch: Hunch) -> Array:
    return 1 / jnp.maximum(total(hunch.site, axis=1) + hunch.waking + hunch.over, 1e-30)


def _likeliest(chances: Array, count: Array) -> Array:
    """bool[C]: the `count` chains that best explain as many landings."""
    order, mine, other = np.arange(len(chances)), chances[None], chances[:, None]
    return total((other > mine) | ((other == mine) & (order[:, None] < order[None]))) < count
