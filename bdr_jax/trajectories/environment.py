"""What an episode keeps of its environment."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from bdr_jax.core.config import LIMITS
from bdr_jax.core.tables import MAX_COMPONENTS, OBSERVATION_MODES, REWARD_MODES
from bdr_jax.trajectories import checks

if TYPE_CHECKING:
    from bdr_jax.core.env import Env

MAX_CHANGES = 12

_check = checks.object_of(
    {
        "observation_mode": checks.one_of(OBSERVATION_MODES),
        "reward_mode": checks.one_of(REWARD_MODES),
        "discount": checks.number(0, 1),
        "max_steps": checks.or_null(checks.whole(1, checks.INT32[1])),
        "max_changes": checks.whole(1, MAX_CHANGES),
        "cost_weight": checks.number(0, 1),
        "tick_weight": checks.number(0, 1),
        "invalid_weight": checks.number(0, 1),
        "component_names": checks.list_of(checks.text, 1, MAX_COMPONENTS),
        "branch_names": checks.list_of(checks.text, 1, LIMITS["branches"].count.most),
        "strategy_names": checks.list_of(checks.text, 1, LIMITS["strategies"].count.most),
        "config": checks.free_object,
    }
)


@dataclass(frozen=True)
class StoredEnv:
    """`config` is the prior, as plain data. No replay reads it: the scenario's own terms rule."""

    observation_mode: str
    reward_mode: str
    discount: float
    max_steps: int | None
    max_changes: int
    cost_weight: float
    tick_weight: float
    invalid_weight: float
    component_names: tuple[str, ...]
    branch_names: tuple[str, ...]
    strategy_names: tuple[str, ...]
    config: dict[str, Any]

    @staticmethod
    def of(env: Env) -> StoredEnv:
        config = env.config
        names = getattr(env, "component_names", None)
        fields = {
            "observation_mode": env.observation_mode,
            "reward_mode": env.reward_mode,
            "discount": float(env.discount),
            "max_steps": env.max_steps,
            "max_changes": config.max_changes,
            "cost_weight": config.cost_weight,
            "tick_weight": config.tick_weight,
            "invalid_weight": config.invalid_weight,
            "component_names": names or [str(c) for c in range(config.num_components)],
            "branch_names": [branch.name for branch in config.branches],
            "strategy_names": [strategy.name for strategy in config.strategies],
            "config": config.to_dict(),
        }
        return StoredEnv.from_dict(checks.plain(fields, "environment"))

    @staticmethod
    def from_dict(data: Any) -> StoredEnv:
        _check(data, "environment")
        names = {field: tuple(data[field]) for field in data if field.endswith("_names")}
        return StoredEnv(**data | names)

    def to_dict(self) -> dict[str, Any]:
        return checks.plain(vars(self), "environment")

    def for_reference(self) -> Env:
        """All that the reference reads of an `Env`.

        A real one would need a `Config`, whose fields and checks may change between releases.
        """
        return cast("Env", SimpleNamespace(**vars(self) | {"config": self}))
