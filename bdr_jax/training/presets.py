"""The default settings of each tier, kind of training and network, as tuned on a CPU."""

from collections.abc import Mapping
from typing import Any

from bdr_agents.ppo.settings import Algorithm
from bdr_jax.core.config import FRONTIER_TIERS

PRESETS: dict[str, dict[str, Any]] = {
    "easy": {"steps": 9_000_000},
    "medium": {"steps": 20_000_000, "curriculum": {"easy": 0.4}},
    "hard": {"steps": 32_000_000, "curriculum": {"easy": 0.25}},
    "very_hard": {"steps": 24_000_000, "curriculum": {"easy": 0.35, "hard": 0.15}},
    "frontier_small": {"steps": 30_000_000},
    "frontier_medium": {"steps": 40_000_000, "curriculum": {"frontier_small": 0.2}},
    "frontier": {"steps": 128_000_000, "curriculum": {"frontier_small": 0.2}},
}
UNAIDED_PRESETS: dict[str, dict[str, Any]] = {
    "easy": {"steps": 24_000_000},
    "medium": {"steps": 32_000_000, "curriculum": {"easy": 0.6}},
    "hard": {"steps": 40_000_000, "curriculum": {"easy": 0.5}},
    "very_hard": {"steps": 40_000_000, "curriculum": {"easy": 0.5, "hard": 0.2}},
    **{tier: PRESETS[tier] for tier in FRONTIER_TIERS},
}
_UNAIDED = {
    "reward": "evidence",
    "cure_bonus": 0,
    "critic_sees_truth": False,
    "belief_weight": 0,
    # A cure or a spill shows a dozen ticks after its change, so credit has further to travel.
    "num_envs": 256,
    "rollout_length": 32,
    "discount": 0.997,
    "gae_lambda": 0.97,
    "entropy_weight": 0.02,
    "hindsight_weight": 1.0,
    "ramp": 0.15,
    "ramp_noise": 0.0,
}
_FLAT = {"curriculum": {}, "learning_rate": 3e-3}
# A GRU learns to remember only what a rollout spans.
_RECURRENT = {"num_envs": 128, "rollout_length": 64}
# Its notes remember what its GRU would need long rollouts for.
_TRACKER = {"recurrent": True, "num_envs": 256, "rollout_length": 32}
_LONG_EPISODES = {
    "discount": 0.997,
    "gae_lambda": 0.9,
    "entropy_weight": 0.02,
    "learning_rate": 6e-3,
}


def preset_for(tier: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of the given settings, only those that choose among the presets count."""
    is_frontier = tier in FRONTIER_TIERS
    tracks = is_frontier and settings.get("observation", "ledger") == "ledger"
    network = settings.get("network", "tracker" if tracks else "graph")
    return {
        "network": network,
        "num_envs": Algorithm.num_envs,
        **(_LONG_EPISODES if is_frontier else {}),
        **(PRESETS[tier] if settings.get("privileged", True) else _UNAIDED | UNAIDED_PRESETS[tier]),
        **({} if network in ("graph", "tracker") else _FLAT),
        **({"width": 256} if network == "mlp" else {}),
        **(_RECURRENT if settings.get("recurrent") else {}),
        **(_TRACKER if network == "tracker" else {}),
        **({"curriculum": {}, "ramp_noise": 1.0} if settings.get("warm_start") else {}),
    }
