"""The privileged part of a data set: the live faults, and the step behind each landing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Status


class Truths(NamedTuple):
    """Of each of O observations. `core.fields.Sizes` has the other axes."""

    tick: Array  # int32[O]
    status: Array  # int32[O]
    cured: Array  # int32[O, C]
    fault_site: Array  # int32[O, C]: -1 unless the chain's fault is live
    fault_kind: Array  # int32[O, C]: likewise
    due: Array  # int32[O, Q]: this and the rest are the queue's
    type: Array  # int32[O, Q]
    site: Array  # int32[O, Q]
    cause: Array  # int32[O, Q]


@jax.jit
@jax.vmap
def truths_of(state: State) -> Truths:
    faults, queue = current_faults(state), state.queue
    site, kind = (jnp.where(state.chains.live, x, NONE) for x in (faults.site, faults.kind))
    pending = (queue.due, queue.type, queue.site, queue.cause)
    return Truths(state.tick, state.status, state.chains.cured, site, kind, *pending)


def cause_arrays(truths: Truths, first_episode: int) -> dict[str, np.ndarray]:
    """From the rows of whole episodes, one after another."""
    # An episode's first row has the tick 0, at which nothing is ever due.
    lands = np.asarray(truths.due[:-1] == truths.tick[1:, None])
    # A cure drops its chain's relapse, and only the deadline ends an episode after the landings.
    lands[:, : truths.cured.shape[1]] &= truths.cured[1:] == truths.cured[:-1]
    lands &= np.isin(truths.status[1:, None], (Status.RUNNING, Status.TIMEOUT))
    rows, slots = np.nonzero(lands)
    episode = first_episode + np.cumsum(truths.tick == 0, dtype=np.int64) - 1
    arrays = {
        "fault_site": truths.fault_site,
        "fault_kind": truths.fault_kind,
        "consequences/episode": episode[rows],
        "consequences/tick": truths.due[rows, slots],
        "consequences/cause": truths.cause[rows, slots],
        "consequences/type": truths.type[rows, slots],
        "consequences/site": truths.site[rows, slots],
    }
    return {f"privileged/{name}": np.asarray(array) for name, array in arrays.items()}
