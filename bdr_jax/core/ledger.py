"""How the ledger keeps the answers."""

import jax.numpy as jnp
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.legality import Move, is_query
from bdr_jax.core.sensors import Answer
from bdr_jax.core.state import Evidence
from bdr_jax.core.tables import Reading, Verb


def repeats_query(evidence: Evidence, move: Move) -> Array:
    fresh = bits.has(lanes.pick(evidence.fresh, move.verb), move.argument)
    validates = move.verb == Verb.QUERY_VALIDATION
    return is_query(move) & jnp.where(validates, evidence.validation_fresh, fresh)


def cells_asked(verb: Array, components: Array, said_yes: Array) -> Array:
    """[7] sets: what an action about `components` answers, by `Reading`."""
    reading = lanes.places(len(Reading), verb)
    tells_kind = (verb == Verb.PROBE_STATE) & said_yes
    answered = jnp.where(reading == Reading.PROBE_KIND, tells_kind, reading == verb)
    return bits.when(answered, components)


def recorded(evidence: Evidence, answer: Answer, event: Array) -> Evidence:
    """The ledger after a tick. An event redraws the noise; edges have none, so they stay fresh."""
    reading = lanes.places(len(Reading), answer.verb)
    is_noisy = reading != Reading.DEPENDENCY
    asked = cells_asked(answer.verb, answer.asked, answer.yes != 0)
    yes = bits.when((reading != Reading.PROBE_KIND) | answer.kind_bit, asked & answer.yes)
    validates = answer.verb == Verb.QUERY_VALIDATION
    validation = jnp.where(answer.verb == Verb.EXECUTE, 0, evidence.validation)
    return Evidence(
        asked=evidence.asked | asked,
        yes=evidence.yes & ~asked | yes,
        fresh=bits.when(~(is_noisy & event), evidence.fresh | asked),
        validation=jnp.where(validates, jnp.where(answer.problem, 1, -1), validation),
        validation_fresh=(evidence.validation_fresh | validates) & ~event,
    )
