"""Everything that decides what a run computes, and the preset of each tier."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from bdr_agents.ppo.settings import (
    Algorithm,
    Architecture,
    check_choice,
    check_flag,
    check_real,
    check_whole,
)
from bdr_jax.core.config import TIERS, Config, nearest_tier, tier_name
from bdr_jax.core.env import Env, make
from bdr_jax.core.sources import check_share_a_batch
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import OBSERVATION_MODES, REWARD_MODES
from bdr_jax.errors import InputError
from bdr_jax.scenarios.lookup import TierLike, batch_environments

_MOST = 2**31 - 1
_MOST_SEEDS = 4096

PRESETS: dict[str, dict[str, Any]] = {
    "easy": {"steps": 9_000_000},
    "medium": {"steps": 20_000_000, "curriculum": {"easy": 0.4}},
    "hard": {"steps": 32_000_000, "curriculum": {"easy": 0.25}},
    "very_hard": {"steps": 24_000_000, "curriculum": {"easy": 0.35, "hard": 0.15}},
}
_MLP_PRESET = {"curriculum": {}, "width": 256, "learning_rate": 3e-3}
# A GRU learns to remember only what a rollout spans.
_RECURRENT_PRESET = {"num_envs": 128, "rollout_length": 64}
# Untimed: no GPU or TPU has run the accelerator's preset. It has this many times the environments
# and the steps. The gradient steps are thus as many as on a CPU, and the same learning rate suits.
_ACCELERATOR_SCALE = 8


class Stage(NamedTuple):
    tier: str
    config: Config
    start: int  # The run's updates from `start` to `stop` are played here.
    stop: int
    systems: tuple[ScenarioEnv, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`docs/training.md` explains each field."""

    tier: str  # A label: the config is what counts.
    config: Config
    systems: tuple[ScenarioEnv, ...] = ()  # If there are any, they stand in for the generator.
    architecture: Architecture
    algorithm: Algorithm

    steps: int
    preset: str = "cpu"  # Where `steps` and `num_envs` came from, unless they were given.
    curriculum: Mapping[str, float] = dataclasses.field(default_factory=dict)
    seed: int = 0
    seeds: int = 1
    observation: str = "ledger"
    reward: str = "guided"
    cure_bonus: float = 0.3
    tick_charges: bool = False
    max_steps: int | None = None

    def __post_init__(self) -> None:
        algorithm = self.algorithm
        most_updates = _MOST // (algorithm.epochs * algorithm.minibatches)
        check_whole("steps", self.steps, 1, most_updates * algorithm.steps_per_update)
        check_choice("preset", self.preset, ("cpu", "accelerator"))
        check_whole("seeds", self.seeds, 1, _MOST_SEEDS)
        check_whole("seed", self.seed, 0, _MOST - _MOST_SEEDS)
        check_choice("observation", self.observation, OBSERVATION_MODES)
        check_choice("reward", self.reward, REWARD_MODES)
        check_real("cure_bonus", self.cure_bonus)
        check_flag("tick_charges", self.tick_charges)
        if self.max_steps is not None:
            check_whole("max_steps", self.max_steps, 1, _MOST)
        self._check_curriculum()
        if self.observation == "full" and self.architecture.network != "mlp":
            raise InputError("observation: only the mlp network reads the truth that full adds")

    def _check_curriculum(self) -> None:
        if not isinstance(self.curriculum, Mapping):
            raise InputError(
                f"curriculum: expected tiers with their shares, got {self.curriculum!r}"
            )
        for tier, share in self.curriculum.items():
            check_choice("curriculum", tier, tuple(TIERS))
            check_real(f"curriculum: the share of {tier}", share, positive=True)
        if sum(self.curriculum.values()) >= 1:
            raise InputError(f"curriculum: its shares leave no steps for {self.tier}")
        if self.curriculum and self.architecture.network == "mlp":
            raise InputError("curriculum: an mlp fits one tier only; use the graph network")

    @property
    def updates(self) -> int:
        return -(-self.steps // self.algorithm.steps_per_update)

    @property
    def seed_numbers(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @property
    def stages(self) -> list[Stage]:
        stages, start = [], 0
        for tier, share in self.curriculum.items():
            stages.append(Stage(tier, TIERS[tier], start, start + int(share * self.updates)))
            start = stages[-1].stop
        stages.append(Stage(self.tier, self.config, start, self.updates, self.systems))
        return [stage for stage in stages if stage.stop > stage.start]

    def training_env(self, config: Config) -> Env:
        return make(
            config if self.tick_charges else config.replace(tick_weight=0.0),
            observation=self.observation,
            reward=self.reward,
            discount=self.algorithm.discount,
            max_steps=self.max_steps,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """Plain data that `plan_for` reads back."""
        own = {name: getattr(self, name) for name in _OWN_SETTINGS}
        parts = dataclasses.asdict(self.architecture) | dataclasses.asdict(self.algorithm)
        return own | {"curriculum": dict(self.curriculum)} | parts

    def command(self, seed: int) -> str:
        """One that trains this seed again, whatever becomes of the presets."""
        curriculum = ",".join(f"{tier}={share}" for tier, share in self.curriculum.items())
        settings = self.settings | {"seed": seed, "seeds": 1, "curriculum": curriculum or None}
        del settings["preset"]  # It changes nothing once every setting is given.
        changes = [f"--set {name}={str(value).lower()}" for name, value in settings.items()]
        tier = "SCENARIOS" if self.systems else self.tier if self.tier in TIERS else "CONFIG"
        return " ".join([f"bdr train --tier {tier} --out DIR", *changes])


def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


_OWN_SETTINGS = _names(Plan)[_names(Plan).index("steps") :]
SETTINGS = (*_OWN_SETTINGS, *_names(Architecture), *_names(Algorithm))


def check_setting_names(settings: Mapping[str, Any]) -> None:
    for name in settings:
        if name not in SETTINGS:
            close = difflib.get_close_matches(name, SETTINGS, 1)
            advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(SETTINGS)}"
            raise InputError(f"{name}: no such setting; {advice}")


def plan_for(tier: TierLike | tuple[ScenarioEnv, ...], settings: Mapping[str, Any]) -> Plan:
    """The preset of the tier, or of the tier nearest in size, with some settings changed."""
    check_setting_names(settings)
    envs = tier if isinstance(tier, tuple) else batch_environments(_named(tier))
    config, systems = envs[0].config, tuple(env for env in envs if isinstance(env, ScenarioEnv))
    check_share_a_batch(systems)
    chosen = {
        **PRESETS[nearest_tier(config)],
        **(_MLP_PRESET if settings.get("network") == "mlp" else {}),
        **(_RECURRENT_PRESET if settings.get("recurrent") else {}),
        **settings,
    }

    def among(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: chosen[name] for name in names if name in chosen}

    plan = Plan(
        tier=_label(config, systems),
        config=config,
        systems=systems,
        architecture=Architecture(**among(_names(Architecture))),
        algorithm=Algorithm(**among(_names(Algorithm))),
        **among(_OWN_SETTINGS),
    )
    # A stored run gives both, so it resumes as it was started, whatever the device.
    left_open = {"steps", "num_envs"} - set(settings)
    present = "accelerator" if left_open and jax.default_backend() != "cpu" else "cpu"
    return _scaled(plan, left_open) if settings.get("preset", present) == "accelerator" else plan


def _named(tier: Any) -> TierLike:
    if isinstance(tier, Env | Pool):
        raise InputError(
            f"tier: a run must be able to store what it trains on, and cannot store this "
            f"{type(tier).__name__}; give a tier, a Config, a config file or a scenario file"
        )
    return tier


def _label(config: Config, systems: tuple[ScenarioEnv, ...]) -> str:
    if not systems:
        return tier_name(config)
    return systems[0].scenario_id if len(systems) == 1 else f"{len(systems)} scenarios"


def _scaled(plan: Plan, left_open: set[str]) -> Plan:
    """For an accelerator. What is left open grows only so far that no updates are lost."""
    steps, num_envs = plan.steps, plan.algorithm.num_envs
    usual_steps = PRESETS[nearest_tier(plan.config)]["steps"]
    usual_envs = (
        _RECURRENT_PRESET["num_envs"] if plan.architecture.recurrent else Algorithm.num_envs
    )
    if "num_envs" in left_open:
        room = _ACCELERATOR_SCALE if "steps" in left_open else max(steps // usual_steps, 1)
        num_envs *= min(_ACCELERATOR_SCALE, 1 << room.bit_length() - 1)  # Devices must divide it.
    if "steps" in left_open:
        steps = max(steps, steps * num_envs // usual_envs)
    algorithm = dataclasses.replace(plan.algorithm, num_envs=num_envs)
    return dataclasses.replace(plan, preset="accelerator", steps=steps, algorithm=algorithm)
