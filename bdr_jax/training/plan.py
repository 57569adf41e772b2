"""Everything that decides what a run computes."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np

from bdr_agents.ppo.settings import AIDS, Algorithm, Architecture, OwnNetwork, aids_of
from bdr_jax.core.config import TIERS, Config, nearest_tier, tier_name
from bdr_jax.core.env import Env, make
from bdr_jax.core.sources import fleet
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import DEFAULT_SENSORS, OBSERVATION_MODE, REWARD_MODE
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import INT32_MAX, Flag, Matching, OneOf, Real, Whole, check_fields, check_names
from bdr_jax.scenarios.lookup import TierLike, batch_environments
from bdr_jax.training.curricula import Ramp, Replay
from bdr_jax.training.presets import preset_for

_MOST_SEEDS = 4096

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
    easing: Ramp
    replay: Replay
    starts_privileged: bool = False  # The policy of its warm start may have had aids.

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
    privileged: Annotated[bool, Flag()] = True  # Whether any aid is allowed.
    warm_start: Annotated[str | None, Matching(r"(?s).+", "a path")] = None

    def __post_init__(self) -> None:
        check_fields(self)
        most_updates = INT32_MAX // (self.algorithm.epochs * self.algorithm.minibatches)
        steps = Whole(1, most_updates * self.algorithm.steps_per_update).check("steps", self.steps)
        object.__setattr__(self, "steps", steps)
        object.__setattr__(self, "curriculum", _checked_shares(self.curriculum))
        if self.observation != "ledger" and self.architecture.takes_notes:
            raise InputError("observation: the tracker network reads the ledger; choose another")
        if self.observation == "full" and self.architecture.network == "graph":
            raise InputError("observation: only the mlp network reads the truth that full adds")
        if sum(self.curriculum.values()) >= 1:
            raise InputError(f"curriculum: its shares leave no steps for {self.tier}")
        if self.curriculum and self.architecture.network == "mlp":
            raise InputError("curriculum: an mlp fits one tier only; use the graph network")
        if self.aids and not self.privileged:
            setting = AIDS[self.aids[0]]
            raise InputError(
                f"{setting}: {self.settings[setting]} would bring in the hidden half, which a run "
                "that is not privileged never reads; leave out one of the two settings"
            )
        self._check_ramp()

    def _check_ramp(self) -> None:
        if self.easing.is_on and not self.can_ramp:
            raise InputError(
                "ramp: it eases generated scenarios, so with your own systems or with levels, "
                "start with a curriculum"
            )
        if self.easing.is_on:
            with within("ramp: "):
                self.easing.start(self.stages[0].config)

    @property
    def can_ramp(self) -> bool:
        first = self.stages[0]
        return not (first.systems or (self.replay.levels and first.stop == self.updates))

    @property
    def aids(self) -> tuple[str, ...]:
        """The ways in which the run reads the hidden half."""
        return aids_of(self.settings) + ("warm_start",) * self.starts_privileged

    @property
    def tuning(self) -> dict[str, Any]:
        return self.algorithm.tuning | {"cure_bonus": self.cure_bonus}

    @property
    def numbers(self) -> dict[str, np.float32]:
        """Arguments of the compiled updates, so that other values compile nothing."""
        return {n: np.float32(v) for n, v in (self.tuning | {"updates": self.updates}).items()}

    def changed(self, **tuning: Any) -> "Plan":
        cure_bonus = tuning.pop("cure_bonus", self.cure_bonus)
        algorithm = dataclasses.replace(self.algorithm, **tuning)
        return dataclasses.replace(self, cure_bonus=cure_bonus, algorithm=algorithm)

    @property
    def updates(self) -> int:
        return -(-self.steps // self.algorithm.steps_per_update)

    @property
    def seed_numbers(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @property
    def stages(self) -> list[Stage]:
        stages, start = [], 0
        # With the same sensors in every stage, one network fits.
        sensors = {"active": DEFAULT_SENSORS + self.config.sensors.in_use.added}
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
        parts = (self.algorithm, self.easing, self.replay)
        return own | self.architecture.settings | {k: v for p in parts for k, v in vars(p).items()}

    def command(self, seed: int) -> str:
        """One that trains this seed again, whatever becomes of the presets."""
        curriculum = ",".join(f"{tier}={share}" for tier, share in self.curriculum.items())
        settings = self.settings | {"seed": seed, "seeds": 1, "curriculum": curriculum or None}
        del settings["preset"]  # It changes nothing once every setting is given.
        texts = {n: v if isinstance(v, str) else str(v).lower() for n, v in settings.items()}
        changes = [f"--set {shlex.quote(f'{name}={text}')}" for name, text in texts.items()]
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
    return tuple(field.name for field in dataclasses.fields(kind) if field.name != "own")


_OWN_SETTINGS = _names(Plan)[_names(Plan).index("steps") :]
SETTINGS = _OWN_SETTINGS + sum(map(_names, (Architecture, Algorithm, Ramp, Replay)), ())


def plan_for(tier: TierLike | tuple[ScenarioEnv, ...], settings: Mapping[str, Any]) -> Plan:
    """The preset of the tier, or of the tier nearest in size, with some settings changed.

    It imports nothing and reads no policy. `starts.new_plan` takes settings as users give them.
    """
    check_names(settings, SETTINGS, noun="setting")
    if isinstance(tier, Env | Pool):
        raise InputError(
            f"tier: a run must be able to store what it trains on, and cannot store this "
            f"{type(tier).__name__}; give a tier, a Config, a config file or a scenario file"
        )
    envs: Sequence[Env] = fleet.alike(tier) if isinstance(tier, tuple) else batch_environments(tier)
    config, systems = envs[0].config, tuple(env for env in envs if isinstance(env, ScenarioEnv))
    usual = preset_for(nearest_tier(config), settings)
    chosen, own = {**usual, **settings}, None
    if isinstance(chosen.get("network"), OwnNetwork):
        own, chosen["network"] = chosen["network"], chosen["network"].name

    def among(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: chosen[name] for name in names if name in chosen}

    plan = Plan(
        tier=_label(config, systems),
        config=config,
        systems=systems,
        architecture=Architecture(**among(_names(Architecture)), own=own),
        easing=Ramp(),
        replay=Replay(**among(_names(Replay))),
        algorithm=Algorithm(**among(_names(Algorithm))),
        **among(_OWN_SETTINGS),
    )
    if plan.can_ramp or settings.keys() & _names(Ramp):  # A preset's own ramp gives way.
        plan = dataclasses.replace(plan, easing=Ramp(**among(_names(Ramp))))
    # A stored run gives both, so it resumes as it was started, whatever the device.
    left_open = {"steps", "num_envs"} - set(settings)
    present = "accelerator" if left_open and jax.default_backend() != "cpu" else "cpu"
    is_scaled = settings.get("preset", present) == "accelerator"
    return _scaled(plan, left_open, usual["steps"], usual["num_envs"]) if is_scaled else plan


def _label(config: Config, systems: tuple[ScenarioEnv, ...]) -> str:
    if not systems:
        return tier_name(config)
    return systems[0].scenario_id if len(systems) == 1 else f"{len(systems)} scenarios"


def _scaled(plan: Plan, left_open: set[str], usual_steps: int, usual_envs: int) -> Plan:
    """For an accelerator. What is left open grows only so far that no updates are lost."""
    steps, num_envs = plan.steps, plan.algorithm.num_envs
    if "num_envs" in left_open:
        room = _ACCELERATOR_SCALE if "steps" in left_open else max(steps // usual_steps, 1)
        num_envs *= min(_ACCELERATOR_SCALE, 1 << room.bit_length() - 1)  # Devices must divide it.
    if "steps" in left_open:
        steps = max(steps, steps * num_envs // usual_envs)
    algorithm = dataclasses.replace(plan.algorithm, num_envs=num_envs)
    return dataclasses.replace(plan, preset="accelerator", steps=steps, algorithm=algorithm)
