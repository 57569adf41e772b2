"""The game for gymnax. Importing this registers `BDR-five-v1` and the ids in `ids.py`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.adapters import fields
from bdr_jax.adapters.ids import OPTIONS_BY_ID
from bdr_jax.core import env as core
from bdr_jax.core import scenario_checks, sources
from bdr_jax.core.ops.batching import rowwise
from bdr_jax.core.ops.chance import checked_key, key_words, training_key
from bdr_jax.core.rowwise import Row
from bdr_jax.core.rules.episode import void_unless
from bdr_jax.core.runner import BatchedState, BatchedTimeStep, Runner
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.pool import Pool
from bdr_jax.errors import require
from bdr_jax.limits import check_kind
from bdr_jax.scenarios.lookup import TierLike, batch_source

require("gymnax")

import gymnax  # noqa: E402
from gymnax.environments import environment, spaces  # noqa: E402

__all__ = ["EnvParams", "EnvState", "FiveValueEnv", "GymnaxEnv"]


@struct.dataclass
class EnvState(environment.EnvState):
    time: Array  # int32[]
    episode: Row  # It holds the hidden half.


@struct.dataclass
class EnvParams(environment.EnvParams):
    """Those of any config with the same sizes and modes fit, and compile nothing new."""

    max_steps_in_episode: int
    knobs: sources.Source = struct.field(kw_only=True)  # How scenarios are drawn.
    settings: Runner = struct.field(kw_only=True)

    def __eq__(self, other: object) -> bool:
        """By value, so that params can be a static argument of `jit`."""
        if not isinstance(other, EnvParams):
            return NotImplemented
        structure: Any = jax.tree.structure(self)
        pairs = zip(jax.tree.leaves(self), jax.tree.leaves(other), strict=True)
        return structure == jax.tree.structure(other) and all(
            a is b or np.array_equal(a, b) for a, b in pairs
        )

    def __hash__(self) -> int:
        return hash(jax.tree.structure(self))  # The arrays of a pool would be slow to hash.


class GymnaxEnv(environment.Environment[EnvState, EnvParams]):
    """Takes the arguments of `bdr_jax.make_batched`, and `flat` for one vector of floats."""

    def __init__(
        self, tier: TierLike | core.Env | Pool = "hard", *, flat: bool = False, **options: Any
    ) -> None:
        games, self._source = batch_source(tier, **options)
        self.game = games[0]
        self.flat = flat

    @property
    def name(self) -> str:
        return "BDR-v1"

    @property
    def default_params(self) -> EnvParams:
        game = self.game
        limit = game.max_steps or game.config.deadline
        return EnvParams(limit, knobs=self._source, settings=Runner.of(game))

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
        moment = _on_one(_start, params, checked_key(key), self.flat)
        return moment.observation, moment.state

    def reset_to(self, scenario: Scenario, params: EnvParams | None = None) -> tuple[Any, EnvState]:
        """Like `reset`, on a scenario of your choice. The episodes after it are drawn as usual."""
        scenario = scenario_checks.checked(scenario, self._source.sizes)
        state = void_unless(self.game.is_valid(scenario), self.game.reset(scenario)[0])
        moment = _on_one(_stand, params or self.default_params, _as_row(state), self.flat)
        return moment.observation, moment.state

    def step_env(
        self, key: Array, state: EnvState, action: Array, params: EnvParams
    ) -> tuple[Any, EnvState, Array, Array, dict[str, Any]]:
        moment = _on_one(_advance, params, (state.episode, core.as_actions(action)), self.flat)
        info = {name: moment.info[name] for name in ("report", "discount")}
        return moment.observation, moment.state, moment.reward, moment.terminated, info

    def step(
        self, key: Array, state: EnvState, action: Array, params: EnvParams | None = None
    ) -> tuple[Any, ...]:
        """Equal to the base class's, which would generate a scenario for each row at every step."""
        check_kind("state", state, EnvState, "the state that reset or step gave")
        own = (state.episode, core.as_actions(action), checked_key(key))
        return tuple(_on_one(_step, params or self.default_params, own, self.flat))

    def observe(self, key: Array, state: EnvState, action: Array | None, params: EnvParams) -> Any:
        return _on_one(_stand, params, state.episode, self.flat).observation

    def is_terminated(self, state: EnvState, params: EnvParams) -> Array:
        return _on_one(_stand, params, state.episode, self.flat).terminated

    def is_truncated(self, state: EnvState, params: EnvParams) -> Array:
        """The deadline is part of the task, so only a shorter cap truncates."""
        return _on_one(_stand, params, state.episode, self.flat).truncated


class FiveValueEnv(GymnaxEnv):
    """`step` gives `obs, state, reward, done, info`, for trainers written before gymnax 1.0."""

    def __init__(
        self, tier: TierLike | core.Env | Pool = "hard", *, flat: bool = True, **options: Any
    ) -> None:
        super().__init__(tier, flat=flat, **options)

    @property
    def name(self) -> str:
        return "BDR-five-v1"

    def step(
        self, key: Array, state: EnvState, action: Array, params: EnvParams | None = None
    ) -> tuple[Any, ...]:
        *result, terminated, truncated, info = super().step(key, state, action, params)
        return *result, terminated | truncated, info


class _Moment(NamedTuple):
    """What `step` gives."""

    observation: Any
    state: EnvState
    reward: Array
    terminated: Array
    truncated: Array
    info: dict[str, Any]


_Stepped = tuple[BatchedState, BatchedTimeStep, Array]  # Last, the mask before any reset.
_as_row = jax.jit(Row.of)


@functools.partial(jax.jit, static_argnames=("call", "flat"))
def _on_one(call: Callable[..., _Stepped], params: EnvParams, own: Any, flat: bool) -> _Moment:
    """Makes a call of the engine on one episode, which under `vmap` joins the others in a batch."""
    presented = jax.vmap(functools.partial(fields.presented, flat=flat))

    def on_rows(params: EnvParams, rows: Any) -> _Moment:
        runner = params.settings.with_max_steps(params.max_steps_in_episode)
        batch, ts, final_mask = call(runner, params.knobs, rows)
        info = {
            "report": ts.report,
            "discount": (~ts.terminated).astype(jnp.float32),
            "terminated": ts.terminated,
            "truncated": ts.truncated,
            "final_observation": presented(ts.final_observation, final_mask),
        }
        state = EnvState(ts.observation.tick, Row.all_of(batch))
        shown = presented(ts.observation, ts.action_mask)
        return _Moment(shown, state, ts.reward, ts.terminated, ts.truncated, info)

    return rowwise(on_rows, params, own)


def _start(runner: Runner, source: sources.Source, keys: Array) -> _Stepped:
    return _standing(runner, runner.start(source, training_key(jax.vmap(key_words)(keys))), None)


def _stand(runner: Runner, source: sources.Source, rows: Row) -> _Stepped:
    return _standing(runner, rows.as_batch(), None)


def _advance(runner: Runner, source: sources.Source, own: tuple[Row, Array]) -> _Stepped:
    rows, actions = own
    return _standing(runner, *runner.advance(rows.as_batch(), actions))


def _step(runner: Runner, source: sources.Source, own: tuple[Row, Array, Array]) -> _Stepped:
    rows, actions, keys = own
    played, paid = runner.advance(rows.as_batch(keys, source), actions)
    return *runner.reset_finished(played, paid, _reset_key), runner.timestep(played).action_mask


def _standing(runner: Runner, batch: BatchedState, paid: Array | None) -> _Stepped:
    ts = runner.timestep(batch, paid)
    return batch, ts, ts.action_mask


def _reset_key(key: Array) -> Array:
    """The one that gymnax's own `step` gives to `reset_env`."""
    return training_key(key_words(jax.random.split(key)[1]))


for _id, _options in OPTIONS_BY_ID.items():
    if _id not in gymnax.registered_envs:
        gymnax.register(_id, functools.partial(GymnaxEnv, **_options))
if "BDR-five-v1" not in gymnax.registered_envs:
    gymnax.register("BDR-five-v1", FiveValueEnv)
