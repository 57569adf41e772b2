"""Everything that decides what a run computes, and the preset of each tier."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax

from bdr_agents.ppo.settings import Algorithm, Architecture
from bdr_jax.core.config import TIERS, Config, nearest_tier, tier_name
from bdr_jax.core.env import Env, make
from bdr_jax.core.sources import check_share_a_batch
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import DEFAULT_SENSORS, OBSERVATION_MODE, REWARD_MODE
from bdr_jax.errors import InputError
from bdr_jax.limits import INT32_MAX, Flag, OneOf, Real, Whole, check_fields, check_names
from bdr_jax.scenarios.lookup import TierLike, batch_environments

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

    steps: int  # Its limit depends on the algorithm.
    # Where `steps` and `num_envs` came from, unless they were given.
    preset: Annotated[str, OneOf(("cpu", "accelerator"), "preset")] = "cpu"
    curriculum: Mapping[str, float] = dataclasses.field(default_factory=dict)
    seed: Annotated[int, Whole(0, INT32_MAX - _MOST_SEEDS)] = 0
    seeds: Annotated[int, Whole(1, _MOST_SEEDS)] = 1
    observation: Annotated[str, OBSERVATION_MODE] = "ledger"
    reward: Annotated[str, REWARD_MODE] = "guided"
    cure_bonus: Annotated[float, Real()] = 0.3
    tick_charges: Annotated[bool, Flag()] = False
    max_steps: Annotated[int | None, Whole()] = None

    def __post_init__(self) -> None:
        check_fields(self)
        most_updates = INT32_MAX // (self.algorithm.epochs * self.algorithm.minibatches)
        steps = Whole(1, most_updates * self.algorithm.steps_per_update).check("steps", self.steps)
        object.__setattr__(self, "steps", steps)
        object.__setattr__(self, "curriculum", _checked_shares(self.curriculum))
        if self.observation == "full" and self.architecture.network != "mlp":
            raise InputError("observation: only the mlp network reads the truth that full adds")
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
        sensors = {
            "active": DEFAULT_SENSORS + self.config.sensors.in_use.added
        }  # One network fits.
        for tier, share in self.curriculum.items():
            config = TIERS[tier].replace(sensors=sensors)
            stages.append(Stage(tier, config, start, start + int(share * self.updates)))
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
        return own | dataclasses.asdict(self.architecture) | dataclasses.asdict(self.algorithm)

    def command(self, seed: int) -> str:
        """One that trains this seed again, whatever becomes of the presets."""
        curriculum = ",".join(f"{tier}={share}" for tier, share in self.curriculum.items())
        settings = self.settings | {"seed": seed, "seeds": 1, "curriculum": curriculum or None}
        del settings["preset"]  # It changes nothing once every setting is given.
        changes = [f"--set {name}={str(value).lower()}" for name, value in settings.items()]
        tier = "SCENARIOS" if self.systems else self.tier if self.tier in TIERS else "CONFIG"
        return " ".join([f"bdr train --tier {tier} --out DIR", *changes])


def _checked_shares(curriculum: Any) -> dict[str, float]:
    if not isinstance(curriculum, Mapping):
        raise InputError(f"curriculum: expected tiers with their shares, got {curriculum!r}")
    tiers, shares = OneOf(tuple(TIERS), "tier"), Real(positive=True)
    return {
        tiers.check("curriculum", tier): shares.check(f"curriculum: the share of {tier}", share)
        for tier, share in curriculum.items()
    }


def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


_OWN_SETTINGS = _names(Plan)[_names(Plan).index("steps") :]
SETTINGS = (*_OWN_SETTINGS, *_names(Architecture), *_names(Algorithm))


def plan_for(tier: TierLike | tuple[ScenarioEnv, ...], settings: Mapping[str, Any]) -> Plan:
    """The preset of the tier, or of the tier nearest in size, with some settings changed."""
    check_names(settings, SETTINGS, noun="setting")
    if isinstance(tier, Env | Pool):
        raise InputError(
            f"tier: a run must be able to store what it trains on, and cannot store this "
            f"{type(tier).__name__}; give a tier, a Config, a config file or a scenario file"
        )
    envs = tier if isinstance(tier, tuple) else batch_environments(tier)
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
