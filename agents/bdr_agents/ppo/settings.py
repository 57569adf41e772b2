"""The shape of a network, and the settings of the algorithm. `docs/training.md` explains each."""

import math
from dataclasses import dataclass
from typing import Any

from bdr_jax.errors import InputError

NETWORKS = ("graph", "mlp")
OPTIMIZERS = ("muon", "adam")
_MOST_UNITS = 8192
_MOST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Architecture:
    network: str = "graph"
    recurrent: bool = False
    width: int = 64
    component_width: int = 32

    def __post_init__(self) -> None:
        check_choice("network", self.network, NETWORKS)
        check_flag("recurrent", self.recurrent)
        for name in ("width", "component_width"):
            check_whole(name, getattr(self, name), 1, _MOST_UNITS)


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    num_envs: int = 512
    rollout_length: int = 16
    minibatches: int = 4
    epochs: int = 1

    optimizer: str = "muon"
    learning_rate: float = 8e-3
    max_gradient_norm: float = 0.5

    discount: float = 0.99
    gae_lambda: float = 0.85
    clip: float = 0.2
    value_weight: float = 2.0
    entropy_weight: float = 0.03
    barrier_weight: float = 0.01
    belief_weight: float = 0.3
    critic_sees_truth: bool = True

    def __post_init__(self) -> None:
        for name in ("num_envs", "rollout_length", "minibatches", "epochs"):
            check_whole(name, getattr(self, name), 1, _MOST)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        for name in ("learning_rate", "max_gradient_norm", "clip"):
            check_real(name, getattr(self, name), positive=True)
        check_real("discount", self.discount, positive=True, most=1)
        check_real("gae_lambda", self.gae_lambda, most=1)
        for name in ("value_weight", "entropy_weight", "barrier_weight", "belief_weight"):
            check_real(name, getattr(self, name))
        check_flag("critic_sees_truth", self.critic_sees_truth)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_length


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name}: expected one of {', '.join(choices)}, got {value!r}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name}: expected true or false, got {value!r}")


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name}: expected a whole number from {least} to {most}, got {value!r}")


def check_real(name: str, value: Any, positive: bool = False, most: float = math.inf) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= most and value < math.inf and (value or not positive)):
        low = "above 0" if positive else "of 0 or more"
        high = f" and at most {most}" if most < math.inf else ""
        raise InputError(f"{name}: expected a number {low}{high}, got {value!r}")
