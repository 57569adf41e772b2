"""The privileged part of a data set: the live faults, and the step behind each landing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Consequence, Mechanisms, Status


class Truths(NamedTuple):
    """Of each of O observations. `core.fields.Sizes` has the other axes."""

    tick: Array  # int32[O]
    status: Array  # int32[O]
    fault_site: Array  # int32[O, L]: -1 unless the chain's fault is live
    fault_kind: Array  # int32[O, L]: likewise
    fault_buried: Array  # bool[O, L]
    lies: Array | None  # uint32[O, 4]; None without traits
    risky: Array | None  # likewise
    due: Array  # int32[O, Q]: this and the rest are the queue's
    type: Array  # int32[O, Q]
    site: Array  # int32[O, Q]
    cause: Array  # int32[O, Q]


@jax.jit
@jax.vmap
def truths_of(state: State) -> Truths:
    faults, queue, hidden = current_faults(state), state.queue, state.scenario.hidden
    live = state.chains.live
    site, kind = (jnp.where(live, x, NONE) for x in (faults.site, faults.kind))
    return Truths(
        *(state.tick, state.status, site, kind, live & faults.buried, hidden.lies, hidden.risky),
        *(queue.due, queue.type, queue.site, queue.cause),
    )


def cause_arrays(
    truths: Truths, first_episode: int, mechanisms: Mechanisms
) -> dict[str, np.ndarray]:
    """From the rows of whole episodes, one after another."""
    is_live = np.asarray(truths.fault_site != NONE)
    chains = is_live.shape[1]
    # An episode's first row has the tick 0, at which nothing is ever due.
    lands = np.asarray(truths.due[:-1] == truths.tick[1:, None])
    # A landing in a chain's slot leaves its fault live. A cure or a lift just before it does not.
    lands[:, :chains] &= is_live[1:]
    # Only the deadline ends an episode after the landings.
    lands &= np.isin(truths.status[1:, None], (Status.RUNNING, Status.TIMEOUT))
    rows, slots = np.nonzero(lands)
    episode = first_episode + np.cumsum(truths.tick == 0, dtype=np.int64) - 1
    arrays: dict[str, Any] = {
        "fault_site": truths.fault_site,
        "fault_kind": truths.fault_kind,
        "consequences/episode": episode[rows],
        "consequences/tick": truths.due[rows, slots],
        "consequences/cause": truths.cause[rows, slots],
        "consequences/type": truths.type[rows, slots],
        "consequences/site": truths.site[rows, slots],
    }
    if mechanisms.order:
        arrays["fault_buried"] = truths.fault_buried
    if truths.lies is not None and truths.risky is not None:
        arrays |= {"lies": truths.lies[truths.tick == 0], "risky": truths.risky[truths.tick == 0]}
    if mechanisms.stopgaps:
        # A masked fault stays live until its relapse, and a lifted one sleeps.
        slept = ~is_live[rows, np.minimum(slots, chains - 1)]
        arrays["consequences/lifted"] = slept & (truths.type[rows, slots] == Consequence.RELAPSE)
    if mechanisms.neglect:
        arrays |= _seed_arrays(truths, rows, slots)
    return {f"privileged/{name}": np.asarray(array) for name, array in arrays.items()}


def _seed_arrays(truths: Truths, rows: np.ndarray, slots: np.ndarray) -> dict[str, np.ndarray]:
    """For the entries that land after these rows, in these slots; -1 for any that is no seed."""
    is_seed = truths.cause[rows, slots] == NONE
    neglected = np.where(is_seed, slots - truths.fault_site.shape[1] // 2, 0)
    # A seed's slot is empty until its fuse is lit, and always in an episode's first row.
    is_empty = np.asarray(truths.due == NONE)
    last_empty = np.maximum.accumulate(np.arange(len(is_empty))[:, None] * is_empty)
    arrays = {
        "consequences/lit": truths.tick[last_empty[rows, slots]] + 1,
        "consequences/neglected_site": truths.fault_site[rows, neglected],
    }
    return {name: np.where(is_seed, array, np.int32(NONE)) for name, array in arrays.items()}
