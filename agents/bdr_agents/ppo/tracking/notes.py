"""What an observation forgets: older answers, and which change each landing followed."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.arrays import pick
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import MAX_CHANGES, NONE, Consequence, Reading, Verb

ANSWER = 16  # What one answer adds to the evidence: it stands for odds of 4 to 1.
KIND_ROWS = [Reading.HISTORY, Reading.PROBE_KIND]
# int32[2, 4]: what each of those rows should answer for each kind, as 1 or -1.
KIND_ANSWERS = np.array([[1, 1, -1, -1], [-1, 1, -1, 1]], np.int32)

_MOST_EVIDENCE = 3 * ANSWER


class Notes(struct.PyTreeNode):
    """Of one episode. M is the most changes that any game allows."""

    evidence: Array  # int16[R, N]: sums of answers, which fade as the faults may have moved
    board_tick: Array  # int32[]: of the last `inspect_system`, or 0
    proven_cures: Array  # int32[]: the new faults that were not seeds

    # Of each change, as it was made.
    class_of: Array  # int32[M]
    fit: Array  # int32[2, M]: 1 if its branch was for the kind that the row told, -1 if against
    seemed_safe: Array  # bool[M]: its risk was below the tolerance hint
    # What followed it. A landing is put down to one change, which may be the wrong one.
    followed: Array  # bool[3, M], by `Consequence`
    refuted: Array  # bool[M]: validation found a problem
    replaced: Array  # bool[M]: a later change went to the same component


def blank_notes(rows: int, size: int) -> Notes:
    numbers, flags = jnp.zeros(MAX_CHANGES, np.int32), jnp.zeros(MAX_CHANGES, bool)
    return Notes(
        evidence=jnp.zeros((rows, size), np.int16),
        board_tick=jnp.int32(0),
        proven_cures=jnp.int32(0),
        class_of=numbers,
        fit=jnp.stack([numbers] * len(KIND_ROWS)),
        seemed_safe=flags,
        followed=jnp.stack([flags] * len(Consequence)),
        refuted=flags,
        replaced=flags,
    )


def with_every_slot(observation: Observation) -> Observation:
    """With room for M changes, as the notes have."""

    def grown(values: Array) -> Array:
        if not values.ndim or len(values) == MAX_CHANGES:
            return values
        return jnp.concatenate([values, np.full(MAX_CHANGES - len(values), NONE, values.dtype)])

    return observation.replace(changes=jax.tree.map(grown, observation.changes))


def noted(notes: Notes, observation: Observation, below: Set) -> Notes:
    """The notes once `observation` has been seen. The first of an episode starts them afresh."""
    goes_on = observation.tick > 0
    notes = jax.tree.map(lambda leaf: bits.when(goes_on, leaf), notes)
    verb, component = moves.last_move(observation)
    failures = observation.failures
    proven = failures.count[Consequence.NEW_FAULT] - seeds_landed(observation)
    is_last = np.arange(MAX_CHANGES) == observation.changes.count - 1
    notes = _with_change(notes, observation, is_last & (verb == Verb.EXECUTE))
    return notes.replace(
        evidence=_evidence(notes.evidence, observation, below, verb, component),
        board_tick=jnp.where(verb == Verb.INSPECT_SYSTEM, observation.tick, notes.board_tick),
        proven_cures=proven,
        followed=notes.followed | _credited(notes, observation, proven > notes.proven_cures),
        refuted=notes.refuted | is_last & (observation.ledger.validation > 0),
    )


def seeds_landed(observation: Observation) -> Array:
    seeded = observation.failures.seeded
    return jnp.int32(0) if seeded is None else seeded


def is_stopgap(observation: Observation, branch: Array | np.ndarray) -> Array:
    stopgaps = observation.terms.stopgaps
    return bits.has(bits.EMPTY if stopgaps is None else stopgaps, branch)


def suspect_class(observation: Observation) -> Array:
    """int32[]. Without traits, all components are of one class."""
    classes = observation.terms.component_class
    return jnp.int32(0) if classes is None else pick(classes, observation.plan.suspect)


def kind_evidence(notes: Notes, observation: Observation) -> Array:
    """int32[2]: by how many answers each of `KIND_ROWS` says yes of the suspect."""
    suspect = observation.plan.suspect
    sums = jnp.stack([pick(notes.evidence[row], suspect) for row in KIND_ROWS])
    return jnp.where(suspect == NONE, 0, sums.astype(np.int32) >> 4)


def leanings(cures: Array) -> Array:
    """Sets of kinds [...] -> int32[2, ...]: the answer of each row that they all share, or 0."""
    yes = [bits.constant((answers > 0).tolist()) for answers in KIND_ANSWERS]
    return jnp.stack([(cures & s != 0).astype(np.int32) - (cures & ~s != 0) for s in yes])


def _with_change(notes: Notes, observation: Observation, is_new: Array) -> Notes:
    """`is_new` is bool[M]. A change leaves the suspect as it was."""
    terms, changes, site = observation.terms, observation.changes, observation.plan.suspect
    branch, strategy = (
        pick(each, changes.count - 1) for each in (changes.branch, changes.strategy)
    )
    fit = jnp.sign(kind_evidence(notes, observation)) * leanings(pick(terms.branch_cures, branch))
    risk = pick(terms.branch_risk, branch) + pick(terms.strategy_risk, strategy)
    is_safe = risk < pick(observation.tolerance_hint, site)
    return notes.replace(
        class_of=jnp.where(is_new, suspect_class(observation), notes.class_of),
        fit=jnp.where(is_new[None], fit[:, None], notes.fit),
        seemed_safe=notes.seemed_safe | is_new & is_safe,
        replaced=notes.replaced | jnp.any(is_new) & ~is_new & (changes.component == site),
    )


def _credited(notes: Notes, observation: Observation, cure_proven: Array) -> Array:
    """bool[3, M]: of the changes that can have caused a landing, that which has least time left."""
    tick, windows = observation.tick, Windows.of(observation)
    is_due = windows.made & (windows.opens <= tick) & (tick <= windows.closes)
    repairs = ~is_stopgap(observation, observation.changes.branch)
    relapsed, spilled, woke = (notes.followed[each] for each in Consequence)
    just_now = observation.failures.last_tick == tick
    candidates = [
        just_now[Consequence.RELAPSE] & ~relapsed & ~woke,
        just_now[Consequence.SPILL] & repairs & ~spilled,
        cure_proven & repairs & ~relapsed & ~woke,
    ]
    fits = jnp.stack(candidates) & is_due[None]
    urgency = (windows.closes * MAX_CHANGES + np.arange(MAX_CHANGES, dtype=np.int32))[None]
    first = jnp.min(jnp.where(fits, urgency, np.iinfo(np.int32).max), axis=1, keepdims=True)
    return fits & (urgency == first)


def _evidence(
    evidence: Array, observation: Observation, below: Set, verb: Array, component: Array
) -> Array:
    answers, last_tick = observation.ledger.answers, observation.failures.last_tick
    rows, columns = np.arange(len(answers))[:, None], np.arange(answers.shape[1])
    is_named = columns == component
    is_probed = is_named & (verb == Verb.PROBE_STATE)
    is_found = answers[Reading.PROBE] > 0
    asked = jnp.where(
        rows == Reading.PROBE_KIND,
        (is_probed & is_found)[None],
        (rows == verb) & (is_named[None] | (rows == Reading.ALARM)),
    )
    of_yes, of_no = _alarm_weights(observation)
    weight = jnp.where(
        rows == Reading.ALARM, jnp.where(answers > 0, of_yes, of_no), np.int16(ANSWER)
    )
    evidence += jnp.where(asked, answers.astype(np.int16) * weight, np.int16(0))
    evidence = jnp.clip(evidence, np.int16(-_MOST_EVIDENCE), np.int16(_MOST_EVIDENCE))

    executed, site = verb == Verb.EXECUTE, observation.plan.suspect
    woke = jnp.maximum(last_tick[Consequence.RELAPSE], last_tick[Consequence.NEW_FAULT])
    faded = jnp.where(executed, _shrunk(evidence, eighths=7), evidence)
    faded = jnp.where((woke == observation.tick) & (faded < 0), _shrunk(faded, eighths=4), faded)
    is_changed = executed & ((columns == site) | bits.unpack(below[site], len(columns)))
    faded = jnp.where(is_changed[None], np.int16(0), faded)
    # A site's kind never changes, but what was told of a component with no fault was a coin flip.
    was_changed = bits.unpack(sites_of(observation, observation.changes.tick != NONE), len(columns))
    lasting = jnp.where((is_probed & ~is_found & ~was_changed)[None], np.int16(0), evidence)
    return jnp.where(np.isin(rows, KIND_ROWS), lasting, faded)


def _alarm_weights(observation: Observation) -> tuple[Array, Array]:
    """int16[] each: of an alarm and of its absence. A board may err far more often in one way."""
    terms = observation.terms
    rates = terms.sensor_error[Reading.ALARM], terms.false_alarm
    missed, false = (jnp.clip(rate, 3, 97) for rate in rates)
    odds = (100 - missed) / false, (100 - false) / missed
    of_yes, of_no = (jnp.round(jnp.log2(each) * ANSWER / 2).astype(np.int16) for each in odds)
    return of_yes, of_no


def _shrunk(evidence: Array, eighths: int) -> Array:
    return jnp.sign(evidence) * (jnp.abs(evidence) * np.int16(eighths) >> np.int16(3))


def sites_of(observation: Observation, chosen: Array) -> Set:
    """The components of the changes in bool[M]."""
    components = jnp.where(chosen, observation.changes.component, NONE)
    return bits.union(bits.only(components, len(observation.tolerance_hint)))
