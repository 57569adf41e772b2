"""What the agent sees. `docs/rules.md` describes every field."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.cells import cells, digits, touching
from bdr_jax.core.ledger import cells_asked
from bdr_jax.core.legality import meaning, space_of
from bdr_jax.core.scenario import Terms
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Changes, Display, Evidence, Failures, Plan, State
from bdr_jax.core.storage import widened
from bdr_jax.core.tables import DOCUMENTED, NONE, UNDOCUMENTED, Reading, Receipt, Verb


class Ledger(struct.PyTreeNode):
    """The evidence bought, one row per `Reading`. An answer is 1 (yes), -1 (no) or 0 (unasked)."""

    answers: Array  # int8[7, N]: the latest answer
    tally: Array  # int8[7, N]: the sum of independent answers since the last new fault
    fresh: Array  # bool[7, N]: asking now would repeat the answer
    validation: Array  # int32[]: 1 if the last change was found wanting, -1 if it looked fine
    validation_fresh: Array  # bool[]


class Truth(struct.PyTreeNode):
    """The hidden half as it stands now. Only the `full` mode has it."""

    fault_site: Array  # int32[C, D]
    fault_kind: Array  # int32[C, D]
    cured: Array  # int32[C]
    live: Array  # bool[C]
    tolerance: Array  # int32[N]
    degraded: Array  # bool[N]
    masked: Array  # bool[N]
    damaged: Array  # bool[N]
    queue_due: Array  # int32[Q]
    queue_type: Array  # int32[Q]


class _Shown(struct.PyTreeNode):
    """The fields that both forms of an observation have."""

    tolerance_hint: Array  # int32[N]
    plan: Plan
    changes: Changes
    failures: Failures
    tick: Array  # int32[]
    budget_left: Array  # int32[]
    last_action: Array  # int32[]: -1 at the start and after an action out of range
    receipt: Array  # int32[], a `Receipt`
    terms: Terms
    truth: Truth | None


class Observation(_Shown):
    """One episode's observation; a batch adds leading axes to every array."""

    graph: Array  # int8[N, N]: [i, j] is 1 if j is documented to depend on i, 2 if found to
    ledger: Ledger


class Sight(_Shown):
    """An observation whose tables are still sets. A batch's packed observation is one of these."""

    display: Display  # With only those undocumented edges that are known.
    evidence: Evidence


def observe(state: State, mode: str) -> Observation:
    """Of one episode."""
    return spread_out(see(state, mode))


def see(state: State, mode: str) -> Sight:
    evidence, display = state.evidence, state.display
    if mode == "stream":
        evidence = _latest_only(state)
        tally = _answers(evidence.asked.T, evidence.yes.T, state.size)
        display = display.replace(tally=tally.reshape(display.tally.shape))
    if mode != "full":
        # An undocumented edge shows once either of its ends has been inspected.
        found = touching(display.undocumented, evidence.asked[Reading.DEPENDENCY], state.size)
        display = display.replace(undocumented=found)
    return Sight(
        display=display,
        evidence=evidence,
        tolerance_hint=state.scenario.public.tolerance_hint,
        plan=state.plan,
        changes=state.changes,
        failures=state.failures,
        tick=state.tick,
        budget_left=state.budget_left,
        last_action=state.last_action,
        receipt=state.receipt,
        terms=state.terms,
        truth=_truth(state) if mode == "full" else None,
    )


def spread_out(sight: Sight) -> Observation:
    """Of one episode, or of rows with any leading axes."""
    evidence, display, size = sight.evidence, sight.display, sight.tolerance_hint.shape[-1]
    shown = {name: getattr(sight, name) for name in _Shown.__dataclass_fields__}
    hints = shown["tolerance_hint"]
    if hints.dtype.itemsize == 1:  # As a table, they would be widened one at a time.
        shown["tolerance_hint"] = staged(widened, hints.ravel()).reshape(hints.shape)
    return Observation(
        graph=cells(_edge, size, display.documented, display.undocumented),
        ledger=Ledger(
            answers=_answers(evidence.asked, evidence.yes, size),
            tally=display.tally.reshape(*sight.tick.shape, len(Reading), size),
            fresh=cells(jnp.asarray, size, digits(evidence.fresh, size)),
            validation=widened(evidence.validation),
            validation_fresh=evidence.validation_fresh,
        ),
        **widened(shown),
    )


def _edge(documented: Array, found: Array) -> Array:
    return jnp.where(documented, np.int8(DOCUMENTED), found * np.int8(UNDOCUMENTED))


def _answers(asked: Array, yes: Array, size: int) -> Array:
    """[..., 7] sets -> int8[..., 7, N]."""

    def answer(asked: Array, yes: Array) -> Array:
        return jnp.where(yes, np.int8(1), asked * np.int8(-1))

    return cells(answer, size, digits(asked, size), digits(yes, size))


def _latest_only(state: State) -> Evidence:
    evidence = state.evidence
    taken = (state.receipt == Receipt.ACCEPTED) | (state.receipt == Receipt.REDUNDANT)
    verb, component = meaning(space_of(state), state.last_action)
    verb = jnp.where(taken, verb, NONE)
    columns = jnp.where(verb == Verb.INSPECT_SYSTEM, bits.first(state.size), bits.only(component))
    asked = cells_asked(verb, columns, bits.has(evidence.yes[Reading.PROBE], component))
    asked = state.as_set(asked)
    validated = verb == Verb.QUERY_VALIDATION
    return Evidence(
        asked=asked,
        yes=asked & evidence.yes,
        fresh=asked & evidence.fresh,
        validation=jnp.where(validated, evidence.validation, 0),
        validation_fresh=validated & evidence.validation_fresh,
    )


def _truth(state: State) -> Truth:
    hidden = state.scenario.hidden
    return Truth(
        fault_site=hidden.fault_site,
        fault_kind=hidden.fault_kind,
        cured=state.chains.cured,
        live=state.chains.live,
        tolerance=hidden.tolerance,
        degraded=lanes.unpack(lanes.union(state.faults().degraded), state.size),
        masked=lanes.unpack(lanes.union(state.chains.masked), state.size),
        damaged=lanes.unpack(state.damage, state.size),
        queue_due=state.queue.due,
        queue_type=state.queue.type,
    )
