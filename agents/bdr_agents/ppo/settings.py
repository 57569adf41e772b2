"""The shape of a network, and PPO's hyperparameters. `docs/training.md` explains each."""

from dataclasses import dataclass
from typing import Annotated

from bdr_jax.core.tables import DISCOUNT
from bdr_jax.limits import Flag, OneOf, Real, Whole, check_fields

_Width = Annotated[int, Whole(1, 8192)]
_Count = Annotated[int, Whole()]
_Positive = Annotated[float, Real(positive=True)]
_Weight = Annotated[float, Real()]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    network: Annotated[str, OneOf(("graph", "mlp"), "network")] = "graph"
    recurrent: Annotated[bool, Flag()] = False
    width: _Width = 64
    component_width: _Width = 32

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    num_envs: _Count = 512
    rollout_length: _Count = 16
    minibatches: _Count = 4
    epochs: _Count = 1

    optimizer: Annotated[str, OneOf(("muon", "adam"), "optimizer")] = "muon"
    learning_rate: _Positive = 8e-3
    max_gradient_norm: _Positive = 0.5

    discount: Annotated[float, DISCOUNT] = 0.99
    gae_lambda: Annotated[float, Real(most=1)] = 0.85
    clip: _Positive = 0.2
    value_weight: _Weight = 2.0
    entropy_weight: _Weight = 0.03
    barrier_weight: _Weight = 0.01
    belief_weight: _Weight = 0.3
    critic_sees_truth: Annotated[bool, Flag()] = True

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_length
