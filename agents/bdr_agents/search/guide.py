"""The network that picks a playout's moves, and values one that is cut short.

From the position it sets a price on each feature of a move, so it fits any number of components,
branches and strategies. Every array here ends in the axis of L playouts.
"""

import functools
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.search.choices import QUERIES, Offer
from bdr_jax.core.columns import kept

Weights = list[tuple[Array, Array]]  # Of each layer: float32[outputs, inputs] and [outputs, 1].

QUERY_FEATURES, CHANGE_FEATURES = 4, 12
OUTPUTS = len(QUERIES) + QUERY_FEATURES + CHANGE_FEATURES + 2
FORBIDDEN = -1e9


@functools.cache
def shipped_guide(chains: int) -> Weights:
    """`tools/train_guide.py` makes both files."""
    file = resources.files("bdr_agents.search") / "guides" / f"{guide_name(chains)}.npz"
    with file.open("rb") as opened, np.load(opened, allow_pickle=False) as stored:
        arrays = [stored[f"arr_{number}"] for number in range(len(stored))]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def guide_name(chains: int) -> str:
    return "one_fault" if chains == 1 else "several_faults"


def judged(weights: Weights, offer: Offer) -> tuple[Array, Array]:
    """The logits of the moves, float32[Q + B * S + 1, L], and that of a win, float32[L]."""
    values = offer.context - 0.5
    for number, (matrix, bias) in enumerate(weights):
        values = kept(matmul(matrix, kept(values))) + bias
        values = jax.nn.relu(values) if number < len(weights) - 1 else kept(values)
    ends = np.cumsum([len(QUERIES), QUERY_FEATURES, CHANGE_FEATURES, 1])
    asking, of_queries, of_changes, waiting, value = jnp.split(values, ends)

    gains = offer.site_gain, offer.kind_gain
    features = (*gains, jnp.log(gains[0] + gains[1] + 0.01) / 2, 4 * offer.query_price)
    asking += sum(of_queries[n][None] * feature for n, feature in enumerate(features))
    changing = sum(of_changes[n][None, None] * f for n, f in enumerate(_change_features(offer)))
    logits = [
        jnp.where(offer.may_ask, asking, FORBIDDEN),
        jnp.where(offer.may_change, changing, FORBIDDEN).reshape(-1, len(offer.budget)),
        waiting,
    ]
    return jnp.concatenate(logits), value[0]


def _change_features(offer: Offer) -> list[Array]:
    """Each broadcasts to float32[B, S, L]."""
    cures, left = offer.cures[:, None], offer.budget[None, None] - offer.price
    after = offer.time[None, None] - offer.ticks - offer.delay
    return [
        *(jnp.ones_like(left), 2 * cures, jnp.log(cures + 0.02), 2 * offer.spills),
        *(2 * offer.price, 8 * offer.ticks, 4 * offer.delay),
        *(jnp.clip(2 * left, low, high) - high for low, high in ((0, 2), (2, 4))),
        *(jnp.clip(4 * after, low, high) - high for low, high in ((-1, 0.5), (1, 2.5), (2.5, 5))),
    ]
