"""One episode's steps with a single array in and two out.

A state has some 80 arrays and an observation 50, and passing each costs more than the step does.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.adapters import fields
from bdr_jax.core import env as core
from bdr_jax.core.report import AgentReport
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State


class CompiledGame:
    """A state is `words`, int32[K]. A record is the bytes of a time step, laid out as `layout`."""

    def __init__(self, game: core.Env, flat: bool) -> None:
        self._game, self._flat = game, flat
        state, first = fields.shapes(game)
        self._leaves, self._structure = jax.tree.flatten(state)
        # These start with a dot, so they meet no other name in the record.
        self._report_names = jax.tree.map_with_path(
            lambda path, _: jax.tree_util.keystr(path), jax.eval_shape(game.report, state)
        )
        parts = jax.eval_shape(self._parts, state, first)
        # The widest come first, so that every field is aligned.
        names = sorted(parts, key=lambda name: -parts[name].dtype.itemsize)
        self.layout = np.dtype([(name, parts[name].dtype, parts[name].shape) for name in names])
        self._names = names
        self.reset = jax.jit(self._reset)
        self.draw = jax.jit(lambda source, key: self._reset(source.scenario(key)))
        # A list of edges is shown by a scatter, which XLA cannot put into that one kernel.
        has_lists = any(game.config.edge_slots)
        self.step = jax.jit(self._step if has_lists else _as_one_kernel(self._step))
        self.observed = jax.jit(lambda words: core.observed(game, self._state_of(words)))

    def __reduce__(self) -> tuple[Any, ...]:
        return compiled_game, (self._game, self._flat)

    def report(self, record: np.ndarray) -> AgentReport:
        return jax.tree.map(lambda name: record[name], self._report_names)

    def _reset(self, scenario: Scenario) -> tuple[Array, Array]:
        return self._as_arrays(*self._game.reset(scenario))

    def _step(self, words: Array, action: Array) -> tuple[Array, Array]:
        return self._as_arrays(*self._game.step(self._state_of(words), action))

    def _parts(self, state: State, ts: core.TimeStep) -> dict[str, Array]:
        names, report = map(jax.tree.leaves, (self._report_names, self._game.report(state)))
        shown = fields.presented(ts.observation, ts.action_mask, self._flat)
        return ({"flat": shown} if self._flat else shown) | {
            "action_mask": ts.action_mask.astype(jnp.int8),
            "reward": ts.reward,
            "terminated": ts.terminated,
            "truncated": ts.truncated,
            **dict(zip(names, report, strict=True)),
        }

    def _as_arrays(self, state: State, ts: core.TimeStep) -> tuple[Array, Array]:
        words = [leaf.ravel().astype(jnp.int32) for leaf in jax.tree.leaves(state)]
        parts = self._parts(state, ts)
        record = [parts[name].ravel().view(jnp.uint8) for name in self._names]
        return jnp.concatenate(words), jnp.concatenate(record)

    def _state_of(self, words: Array) -> State:
        pieces = jnp.split(words, np.cumsum([leaf.size for leaf in self._leaves])[:-1])
        leaves = [
            piece.reshape(leaf.shape).astype(leaf.dtype)
            for piece, leaf in zip(pieces, self._leaves, strict=True)
        ]
        return jax.tree.unflatten(self._structure, leaves)


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA's CPU runtime would hand some 200 tiny kernels between threads, at thrice the cost."""
    try:
        from jax.experimental.scheduling_groups import xla_metadata_call
    except ImportError:  # It is experimental, and only speed depends on it.
        return function
    if jax.default_backend() != "cpu":
        return function
    return xla_metadata_call(function, inlineable="false", xla_cpu_small_call="true")


def compiled_game(game: core.Env, flat: bool) -> CompiledGame:
    """Copies of one generated game, as in a `SyncVectorEnv`, share their compiled code."""
    if type(game) is not core.Env:
        return CompiledGame(game, flat)
    modes = (game.observation_mode, game.reward_mode, game.discount, game.max_steps)
    return _shared(flat, game.config, *modes)


@functools.lru_cache(maxsize=16)
def _shared(flat: bool, *definition: Any) -> CompiledGame:
    return CompiledGame(core.Env(*definition), flat)
