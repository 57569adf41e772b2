"""What the `tracker` network reads of each component, and which components it reads."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo.tracking.changes import Verdicts
from bdr_agents.ppo.tracking.notes import ANSWER, KIND_ROWS, Notes, sites_of
from bdr_agents.ppo.tracking.shortlist import shortlist
from bdr_agents.ppo.tracking.suspicion import Suspicion, how_many, is_among
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import NONE, Reading

RECENT = 30  # Ticks for which the relatives of a change are marked, where its next fault may wake.

_ONE = ANSWER  # Features are stored as whole numbers, in bytes.
_BYTES = 4


class Components(NamedTuple):
    listed: Array  # int32[K]
    packed: Array  # int32[., K]: their features, which `unpacked` reads
    totals: list[Array]  # float32[] each: over the whole system


def unpacked(packed: Array) -> Array:
    """int32[F, ...] -> float32[4F, ...]."""
    shifts = np.arange(24, -1, -8, dtype=np.int32).reshape(1, -1, *[1] * (packed.ndim - 1))
    values = (packed[:, None] << shifts >> 24).astype(np.float32) * (1 / _ONE)
    return values.reshape(-1, *packed.shape[1:])


def packed(features: list[Array]) -> Array:
    """Of [N] each, from -128 to 127. A CPU moves words several times faster than bytes."""
    each = [
        (values.astype(np.int32) & 255) << 8 * (i % _BYTES) for i, values in enumerate(features)
    ]
    return jnp.stack([sum(each[i : i + _BYTES]) for i in range(0, len(each), _BYTES)])


def components_of(
    notes: Notes, observation: Observation, verdicts: Verdicts, dependants: Set, below: Set
) -> Components:
    ledger, evidence, size = observation.ledger, notes.evidence, len(observation.tolerance_hint)

    def last_change_is(verdict: Array) -> Array:
        return bits.unpack(sites_of(observation, verdict & ~notes.replaced), size)

    stood, pending = last_change_is(verdicts.stood), last_change_is(verdicts.pending)
    lifting = last_change_is(verdicts.lifting)
    failed, lapsed = last_change_is(verdicts.failed), last_change_is(verdicts.lapsed)
    reopened = failed | lapsed
    is_recent = observation.tick - observation.changes.tick < RECENT
    mended = last_change_is((verdicts.pending | verdicts.stood) & is_recent)
    was_changed = last_change_is(observation.changes.tick != NONE)
    suspected = np.arange(size) == observation.plan.suspect
    found, unprobed = evidence[Reading.PROBE] > 0, ledger.answers[Reading.PROBE] == 0

    suspicion = Suspicion.of(evidence, below, ~stood & ~lifting)
    warm, cold, peak = suspicion.level > 0, suspicion.level < 0, suspicion.peak
    below_suspect, next_to_peak = is_among(below, suspected), is_among(dependants, peak)
    promise = suspicion.promise + evidence[Reading.PROBE]
    below_mended, above_mended = is_among(below, mended), how_many(below, mended) > 0
    promise += ANSWER // 2 * (below_mended | above_mended)
    promise += ANSWER * (next_to_peak + 5 * reopened - 3 * (stood | lifting))
    listed = shortlist(promise, suspected, below_suspect & unprobed, observation.present)

    added_rows = range(len(Reading), len(evidence))
    site_rows = (Reading.ALARM, Reading.METRICS, Reading.COMPONENT, Reading.PROBE, *added_rows)
    amounts = [
        *(evidence[row] for row in site_rows),
        *(jnp.abs(evidence[row]) >> 1 for row in KIND_ROWS),
        promise >> 2,
        jnp.clip(suspicion.support >> 1, -2 * _ONE, 2 * _ONE),
        jnp.clip(suspicion.support >> 3, -_ONE, 3 * _ONE),
    ]
    counts = [
        bits.count(below),
        how_many(below, cold),
        how_many(below, unprobed),
        how_many(dependants, warm),
        how_many(dependants, cold),
        how_many(below, peak),
        how_many(below, found | was_changed),
    ]
    flags = [
        *(ledger.fresh[row] for row in (*range(Reading.METRICS, Reading.PROBE_KIND), *added_rows)),
        *(ledger.answers[row] != 0 for row in range(Reading.METRICS, Reading.DEPENDENCY)),
        ledger.answers[Reading.ALARM] > 0,
        peak,
        suspicion.second,
        suspicion.outdone,
        next_to_peak,
        is_among(dependants, warm),
        is_among(dependants, suspicion.level > ANSWER),
        is_among(dependants, evidence[Reading.METRICS] < 0),
        is_among(dependants, evidence[Reading.METRICS] > 0),
        how_many(dependants, suspicion.second | peak) > 0,
        is_among(below, found | reopened),
        is_among(below, lifting),
        below_mended,
        above_mended,
        below_suspect,
        suspected,
        pending,
        stood,
        failed,
        lapsed,
        lifting,
        is_among(below, was_changed),
    ]
    features = [*amounts, *map(_tapered, counts), *(each * _ONE for each in flags)]

    strong = (peak & (suspicion.score > answers * ANSWER) for answers in (0, 2, 5))
    totals = [
        bits.count(bits.pack(warm)) * 3 / bits.count(observation.terms.present(size)),
        *(_tapered(bits.count(bits.pack(each))) / _ONE for each in (*strong, found, reopened)),
    ]
    return Components(listed, packed(features)[:, listed], totals)


def _tapered(count: Array) -> Array:
    """From 0 to about 3 times `_ONE`, and steepest near 0."""
    return 5 * jnp.minimum(count, 2) + 2 * jnp.minimum(count, 6) + jnp.minimum(count, 24)
