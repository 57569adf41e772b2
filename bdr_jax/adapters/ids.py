"""The ids that both adapters register, each with the options that it sets."""

from typing import Any

from bdr_jax.core.config import FRONTIER_TIERS

OPTIONS_BY_ID: dict[str, dict[str, Any]] = {
    "BDR-v1": {},
    **{f"BDR-{tier}-v1": {"tier": tier} for tier in FRONTIER_TIERS},
}
