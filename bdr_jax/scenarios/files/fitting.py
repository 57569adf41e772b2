"""Fits an entry's budget and deadline to its system."""

import math
from typing import Any

from bdr_jax.core.config import Config
from bdr_jax.scenarios.files.reading import listings_of

# One board narrows the search at any size, so the evidence needed grows only with the logarithm.
_GROWTH_PER_DOUBLING = 0.06


def fitted(entry: dict[str, Any]) -> dict[str, Any]:
    """The entry, which lists components, with its budget, deadline and baselines in `config`.

    Neither figure falls below the tier's, which covers the Oracle's worst case on any graph.
    """
    (listing,) = listings_of([entry]).values()
    tier = Config.for_tier(listing.entry.tier)
    doublings = max(math.log2(len(entry["components"]) / tier.num_components), 0)
    scale = 1 + _GROWTH_PER_DOUBLING * doublings
    allowance = {"budget": round(scale * tier.budget), "deadline": round(scale * tier.deadline)}
    # A config with a mechanism finds its baselines by its own fields.
    baselines = {} if tier.mechanisms.names else {"like_tier": listing.entry.tier}
    return entry | {"config": allowance | baselines}
