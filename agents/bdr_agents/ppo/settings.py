"""The shape of a network, and PPO's hyperparameters. `docs/training.md` explains each."""

import dataclasses
import functools
import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from bdr_jax.core.tables import DISCOUNT
from bdr_jax.errors import InputError
from bdr_jax.limits import Flag, OneOf, Real, Whole, check_fields

NETWORKS = ("graph", "mlp", "tracker")
# The ways in which training can read the hidden half, each with the setting that turns it on.
AIDS = {
    "guided_reward": "reward",
    "cure_bonus": "cure_bonus",
    "asymmetric_critic": "critic_sees_truth",
    "belief_loss": "belief_weight",
    "full_observation": "observation",
    "warm_start": "warm_start",
}

_Width = Annotated[int, Whole(1, 8192)]
_Count = Annotated[int, Whole()]
_Positive = Annotated[float, Real(positive=True)]
_Weight = Annotated[float, Real()]


@dataclass(frozen=True, eq=False)
class OwnNetwork:
    """Holds a user's flax module or its maker, which need not be hashable."""

    name: str  # As `module:name`.
    given: Any

    @staticmethod
    def of(given: Any) -> "OwnNetwork":
        if isinstance(given, OwnNetwork):
            return given
        maker = given.func if isinstance(given, functools.partial) else given
        named: Any = maker if inspect.isclass(maker) or inspect.isroutine(maker) else type(maker)
        return OwnNetwork(f"{named.__module__}:{named.__name__}", given)

    @staticmethod
    def standing_for(name: str, given: Any) -> "OwnNetwork":
        """The network that a file names. Importing it on the file's word would run unknown code."""
        offered = [
            OwnNetwork.of(one)
            for one in (given if isinstance(given, list) else [given])
            if one is not None
        ]
        # Its module may have moved since.
        namesakes = [
            own for own in offered if own.name.rpartition(":")[2] == name.rpartition(":")[2]
        ]
        fitting = [own for own in namesakes if own.name == name] or namesakes
        if len(fitting) != 1:
            raise InputError(
                f"it uses the network {name}, and a file alone never makes us import code. "
                f"Add --network {shlex.quote(name)}, or from Python pass it as network="
            )
        return fitting[0]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    network: str = "graph"  # Or tracker, mlp or `module:name`.
    recurrent: Annotated[bool, Flag()] = False
    width: _Width = 64
    component_width: _Width = 32
    own: OwnNetwork | None = None  # What a `module:name` stands for. No file holds it.

    def __post_init__(self) -> None:
        if not (isinstance(self.network, str) and ":" in self.network):
            OneOf((*NETWORKS, "module:name"), "network").check("network", self.network)
        check_fields(self)

    @property
    def fits_any_size(self) -> bool:
        return self.network in ("graph", "tracker")

    @property
    def takes_notes(self) -> bool:
        return self.network == "tracker"

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "own"}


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
    hindsight_weight: _Weight = 0.0

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def tuning(self) -> dict[str, Any]:
        """The hyperparameters that set no shape, and so may be traced."""
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if isinstance(f.default, float)}


def aids_of(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """All but a warm start's, which its path does not tell."""
    used = {
        "guided_reward": settings["reward"] == "guided",
        "cure_bonus": settings["cure_bonus"] != 0,
        "asymmetric_critic": settings["critic_sees_truth"],
        "belief_loss": settings["belief_weight"] != 0,
        "full_observation": settings["observation"] == "full",
    }
    return tuple(aid for aid, is_used in used.items() if is_used)


def labels_of(aids: Sequence[str] | None) -> dict[str, Any]:
    """How runs, policies and results say which kind of training is behind a score."""
    if aids is None:
        return {"training": None, "aids": None}
    return {"training": "privileged" if aids else "unaided", "aids": list(aids)}
