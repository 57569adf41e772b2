"""Many episodes in one compiled step, as a `gymnasium.vector.VectorEnv`."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from jax import Array

from bdr_jax.adapters import fields
from bdr_jax.adapters.gymnasium import forks, shared
from bdr_jax.core import env as core
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import next_keys
from bdr_jax.core.ops.trees import row
from bdr_jax.core.report import AgentReport
from bdr_jax.core.runner import BatchedState, BatchedTimeStep, Runner
from bdr_jax.core.sources.pool import Pool
from bdr_jax.errors import InputError
from bdr_jax.limits import check_count
from bdr_jax.scenarios.lookup import TierLike, batch_source


class GymnasiumVectorEnv(gymnasium.vector.VectorEnv):
    """With the same seed and actions, it plays the same episodes as a `SyncVectorEnv`."""

    def __init__(
        self,
        num_envs: int = 1,
        tier: TierLike | core.Env | Pool = "hard",
        *,
        flat: bool = False,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        forks.check_usable()
        num_envs = check_count("num_envs", num_envs)
        shared.check_render_mode(render_mode)
        self._games, self._source = batch_source(tier, **options)
        self.game = self._games[0]
        if max_episode_steps not in (None, -1):  # To `gymnasium.make`, -1 is no limit.
            limit = check_count("max_episode_steps", max_episode_steps)
            limit = min(limit, self.game.max_steps or limit)
            self.game = dataclasses.replace(self.game, max_steps=limit)
        self._runner = Runner.of(self.game)
        self.num_envs, self.flat, self.render_mode = num_envs, flat, render_mode
        self.autoreset_mode = _mode(autoreset_mode)
        self.metadata = copy.deepcopy(shared.METADATA) | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = shared.observation_space(self.game, flat)
        self.single_action_space = gymnasium.spaces.Discrete(self.game.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._state: BatchedState | None = None
        self._keys = np.zeros((num_envs, 2), np.uint32)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Row i gets `seed + i`. `options` may hold a `reset_mask`, bool[num_envs]."""
        forks.check_usable()
        chosen, seeds = self._rows_to_reset(options or {}), self._seeds(seed)
        super().reset(seed=seeds[0])
        keys = next_keys(self._keys, chosen)
        for index in np.flatnonzero(chosen):
            if seeds[index] is not None or self._state is None:
                keys[index] = shared.first_key(seeding.np_random(seeds[index])[0])
        if self._state is None:
            # Blank, so that the first reset compiles no more than the later ones.
            shapes = jax.eval_shape(Runner.start, self._runner, self._source, keys)
            blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
            self._state = jax.tree.map(jnp.array, blank.replace(source=self._source))
        return self._restart(keys, chosen), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        state, actions = self._running(), self._checked(actions)
        if self.autoreset_mode == AutoresetMode.DISABLED and self._ended.any():
            raise InputError("step: some rows have ended; reset them with the option reset_mask")
        everyone = np.ones(self.num_envs, bool)
        self._keys = next_keys(self._keys, self._ended)
        self._state, shown, signals, reports = _step(
            self._runner, state, self._keys, self._ended, actions, self.flat
        )
        observation = self._taken(shown)
        reward, terminated, truncated = map(np.array, signals)
        self._ended = ended = terminated | truncated
        if not ended.any():
            info = self._info(everyone)
        elif self.autoreset_mode == AutoresetMode.SAME_STEP:
            info = _final_info(observation, self._info(ended) | _reported(reports, ended), ended)
            observation = self._restart(next_keys(self._keys, ended), ended)
            info |= self._info(everyone)
        else:
            info = self._info(everyone) | _reported(reports, ended)
        return observation, reward.astype(np.float64), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """bool[num_envs, A]."""
        self._running()
        return self._mask != 0

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        seen = jax.device_get(_observed(self._runner, self._running()))
        rows = (row(seen, index) for index in range(self.num_envs))
        return tuple(shared.rendered(self._games, each, self.render_mode) for each in rows)

    def _running(self) -> BatchedState:
        forks.check_usable()
        if self._state is None:
            raise shared.needs_reset()
        return self._state

    def _restart(self, keys: np.ndarray, chosen: np.ndarray) -> Any:
        self._keys, self._ended = keys, self._ended & ~chosen
        self._state, shown = _restart(self._runner, self._running(), keys, chosen, self.flat)
        return self._taken(shown)

    def _taken(self, shown: tuple[Any, Array]) -> Any:
        """Copies, since JAX's own buffers are read-only."""
        self._mask = np.asarray(shown[1])
        return jax.tree.map(np.array, shown[0])

    def _info(self, rows: np.ndarray) -> dict[str, Any]:
        mask = self._mask.copy()
        mask[~rows] = 0
        return {"action_mask": mask, "_action_mask": rows.copy()}

    def _checked(self, actions: Any) -> np.ndarray:
        actions, most = np.asarray(actions), self.game.num_actions - 1
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            got = f"{actions.dtype} of shape {actions.shape}"
            raise InputError(f"actions: expected {self.num_envs} whole numbers, got {got}")
        for index in np.flatnonzero((actions < 0) | (actions > most)):
            raise InputError(f"actions[{index}]: expected 0 to {most}, got {actions[index]}")
        return actions.astype(np.int32)

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = list(seed) if np.ndim(seed) else [seed + i for i in range(self.num_envs)]
        if len(seeds) != self.num_envs:
            raise InputError(f"seed: expected one seed or {self.num_envs}, got {len(seeds)}")
        return [None if each is None else int(each) for each in seeds]

    def _rows_to_reset(self, options: dict[str, Any]) -> np.ndarray:
        shared.check_options(options, ("reset_mask",))
        chosen = np.array(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise InputError(f"reset_mask: expected an array of {self.num_envs} booleans")
        if not chosen.all():
            self._running()
        return chosen


def _mode(mode: str | AutoresetMode) -> AutoresetMode:
    """From a member, its name (`SAME_STEP`) or its value (`SameStep`), in any letter case."""
    spelt = str(getattr(mode, "value", mode)).replace("_", "").replace("-", "").lower()
    for each in AutoresetMode:
        if spelt == each.value.lower():
            return each
    known = ", ".join(each.name for each in AutoresetMode)
    raise InputError(f"autoreset_mode: unknown mode {mode!r}; choose from {known}")


def _reported(reports: AgentReport, ended: np.ndarray) -> dict[str, Any]:
    """In Gymnasium's form: a column for each field, and beside it the rows that have a value."""
    columns, rows = dict[str, np.ndarray](), np.flatnonzero(ended)
    ended_reports = jax.tree.map(lambda leaf: np.asarray(leaf)[rows], reports)
    for name, values in ended_reports.to_dict().items():
        given = np.asarray(values)
        is_text = given.dtype.kind == "U"
        column = np.full(ended.size, None) if is_text else np.zeros(ended.size, given.dtype)
        column[rows] = values
        columns |= {name: column, f"_{name}": ended.copy()}
    return {"report": columns, "_report": ended.copy()}


def _final_info(observation: Any, info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
    last = np.full(ended.size, None)
    for index in np.flatnonzero(ended):
        last[index] = row(observation, np.asarray(index))
    return {
        "final_obs": last,
        "_final_obs": ended.copy(),
        "final_info": info,
        "_final_info": ended.copy(),
    }


@functools.partial(jax.jit, static_argnames="flat", donate_argnames="state")
def _restart(
    runner: Runner, state: BatchedState, keys: Array, chosen: Array, flat: bool
) -> tuple[BatchedState, tuple[Any, Array]]:
    state = runner.restart(state.replace(keys=keys), chosen)
    return state, _shown(runner.timestep(state), flat)


@functools.partial(jax.jit, static_argnames="flat", donate_argnames="state")
def _step(
    runner: Runner, state: BatchedState, keys: Array, restarts: Array, actions: Array, flat: bool
) -> tuple[BatchedState, tuple[Any, Array], tuple[Array, Array, Array], AgentReport]:
    """The rows of `restarts`, bool[B], have finished: they ignore their action and begin anew."""
    state, reward = runner.advance(state, actions)
    state = runner.restart(state.replace(keys=keys), restarts)
    ts = runner.timestep(state, reward)
    return state, _shown(ts, flat), (ts.reward, ts.terminated, ts.truncated), ts.report


def _shown(ts: BatchedTimeStep, flat: bool) -> tuple[Any, Array]:
    presented = jax.vmap(functools.partial(fields.presented, flat=flat))
    return presented(ts.observation, ts.action_mask), ts.action_mask.astype(jnp.int8)


@jax.jit
def _observed(runner: Runner, state: BatchedState) -> Observation:
    return runner.timestep(state).observation
