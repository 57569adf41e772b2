"""What each mode of observation shows of a state."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.observation import Ledger, Observation, Shown, Sight, Truth
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.rules.faults import all_faults, current_faults
from bdr_jax.core.rules.legality import meaning
from bdr_jax.core.rules.sensors import cells_asked
from bdr_jax.core.state import Evidence, State
from bdr_jax.core.tables import DOCUMENTED, NONE, UNDOCUMENTED, Reading, Receipt, Verb


def see(state: State, mode: str) -> Sight:
    evidence = _latest_only(state) if mode == "stream" else state.evidence
    found = state.scenario.hidden.undocumented
    if mode != "full":
        # An undocumented edge shows once either of its ends has been inspected.
        found = graphs.touching(evidence.asked[Reading.DEPENDENCY], found)
    return Sight(
        documented=state.scenario.public.dependants,
        found=found,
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


def table(value: Callable[..., Array], size: int, *sets: bits.Set) -> Array:
    """Sets [..., K] -> [..., K, size]: in each cell, `value` of whether each set holds it."""
    return value(*(bits.unpack(each, size) for each in sets))


def spread_out(sight: Sight, table: Callable[..., Array] = table) -> Observation:
    """With the sets as tables, under any leading axes."""
    evidence, size = sight.evidence, sight.tolerance_hint.shape[-1]
    answers = table(_answer, size, evidence.asked, evidence.yes)
    if graphs.slots(sight.documented):
        graph = graphs.marked((sight.documented, DOCUMENTED), (sight.found, UNDOCUMENTED))
    else:
        graph = table(_edge, size, sight.documented, sight.found)
    return Observation(
        graph=graph,
        ledger=Ledger(
            answers=answers,
            tally=answers if evidence.tally is None else evidence.tally,
            fresh=table(jnp.asarray, size, evidence.fresh),
            validation=evidence.validation,
            validation_fresh=evidence.validation_fresh,
        ),
        **{name: getattr(sight, name) for name in Shown.__dataclass_fields__},
    )


def _edge(documented: Array, found: Array) -> Array:
    return jnp.where(documented, np.int8(DOCUMENTED), found * np.int8(UNDOCUMENTED))


def _answer(asked: Array, yes: Array) -> Array:
    return jnp.where(asked, jnp.where(yes, np.int8(1), np.int8(-1)), np.int8(0))


def _latest_only(state: State) -> Evidence:
    """The cells that the last action answered. They are their own tally."""
    evidence = state.evidence
    taken = (state.receipt == Receipt.ACCEPTED) | (state.receipt == Receipt.REDUNDANT)
    verb, component = meaning(state.sizes.space, state.last_action)
    verb = jnp.where(taken, verb, NONE)
    probe_fails = bits.has(evidence.yes[Reading.PROBE], component)
    asked = cells_asked(state.terms, state.size, verb, component, probe_fails)
    validated = verb == Verb.QUERY_VALIDATION
    return evidence.replace(
        asked=asked,
        yes=asked & evidence.yes,
        fresh=asked & evidence.fresh,
        tally=None,
        validation=jnp.where(validated, evidence.validation, 0),
        validation_fresh=validated & evidence.validation_fresh,
    )


def _truth(state: State) -> Truth:
    hidden = state.scenario.hidden
    fault_site, fault_kind = all_faults(state)
    return Truth(
        fault_site=fault_site,
        fault_kind=fault_kind,
        cured=state.chains.cured,
        live=state.chains.live,
        tolerance=hidden.tolerance,
        degraded=bits.unpack(bits.union(current_faults(state).degraded), state.size),
        masked=bits.unpack(bits.union(state.chains.masked), state.size),
        damaged=bits.unpack(state.damage, state.size),
        queue_due=state.queue.due,
        queue_type=state.queue.type,
        lies=hidden.lies,
        risky=hidden.risky,
    )
