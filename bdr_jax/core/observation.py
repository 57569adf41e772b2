"""What the agent sees. `docs/rules.md` describes every field."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.ledger import cells, rows_asked
from bdr_jax.core.legality import space_of
from bdr_jax.core.scenario import Terms
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Changes, Failures, Ledger, Plan, State
from bdr_jax.core.tables import NONE, UNDOCUMENTED, Reading, Receipt, Verb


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


class Observation(struct.PyTreeNode):
    """One episode's observation; a batch adds leading axes to every array."""

    graph: Array  # int8[N, N]: [i, j] is 1 if j is documented to depend on i, 2 if found to
    tolerance_hint: Array  # int32[N]
    ledger: Ledger
    plan: Plan
    changes: Changes
    failures: Failures
    tick: Array  # int32[]
    budget_left: Array  # int32[]
    last_action: Array  # int32[]: -1 at the start and after an action out of range
    receipt: Array  # int32[], a `Receipt`
    terms: Terms
    truth: Truth | None


def observe(state: State, mode: str) -> Observation:
    ledger = _latest_only(state) if mode == "stream" else state.ledger
    inspected = ledger.answers[Reading.DEPENDENCY] != 0
    return Observation(
        graph=state.graph if mode == "full" else _graph(state, inspected),
        tolerance_hint=state.scenario.public.tolerance_hint,
        ledger=ledger,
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


def _graph(state: State, inspected: Array) -> Array:
    """An undocumented edge shows once either of its ends is in `inspected`, bool[N]."""
    row, column = np.divmod(np.arange(state.graph.size), inspected.size)

    def shown(graph: Array, inspected: Array) -> Array:
        return graph * ((graph != UNDOCUMENTED) | bits.has_any(inspected, row, column))

    return staged(shown, state.graph.ravel(), bits.pack(inspected)).reshape(state.graph.shape)


def _latest_only(state: State) -> Ledger:
    ledger, space = state.ledger, space_of(state)
    taken = (state.receipt == Receipt.ACCEPTED) | (state.receipt == Receipt.REDUNDANT)
    verb = jnp.where(taken, jnp.asarray(space.verbs)[state.last_action], NONE)
    component = jnp.asarray(space.arguments)[state.last_action]
    said_yes = ledger.answers[Reading.PROBE, component] > 0
    columns = jnp.where(verb == Verb.INSPECT_SYSTEM, ~bits.EMPTY, bits.only(component))
    asked = cells(rows_asked(verb, said_yes), columns, space.num_components).reshape(
        len(Reading), -1
    )
    answers = jnp.where(asked, ledger.answers, np.int8(0))
    validated = verb == Verb.QUERY_VALIDATION
    return Ledger(
        answers=answers,
        tally=answers,
        fresh=asked & ledger.fresh,
        validation=jnp.where(validated, ledger.validation, 0),
        validation_fresh=validated & ledger.validation_fresh,
    )


def _truth(state: State) -> Truth:
    hidden, size = state.scenario.hidden, state.reach.shape[0]
    return Truth(
        fault_site=hidden.fault_site,
        fault_kind=hidden.fault_kind,
        cured=state.chains.cured,
        live=state.chains.live,
        tolerance=hidden.tolerance,
        degraded=bits.unpack(bits.union(state.faults().degraded), size),
        masked=bits.unpack(bits.union(state.chains.masked), size),
        damaged=bits.unpack(state.damage, size),
        queue_due=state.queue.due,
        queue_type=state.queue.type,
    )
