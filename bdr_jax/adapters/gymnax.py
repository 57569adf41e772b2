"""The game for gymnax. Importing this registers `BDR-v1` and `BDR-five-v1`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.adapters import fields
from bdr_jax.core import env as core
from bdr_jax.core.chance import key_words
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.report import report_if
from bdr_jax.core.restarts import started, training_key
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sparse import replaced_if
from bdr_jax.core.state import State
from bdr_jax.errors import require
from bdr_jax.evaluation.sources import Source, generated_environment

require("gymnax")

import gymnax  # noqa: E402
from gymnax.environments import environment, spaces  # noqa: E402

__all__ = ["EnvParams", "EnvState", "FiveValueEnv", "GymnaxEnv"]


@struct.dataclass
class EnvState(environment.EnvState):
    time: Array  # int32[]
    episode: State  # It holds the hidden half.


@struct.dataclass
class EnvParams(environment.EnvParams):
    """Those of any config with the same sizes and modes fit, and compile nothing new."""

    max_steps_in_episode: int
    knobs: Knobs = struct.field(kw_only=True)
    settings: core.Settings = struct.field(kw_only=True)


class GymnaxEnv(environment.Environment[EnvState, EnvParams]):
    """Takes the arguments of `bdr_jax.make_batched`, and `flat` for one vector of floats."""

    def __init__(self, tier: Source = "hard", *, flat: bool = False, **options: Any) -> None:
        self.game = generated_environment(tier, **options)
        self.flat = flat

    @property
    def name(self) -> str:
        return "BDR-v1"

    @property
    def default_params(self) -> EnvParams:
        game = self.game
        limit = game.max_steps or game.config.deadline
        return EnvParams(limit, knobs=game._knobs, settings=game._settings)

    @property
    def num_actions(self) -> int:
        return self.game.num_actions

    def action_space(self, params: EnvParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> spaces.Space:
        bounds = fields.bounds(self.game, self.flat)
        if isinstance(bounds, dict):
            return spaces.Dict({name: spaces.Box(*each) for name, each in bounds.items()})
        return spaces.Box(*bounds)

    def reset_env(self, key: Array, params: EnvParams) -> tuple[Any, EnvState]:
        episode = _drawn(params.knobs, key, params.settings.max_changes)
        return _shown(params, episode, self.flat)

    def reset_to(self, scenario: Scenario, params: EnvParams | None = None) -> tuple[Any, EnvState]:
        """Like `reset`, on a scenario of your choice. The episodes after it are drawn as usual."""
        params = params or self.default_params
        return _shown(params, core.reset(params.settings, scenario)[0], self.flat)

    def step_env(
        self, key: Array, state: EnvState, action: Array, params: EnvParams
    ) -> tuple[Any, EnvState, Array, Array, dict[str, Any]]:
        episode, ts = core.step(_settings(params), state.episode, core.as_actions(action))
        return *_shown(params, episode, self.flat), ts.reward, ts.terminated, _info(params, episode)

    def step(
        self, key: Array, state: EnvState, action: Array, params: EnvParams | None = None
    ) -> tuple[Any, ...]:
        """Equal to the base class's, which would generate a scenario for each row at every step."""
        params = params or self.default_params
        return _step(params, key, state.episode, core.as_actions(action), self.flat)

    def observe(self, key: Array, state: EnvState, action: Array | None, params: EnvParams) -> Any:
        return _shown(params, state.episode, self.flat)[0]

    def is_terminated(self, state: EnvState, params: EnvParams) -> Array:
        return core.endings(_settings(params), state.episode)[0]

    def is_truncated(self, state: EnvState, params: EnvParams) -> Array:
        """The deadline is part of the task, so only a shorter cap truncates."""
        return core.endings(_settings(params), state.episode)[1]


class FiveValueEnv(GymnaxEnv):
    """`step` gives `obs, state, reward, done, info`, for trainers written before gymnax 1.0."""

    def __init__(self, tier: Source = "hard", *, flat: bool = True, **options: Any) -> None:
        super().__init__(tier, flat=flat, **options)

    @property
    def name(self) -> str:
        return "BDR-five-v1"

    def step(
        self, key: Array, state: EnvState, action: Array, params: EnvParams | None = None
    ) -> tuple[Any, ...]:
        *result, terminated, truncated, info = super().step(key, state, action, params)
        return *result, terminated | truncated, info


def _settings(params: EnvParams) -> core.Settings:
    return params.settings.replace(max_steps=params.max_steps_in_episode)


def _drawn(knobs: Knobs, key: Array, max_changes: int) -> State:
    return started(knobs, max_changes, training_key(key_words(key)))


def _shown(params: EnvParams, episode: State, flat: bool) -> tuple[Any, EnvState]:
    ts = core.timestep(_settings(params), episode, jnp.zeros(()))
    return fields.presented(ts.observation, ts.action_mask, flat), EnvState(episode.tick, episode)


def _info(params: EnvParams, episode: State) -> dict[str, Any]:
    terminated, truncated = core.endings(_settings(params), episode)
    return {
        "report": report_if(terminated | truncated, episode, params.settings.weights),
        "discount": (~terminated).astype(jnp.float32),
    }


@functools.partial(jax.jit, static_argnames="flat")
def _step(
    params: EnvParams, key: Array, episode: State, action: Array, flat: bool
) -> tuple[Any, ...]:
    settings = _settings(params)
    played, reward = core.play(settings, episode, action)
    terminated, truncated = core.endings(settings, played)

    def drawn(knobs: Knobs, key: Array) -> State:
        return _drawn(knobs, jax.random.split(key)[1], settings.max_changes)

    episode = replaced_if(terminated | truncated, played, drawn, params.knobs, key)
    info = _info(params, played) | {
        "terminated": terminated,
        "truncated": truncated,
        "final_observation": _shown(params, played, flat)[0],
    }
    return *_shown(params, episode, flat), reward.astype(jnp.float32), terminated, truncated, info


for _id, _class in {"BDR-v1": GymnaxEnv, "BDR-five-v1": FiveValueEnv}.items():
    if _id not in gymnax.registered_envs:
        gymnax.register(_id, _class)
