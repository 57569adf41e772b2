"""The environment: pure `generate`, `reset` and `step` for one episode."""

import functools
from dataclasses import dataclass
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core import generator, padding, scenario_checks
from bdr_jax.core._engine import single
from bdr_jax.core._engine.lanes import alone
from bdr_jax.core._engine.steps import PackedObservation
from bdr_jax.core.actions import ActionSpace, action_names
from bdr_jax.core.config import Config
from bdr_jax.core.fields import Sizes
from bdr_jax.core.flat import flatten
from bdr_jax.core.generator import mutation
from bdr_jax.core.generator.knobs import Knobs, knobs_of
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import checked_key, key_words
from bdr_jax.core.report import AgentReport, report
from bdr_jax.core.rules.episode import Settings, endings, initial_state, true_reach, void_unless
from bdr_jax.core.rules.reward import RewardWeights
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import DISCOUNT, NONE, OBSERVATION_MODE, REWARD_MODE
from bdr_jax.errors import InputError
from bdr_jax.limits import INT32_MAX, check_count, check_kind

_NO_CAP = INT32_MAX


class TimeStep(struct.PyTreeNode):
    observation: Observation
    action_mask: Array  # bool[A]
    reward: Array  # float32[]
    terminated: Array  # bool[]: the game ended, by the deadline or otherwise
    truncated: Array  # bool[]: `max_steps` ended a game that was still running


@jax.jit
def timestep(settings: Settings, state: State, paid: Array) -> TimeStep:
    return TimeStep(*single.shown(settings, state), paid, *endings(settings, state))


@functools.partial(jax.jit, static_argnames=("sizes", "is_checked"))
def _reset(
    settings: Settings, scenario: Scenario, sizes: Sizes, is_checked: bool
) -> tuple[State, TimeStep]:
    # A copy, so that a state which is donated does not take the caller's scenario with it.
    state = initial_state(jax.tree.map(jnp.copy, scenario), true_reach(scenario), sizes)
    if not is_checked:
        state = void_unless(scenario_checks.is_valid(scenario, sizes, caps=False), state)
    return state, timestep(settings, state, jnp.float32(0))


@jax.jit
def step(settings: Settings, state: State, action: Array) -> tuple[State, TimeStep]:
    chex.assert_rank([action, state.tick], 0, custom_message="use jax.vmap for a batch")
    after, paid = single.played(settings, state, action)
    return after, timestep(settings, after, paid)


@jax.jit
def generate(knobs: Knobs, key: Array) -> Scenario:
    return alone(generator.generate, knobs, key_words(key))


@jax.jit
def _mutate(knobs: Knobs, key: Array, scenario: Scenario) -> Scenario:
    return alone(mutation.mutate, knobs, key_words(key), scenario)


_with_fresh_noise = jax.jit(mutation.with_fresh_noise)
_is_valid = jax.jit(scenario_checks.is_valid, static_argnames="sizes")


def as_actions(actions: ArrayLike) -> Any:
    """int32, with any value that int32 cannot hold turned into -1 rather than wrapped round."""
    if isinstance(actions, int) and not isinstance(actions, bool):
        return np.int32(actions if 0 <= actions <= _NO_CAP else NONE)
    library: Any = jnp if isinstance(actions, Array) else np
    array = library.asarray(actions)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise InputError(f"action: expected an integer, got {array.dtype}")
    if array.dtype.itemsize > 4:
        array = library.where((array >= 0) & (array <= _NO_CAP), array, _NO_CAP)
    return array.astype(np.int32)


@dataclass(frozen=True, eq=False)
class Env:
    """The game for one config. Build it with `make`.

    Every method is pure and works under `jit`, `vmap` and `scan`. Environments of the same sizes
    and modes share their compiled code.
    """

    config: Config
    observation_mode: str
    reward_mode: str
    discount: float
    max_steps: int | None

    def __post_init__(self) -> None:
        OBSERVATION_MODE.check("observation", self.observation_mode)
        REWARD_MODE.check("reward", self.reward_mode)
        vars(self)["discount"] = DISCOUNT.check("discount", self.discount)
        if self.max_steps is not None:
            vars(self)["max_steps"] = check_count("max_steps", self.max_steps)

    @functools.cached_property
    def action_names(self) -> tuple[str, ...]:
        return action_names(self.config)

    @property
    def num_actions(self) -> int:
        return ActionSpace.of(self.config).size

    @property
    def _sizes(self) -> Sizes:
        return Sizes.of(self.config)

    @functools.cached_property
    def _knobs(self) -> Knobs:
        with jax.ensure_compile_time_eval():
            return knobs_of(self.config)

    @functools.cached_property
    def _settings(self) -> Settings:
        config = self.config
        weights = (config.cost_weight, config.tick_weight, config.invalid_weight, self.discount)
        with jax.ensure_compile_time_eval():
            return Settings(
                observation=self.observation_mode,
                reward=self.reward_mode,
                weights=RewardWeights(*(jnp.asarray(np.float32(weight)) for weight in weights)),
                max_steps=jnp.asarray(np.int32(self.max_steps or _NO_CAP)),
            )

    def generate(self, key: Array) -> Scenario:
        """A solvable scenario: a pure function of the PRNG key and the config."""
        return generate(self._knobs, checked_key(key))

    def reset(self, scenario: Scenario) -> tuple[State, TimeStep]:
        """Refuses a scenario of other sizes, or an invalid one.

        Under `jit` or `vmap` no value can raise, so there an invalid one is lost from the start.
        """
        scenario = checked_for(self, scenario)
        return _reset(
            self._settings, scenario, self._sizes, not scenario_checks.is_traced(scenario)
        )

    def step(self, state: State, action: ArrayLike) -> tuple[State, TimeStep]:
        """One tick. It never resets: a finished episode stays as it is and pays zero.

        An action that is masked or out of range takes its tick, is counted, and does nothing.
        """
        _check_state(state)
        self._sizes.check_same("state", state.sizes)
        return step(self._settings, state, as_actions(action))

    def report(self, state: State) -> AgentReport:
        _check_state(state)
        return report(state, self._settings.weights)

    def flatten(self, observation: Observation) -> Array:
        """float32[..., F]: the observation, or a batch of them, as one vector for a network."""
        check_observation(observation)
        if isinstance(observation, PackedObservation):
            raise InputError("observation: it is packed; give it to the batch's `unpack` first")
        return flatten(observation)

    def is_valid(self, scenario: Scenario) -> Array:
        """bool[]: whether the rules can play it and a batch can hold it. It may be unwinnable."""
        scenario_checks.check_shapes(scenario, self._sizes, "scenario")
        return _is_valid(scenario, self._sizes)

    def pad(self, scenario: Scenario) -> Scenario:
        """A scenario of a smaller system, in the sizes of this environment. It plays as before.

        The config needs `min_components`, and must match the scenario's in its other sizes.
        """
        check_kind("scenario", scenario, Scenario, "a Scenario")
        padding.check_fits(scenario, self._sizes)
        return checked_for(self, padding.padded(scenario, self._sizes))

    def with_fresh_noise(self, key: Array, scenario: Scenario) -> Scenario:
        """The same system and faults, with other sensor noise and delays."""
        return _with_fresh_noise(checked_key(key), checked_for(self, scenario))

    def mutate(self, key: Array, scenario: Scenario) -> Scenario:
        """A valid scenario that differs by one small edit, within the ranges of the config."""
        return _mutate(self._knobs, checked_key(key), checked_for(self, scenario))


def _check_state(state: State) -> None:
    check_kind("state", state, State, "the first result of this environment's reset or step")


def check_observation(observation: Observation | PackedObservation) -> None:
    expected = "an Observation, such as a time step's `.observation`"
    check_kind("observation", observation, Observation | PackedObservation, expected)


def has_own_rules(env: Env) -> bool:
    """Whether a subclass overrides `reset` or `step`, which the engine would not call."""
    return any(getattr(type(env), name) is not getattr(Env, name) for name in ("reset", "step"))


def observed(env: Env, state: State) -> Observation:
    return single.shown(env._settings, state)[0]


def checked_for(env: Env, scenario: Scenario) -> Scenario:
    """Refuses a scenario that `env` cannot play."""
    check_kind("env", env, Env, "an Env from make")
    return scenario_checks.checked(scenario, Sizes.of(env.config), caps=False)


def make(
    tier: str | Config = "hard",
    *,
    observation: str = "ledger",
    reward: str = "progress",
    discount: float = 0.99,
    max_steps: int | None = None,
    **knobs: Any,
) -> Env:
    """As `bdr_jax.make`, which also takes files."""
    config = tier if isinstance(tier, Config) else Config.for_tier(tier)
    return Env(
        config.replace(**knobs) if knobs else config, observation, reward, discount, max_steps
    )
