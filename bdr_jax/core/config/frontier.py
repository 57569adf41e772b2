"""The fields in which the frontier tiers differ from `hard`.

They have its error rates, with cheaper changes and shorter delays, so that neither noise nor
waiting is what makes them difficult.
"""

from typing import Any

_NARROW = {"cost": (2, 3), "delay": (3, 6)}
_BROAD = {"cost": (8, 10), "delay": (4, 7)}

_SHARED: dict[str, Any] = {
    "order": True,
    "traits": True,
    "stopgaps": True,
    "neglect": True,
    "topology_weights": (0, 1, 0, 0, 0, 3),
    "extra_edge_chance": 40,
    "second_fault_chance": 100,
    "further_fault_chance": 85,
    "surcharge": 0,
    "spill_penalty": 25,
    "surge_penalty": 140,
    "seed_penalty": 60,
    # Probing everything below a fault must cost more than a stopgap that shows what lies there.
    "sensors": {"system_price": 2, "component_price": 5, "probe_price": 10},
    "branches": {
        **dict.fromkeys(("rollback", "reconfigure", "scale_up", "reroute"), _NARROW),
        **dict.fromkeys(("redeploy", "failover"), _BROAD),
    },
    "strategies": {
        "direct": {"delay": 4, "recovery": 1},
        "staged": {"cost": (2, 3), "delay": 2},
        "canary": {"cost": (5, 6)},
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
        "budget": 300,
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
        "budget": 550,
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
        "budget": 625,
        "deadline": 500,
    },
}
