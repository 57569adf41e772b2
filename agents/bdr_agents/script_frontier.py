"""A runbook for games with mechanisms, which keeps no posterior and simulates no future.

It suspects what looks ill while nothing above it does, confirms that, makes sure that nothing lies
buried below, changes it, and validates. It is done when nothing is due and no suspect is left.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_agents import moves
from bdr_agents.arrays import matmul
from bdr_agents.script_notes import KIND_SIGNS, Notes, classes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, UNDOCUMENTED, Kind, Reading, Verb


class FrontierScript(struct.PyTreeNode):
    """The choices in the family, as log-odds. The defaults are the best found for `frontier`."""

    # Finding a site.
    cap: float = 1.0  # The most that one ill dependant says about a component,
    lend: float = 4.0  # and the most that all of them do.
    upward: float = 1.0  # In favour of a rival above the suspect.
    rarity: float = 0.5  # Taken off every suspect,
    alibi: float = 2.5  # and this too if it was cleared,
    healthy: float = 3.0  # which it is once it looks this healthy.
    recall: float = 2.0  # The health that a landing leaves to the components it should not affect.
    back: float = 2.0  # For the site of a change that may have relapsed,
    overdue: float = 1.0  # and for one whose stopgap must have given way.
    worth: float = 0.0  # A suspect is worth checking from here,
    quiet: float = -4.5  # or from here if nothing is due any more.
    evident: float = moves.NEVER  # It skips the board while a suspect has this much.
    settled: float = 2.5  # Reads the metrics of a suspect that looks less ill than this,
    rival: float = 1.0  # and of each rival above it that is not ruled out by this much.
    sure: float = 2.0  # Below this, it inspects and probes the suspect.
    inspects: bool = True
    enough: float = 0.5  # It changes a suspect that has this much after the checks,
    hunch: float = -2.0  # or this much when nothing else is left to do.
    traces: bool = True  # Inspects the dependencies of every suspect, not just before a change,
    one_edge: bool = True  # but not once it has found an edge.
    # Changing it.
    patient: bool = False  # Lets the consequences of a cure land before it takes the next case.
    probes_kind: bool = False  # Probes for the kind even if it is sure of the site.
    rereads: float = 3.0  # Reads the history again, if it can, while its sum is below this.
    stake: float = 0.053  # The lower, the sooner a cheap or safe branch beats a likelier one.
    margin: int = -1  # Risk that it accepts above the tolerance hint.
    retries: int = 3  # Changes again at once after a failed validation, up to so many kinds tried.
    # Order and stopgaps.
    clear: float = 1.0  # What looks this healthy hides no fault,
    exposed: float = 0.0  # if the rivals above it have less than this,
    shades: float = 1.0  # until it has this much as a suspect.
    sweep: int = 16  # Before a cure, it probes all that may hide one, if they are this few.
    lift: int = 6  # If they are more than this, it first uses a stopgap to see below,
    relift: int = 2  # or more than this at a site that it has changed before,
    lift_from: float = 1.5  # with no further check if the suspect has this much,
    lifts: int = 12  # up to so many times,
    long_lift: int = 0  # and the longest stopgap if they are more than this.
    decoy: bool = False  # Or the least likely cure, since a mask also shows what is below.
    scouts: bool = True  # When idle, reads the metrics of what a stopgap has laid bare.
    fears_wakes: bool = True  # A fault that wakes may be buried.
    # Neglect.
    fears_seeds: bool = True  # So may a seed.
    crowd: int = 256  # Uses a stopgap while more suspects than this could seed.
    big_first: float = 1.0  # For each doubling of a suspect's reach, where seeds can fall.
    # Traits.
    faith: float = 0.75  # That a class's sensor is honest, before any cure there.
    learns: float = 1.0  # The weight of a cure that bore the sensor out, or did not.
    caution: int = 2  # Risk that it adds to a strategy which is untried on the class.
    one_trait: bool = True  # A class with a known trait has no other.


def act(
    script: FrontierScript, notes: Notes, observation: Observation, mask: Array, key: Array
) -> tuple[Notes, Array]:
    ledger, terms, changes = observation.ledger, observation.terms, observation.changes
    notes = notes.after_reading(observation).after_change(observation)
    fears = script.fears_wakes, script.fears_seeds
    notes = notes.after_landing(observation, script.recall, script.back, fears)
    ill, claims, cover, scores = _scores(script, notes, observation.tick)
    is_exposed, scores = cover < script.exposed, jnp.where(observation.present, scores, -jnp.inf)
    notes = notes.replace(
        cleared=notes.cleared | (ill < -script.healthy),
        covered=cover > 0,
        shaded=notes.shaded & ~(is_exposed & (ill < -script.clear)) | (scores > script.shades),
    )
    under, fresh, is_due = notes.under, ledger.fresh, jnp.any(notes.closes > observation.tick)
    is_checked = fresh[Reading.PROBE if "probe" in terms.sensors else Reading.COMPONENT]
    is_likely = scores >= jnp.where(is_checked, script.enough, script.worth)
    is_left = ~is_due & (scores >= jnp.where(is_checked, script.hunch, script.quiet))
    is_suspect = jnp.where(jnp.any(is_likely), is_likely, is_left)
    doublings = 31 - jax.lax.clz(bits.count(notes.reach))
    urgency = jnp.minimum(scores, script.sure) + script.big_first * doublings * is_likely
    last, is_latest = changes.component[changes.count - 1], moves.last_change_stands(observation)
    retries = is_latest & (ledger.validation > 0) & (notes.tried[last] != 0)
    retries &= (notes.opens[last] == 0) & (bits.count(notes.tried[last]) <= script.retries)
    site, is_new = jnp.where(retries, last, _first(is_suspect, urgency)), ~retries

    may_hide = notes.shaded | (notes.opens > 0) & (notes.opens <= observation.tick)
    may_hide &= (ledger.answers[Reading.PROBE] == 0) & terms.mechanisms.order
    hiding = under[site] & may_hide
    hidden, may_seed = jnp.sum(hiding), is_likely & (doublings > 0) & terms.mechanisms.neglect
    is_crowded = may_seed[site] & (jnp.sum(may_seed) > script.crowd)
    liking, margin = _liking_and_margin(script, notes, observation, site)
    lifts, instead = _lift(script, notes, observation, site, hidden, is_crowded, liking)
    lifts &= is_new
    checks = is_new & ~(lifts & ~script.decoy & (scores[site] >= script.lift_from))
    unread = under[:, site] & ~fresh[Reading.METRICS] & (claims > -script.rival)
    unseen = notes.below((notes.opens > observation.tick) & script.scouts) & may_hide
    unseen &= is_exposed & ~fresh[Reading.METRICS]
    needs_probe = (scores[site] < script.enough) | script.probes_kind & (notes.kind[1, site] == 0)
    looks = ~(script.one_edge & jnp.any(ledger.answers[Reading.DEPENDENCY] > 0))
    looks |= jnp.any(observation.graph[site] == UNDOCUMENTED)
    waits = script.patient & is_latest & (notes.fix[last] != 0) & is_due
    rests = is_new & (waits | ~jnp.any(is_suspect))

    def ask(when: Array, verb: Verb, component: Array = site) -> tuple[ArrayLike, Array]:
        return moves.query_rule(observation, when & ~fresh[verb, component], verb, component)

    unvalidated = (changes.count > 0) & (ledger.validation == 0)
    idle = moves.action(observation, jnp.where(is_due, Verb.WAIT, Verb.FINAL_VERIFY))
    rules = [
        *moves.recovery_rules(observation),
        moves.query_rule(observation, unvalidated, Verb.QUERY_VALIDATION),
        ask(is_new & (scores[site] < script.evident) | (hidden > 0), Verb.INSPECT_SYSTEM),
        ask(rests & jnp.any(unseen), Verb.INSPECT_METRICS, jnp.argmax(unseen)),
        (rests, idle),
        ask(is_new & (ill[site] < script.settled), Verb.INSPECT_METRICS),
        ask(is_new & jnp.any(unread), Verb.INSPECT_METRICS, _first(unread, claims)),
        ask(checks & looks & script.traces, Verb.INSPECT_DEPENDENCY),
        ask(checks & script.inspects & (scores[site] < script.sure), Verb.INSPECT_COMPONENT),
        ask(checks & needs_probe, Verb.PROBE_STATE),
        ask(checks & (jnp.abs(notes.kind[0, site]) < script.rereads), Verb.INSPECT_HISTORY),
        ask(~lifts & (hidden > 0) & (hidden <= script.sweep), Verb.PROBE_STATE, jnp.argmax(hiding)),
    ]
    liking, looks = jnp.where(lifts, instead, liking), looks & (script.decoy | ~lifts)
    chosen = moves.first_of(rules, moves.change_at(observation, site, liking, margin, looks))
    return notes, jnp.where(mask[chosen], chosen, idle)


def _scores(script: FrontierScript, notes: Notes, tick: Array) -> tuple[Array, Array, Array, Array]:
    """float32[N] each: its illness, its claim to be a site, those above it, and the balance."""
    capped = jnp.minimum(notes.heat, script.cap)
    lent = jnp.minimum(matmul(notes.under, capped), 40)
    ill = notes.heat + jnp.minimum(lent, script.lend)
    is_back = (notes.opens > 0) & (notes.closes <= tick)
    own = notes.checks + jnp.where(is_back, script.overdue, -script.alibi * notes.cleared)
    claims = ill - script.rarity + own
    # A rival must both look like a site, and explain the symptoms better.
    odds = jnp.exp(jnp.minimum(jnp.stack([claims, notes.heat + lent + own]), 60))
    cover, in_all = jnp.round(8 * jnp.log(matmul(odds, notes.under))) / 8
    rivals = jnp.minimum(cover, in_all - lent - capped + script.upward)
    return ill, claims, cover, own + jnp.minimum(ill - script.rarity, -rivals)


def _first(members: Array, merit: ArrayLike) -> Array:
    return jnp.argmax(jnp.where(members, merit, -jnp.inf))


def _liking_and_margin(
    script: FrontierScript, notes: Notes, observation: Observation, site: Array
) -> tuple[Array, Array]:
    """float32[B] and int32[1, S], as `moves.change_at` takes them."""
    terms, changes, of = observation.terms, observation.changes, classes(observation)
    read, margin = notes.kind[:, site], jnp.full(terms.strategy_risk.shape, script.margin)
    if terms.trait_risk is not None:
        alike = (changes.component != NONE) & (of[changes.component] == of[site])
        alike &= terms.branch_cures[changes.branch] != 0
        used = alike[None] & (changes.strategy[None] == np.arange(len(margin))[:, None])
        can_be_risky = terms.strategy_risk > jnp.min(terms.strategy_risk)
        is_risky = can_be_risky & jnp.any(used & notes.blamed[None], axis=1)
        trust = script.faith + script.learns * notes.trust[:, of[site]]
        is_known = script.one_trait & jnp.any(trust < 0)
        trust += script.faith * (is_known & (trust > 0))
        is_untried = can_be_risky & ~jnp.any(used, axis=1) & ~is_known
        margin -= jnp.where(is_risky, terms.trait_risk, script.caution * is_untried)
        # A reading is worth no more than the trust in its sensor, and a liar's is turned round.
        read = jnp.sign(read * trust) * jnp.minimum(jnp.abs(read), jnp.abs(trust))
    kinds = jnp.exp(jnp.sum(read[:, None] * KIND_SIGNS, axis=0) / 2)
    kinds *= jnp.where(bits.unpack(notes.tried[site], len(Kind)), 1e-3, 1)
    cures = bits.unpack(terms.branch_cures, len(Kind))
    liking = script.stake * matmul(cures * 1.0, kinds) / jnp.sum(kinds)
    rows = terms.sensors.evidence_bits
    to_buy = terms.sensor_price[:rows] * (observation.ledger.answers[:rows, site] == 0)
    liking -= jnp.sum(bits.unpack(terms.branch_requires, rows) * to_buy[None], axis=1) / 1000
    return jnp.where(terms.branch_cures != 0, liking, -jnp.inf), margin[None]


def _lift(
    script: FrontierScript,
    notes: Notes,
    observation: Observation,
    site: Array,
    hidden: Array,
    is_crowded: Array,
    liking: Array,
) -> tuple[Array, Array]:
    """Whether to look below the site before curing it, and the liking of each branch for that."""
    terms, changes = observation.terms, observation.changes
    is_stopgap = terms.branch_cures == 0
    is_short = 1.5 * terms.branch_max_delay < moves.ticks_left(observation)
    length = terms.branch_max_delay * jnp.where(hidden > script.long_lift, 1, -1)
    stopgaps = jnp.where(is_stopgap & is_short, length, -jnp.inf)
    instead = jnp.where(script.decoy, jnp.where(is_stopgap, -jnp.inf, -5 * liking), stopgaps)
    made = jnp.sum((changes.branch != NONE) & is_stopgap[changes.branch])
    again = (hidden > script.relift) & ~script.decoy
    lifts = jnp.where(notes.closes[site] == 0, (hidden > script.lift) | is_crowded, again)
    return lifts & (made < script.lifts) & jnp.any(instead > -jnp.inf), instead
