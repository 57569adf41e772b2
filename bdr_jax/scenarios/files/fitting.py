"""Fits an entry's budget and deadline to its system."""

from typing import Any

from bdr_jax.core.config import Config
from bdr_jax.scenarios.files.reading import listings_of


def fitted(entry: dict[str, Any]) -> dict[str, Any]:
    """The entry, which lists components, with a budget and a deadline in its `config`."""
    (listing,) = listings_of([entry]).values()
    tier = Config.for_tier(listing.entry.tier)
    return entry | {"config": {"budget": tier.budget, "deadline": tier.deadline}}
