"""The fields in which the frontier tiers differ from `hard`.

They have its error rates, with cheaper changes and shorter delays, so that neither noise nor
waiting is what makes them difficult.
"""

from typing import Any

_NARROW = {"cost": (3, 5), "delay": (3, 6)}
_BROAD = {"cost": (7, 9), "delay": (4, 7)}

_SHARED: dict[str, Any] = {
    "order": True,
    "traits": True,
    "stopgaps": True,
    "neglect": True,
    "topology_weights": (0, 1, 0, 0, 0, 3),
    "second_fault_chance": 100,
    "further_fault_chance": 85,
    "surcharge": 0,
    "surge_penalty": 90,
    "seed_penalty": 30,
    # Probing everything below a fault must cost more than a stopgap that shows what lies there.
    "sensors": {"probe_price": 6},
    "branches": {
        **dict.fromkeys(("rollback", "reconfigure", "scale_up", "reroute"), _NARROW),
        **dict.fromkeys(("redeploy", "failover"), _BROAD),
    },
    "strategies": {
        "direct": {"delay": 4},
        "staged": {"cost": (2, 3), "delay": 2},
        "canary": {"cost": (6, 7)},
    },
    "tolerance_hint": (4, 11),
}

FRONTIER_FIELDS = {
    "frontier_small": _SHARED
    | {
        "num_components": 16,
        "concurrent_faults": 2,
        "max_faults": 4,
        "max_changes": 12,
        "order_depth": (1, 2),
        "fuse": (20, 40),
        "budget": 240,
        "deadline": 220,
    },
    "frontier_medium": _SHARED
    | {
        "num_components": 32,
        "concurrent_faults": 3,
        "max_faults": 9,
        "max_changes": 24,
        "order_depth": (2, 2),
        "fuse": (25, 45),
        "budget": 440,
        "deadline": 400,
    },
    "frontier": _SHARED
    | {
        "num_components": 64,
        "max_documented_edges": 128,
        "concurrent_faults": 4,
        "max_faults": 12,
        "max_changes": 30,
        "order_depth": (3, 3),
        "budget": 500,
        "deadline": 500,
    },
}
