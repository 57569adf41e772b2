"""Plays an agent as a sweep does, and replays its actions to record what it saw."""

import functools
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_jax.adapters import fields
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE
from bdr_jax.datasets.causes import Truths, truths_of
from bdr_jax.evaluation.chunks import chunk_size, chunks_of, in_order, useful_threads
from bdr_jax.evaluation.players import Entrant
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.evaluation.statistics import Rows

_MOST_BYTES = 2**27  # Of the observations that are in memory at once.


class Recording(NamedTuple):
    """E episodes, one after another, with S steps and O = S + E observations in all."""

    rows: Rows  # A sweep's, each [E].
    observations: Any  # [O, ...], as the adapters present them: an array, or several by name.
    action_masks: np.ndarray  # bool[O, A]
    actions: np.ndarray  # int64[S]
    rewards: np.ndarray  # float32[S]
    terminations: np.ndarray  # bool[S]
    truncations: np.ndarray  # bool[S]
    truths: Truths | None

    @property
    def first_steps(self) -> np.ndarray:
        """int64[E]. Episode `e` has its first observation `e` rows further on."""
        return _starts(self.rows["steps"])


def recordings(
    entrant: Entrant, env: Env, split: str, episodes: int, seed: int, flat: bool, causes: bool
) -> Generator[Recording, None, None]:
    """Of the first `episodes` of the split, in order."""
    player, chunks = entrant.player_for(env), chunks_of(env, split, episodes, seed)
    at_once = min(chunk_size(episodes, env.config.num_components), _episodes_that_fit(env, flat))
    threads = useful_threads() if entrant.is_thread_safe else 1
    with closing(in_order(lambda c: (c, c.play(player)), chunks, threads)) as finished:
        for chunk, played in finished:
            given = jax.device_get(chunk.draw.scenarios), played.episodes.actions
            for start in range(0, chunk.count, at_once):
                part = slice(start, start + at_once)
                yield _replayed(env, *row(given, part), row(played.rows, part), flat, causes)


def _episodes_that_fit(env: Env, flat: bool) -> int:
    """A power of two, since each size is a compile."""
    bounds = fields.bounds(env, flat)
    parts = bounds.values() if isinstance(bounds, dict) else [bounds]
    each = sum(int(np.prod(part.shape)) * part.dtype.itemsize for part in parts)
    return 2 ** max((_MOST_BYTES // (each * (env.config.deadline + 1))).bit_length() - 1, 0)


def _replayed(
    env: Env, scenarios: Scenario, actions: np.ndarray, rows: Rows, flat: bool, causes: bool
) -> Recording:
    """`actions` is int[B, T]. The episodes past those of `rows` only fill up the batch."""
    steps = rows["steps"]
    actions = _within_space(env, scenarios, actions[:, : steps.max()], steps)
    starts, total = _starts(steps + 1), int(np.sum(steps + 1))
    stored: Any = None
    for tick, (state, seen) in enumerate(unroll(env, scenarios, actions)):
        results = (seen.reward, seen.terminated, seen.truncated)
        truths = truths_of(state) if causes else None
        now = jax.device_get((_presented(seen, flat), seen.action_mask, results, truths))
        if stored is None:
            stored = jax.tree.map(lambda x: np.empty((total, *x.shape[1:]), x.dtype), now)
        running = np.flatnonzero(tick <= steps)
        for whole, part in zip(jax.tree.leaves(stored), jax.tree.leaves(now), strict=True):
            whole[starts[running] + tick] = part[running]
    observations, masks, results, truths = stored
    played = actions[: len(steps)][np.arange(actions.shape[1]) < steps[:, None]]
    rewards, terminations, truncations = (np.delete(result, starts) for result in results)
    return Recording(
        *(rows, observations, masks, played.astype(np.int64)),
        *(rewards, terminations, truncations, truths),
    )


def _within_space(
    env: Env, scenarios: Scenario, actions: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """An action out of range becomes the first masked one, which wastes its tick in the same way.

    There always is one: `recover` is masked until a failure, and `execute` during one.
    """
    counted = actions[: len(steps)]
    if np.sum(counted != NONE) == steps.sum():
        return actions
    masked = [np.argmin(seen.action_mask, axis=1) for _, seen in unroll(env, scenarios, actions)]
    return np.where(actions == NONE, np.stack(masked[:-1], axis=1), actions)


@functools.partial(jax.jit, static_argnames="flat")
def _presented(seen: TimeStep, flat: bool) -> Any:
    return jax.vmap(fields.presented, (0, 0, None))(seen.observation, seen.action_mask, flat)


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths, dtype=np.int64) - lengths
