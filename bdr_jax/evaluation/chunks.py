"""Cuts a sweep into batches of few sizes, and plays several of them at once."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.ops.devices import usable_cores
from bdr_jax.core.ops.trees import row
from bdr_jax.evaluation.external_agents import ENDPOINT_ERROR, Attempt, Case, count_columns
from bdr_jax.evaluation.players import SMALL_BATCH, Player
from bdr_jax.evaluation.rollout import Episodes, replay_lists
from bdr_jax.evaluation.rows import episode_rows
from bdr_jax.evaluation.statistics import Rows
from bdr_jax.evaluation.user_agents.playing import UserPlayer
from bdr_jax.scenarios.secret import Secret
from bdr_jax.scenarios.splits import Draw, agent_keys, drawer

LARGE_BATCH = 4096
_MOST_FOR_LARGE_BATCH = 64  # Components. Observations and beliefs grow with their square.
GROUP = 16  # Small chunks that a quick agent plays as one batch.
MOST_THREADS = 4  # Each holds a chunk in memory, and all of them share the interpreter's lock.

Job = TypeVar("Job")
Result = TypeVar("Result")


class Played(NamedTuple):
    episodes: Episodes
    rows: Rows


@dataclass(frozen=True)
class Chunk:
    """A batch of scenarios, at one value of the varied knob."""

    env: Env
    draw: Draw
    indices: np.ndarray  # int[B]
    count: int  # How many of them belong to the sweep.
    seed: int
    value: float | None

    @property
    def start(self) -> int:
        return int(self.indices[0])

    def first(self, count: int) -> "Chunk":
        unit = SMALL_BATCH * jax.local_device_count()
        count = min(count, self.count)
        kept = slice(-(-count // unit) * unit)
        draw = row(jax.device_get(self.draw), kept) if kept.stop < len(self.indices) else self.draw
        return replace(self, draw=draw, indices=self.indices[kept], count=count)

    def play(self, player: Player) -> Played:
        if isinstance(player, UserPlayer):
            player = replace(player, count=self.count)
        return self.scored(player(self.draw.scenarios, agent_keys(self.indices, self.seed)))

    def scored(self, episodes: Episodes) -> Played:
        indices = self.indices[: self.count]
        return Played(episodes, episode_rows(self.env, self.draw, episodes.outcome, indices))

    @property
    def cases(self) -> list[Case]:
        name = getattr(self.env, "scenario_id", "")
        return [Case(name, index, self.value) for index in self.indices[: self.count].tolist()]

    def replay(self, attempts: Sequence[Attempt]) -> Played:
        """One attempt at each of the chunk's cases."""
        lists = [each.actions for each in attempts] + [[]] * (len(self.indices) - self.count)
        episodes, rows = self.play(lambda scenarios, keys: replay_lists(self.env, scenarios, lists))
        cut_off = ~rows["terminal"]  # A sweep sets no step limit.
        modes = np.where(cut_off, ENDPOINT_ERROR, rows["failure_mode"])
        return Played(episodes, {**rows, "failure_mode": modes, **count_columns(attempts)})

    def share(self, total: int, episodes: int) -> int:
        """How many of `total` checks, spread over a sweep of `episodes`, fall on this chunk."""
        before, after = (
            -(-min(total, episodes) * done // episodes)
            for done in (self.start, self.start + self.count)
        )
        return after - before


def chunks_of(
    env: Env, split: str, episodes: int, seed: int, secret: Secret | None = None
) -> Iterator[Chunk]:
    """The first `episodes` of a split."""
    size, draw = chunk_size(episodes, env.config.num_components), drawer(env, split, seed, secret)
    for start in range(0, episodes, size):
        # The last chunk is filled up with later scenarios, so that all share one compile.
        indices = np.arange(start, start + size)
        yield Chunk(env, draw(indices), indices, min(size, episodes - start), seed, None)


def play_group(chunks: Sequence[Chunk], player: Player) -> list[Played]:
    """As `play` on each of at most `GROUP` chunks, in one batch.

    A tick of a small chunk takes less time than the calls that set it going.
    """
    filled = [*chunks, *[chunks[-1]] * (GROUP - len(chunks))]
    each = jax.device_get([(c.draw.scenarios, agent_keys(c.indices, c.seed)) for c in filled])
    episodes = player(*jax.tree.map(lambda *leaves: np.concatenate(leaves), *each))
    size = len(chunks[0].indices)
    return [c.scored(row(episodes, slice(i * size, (i + 1) * size))) for i, c in enumerate(chunks)]


def grouping_pays(chunks: int, size: int, agents: int) -> bool:
    """A group is one more size to compile, and a short one is filled up with waste."""
    return size < LARGE_BATCH and chunks > GROUP // 2 and chunks * agents >= 3 * GROUP


def chunk_size(episodes: int, components: int) -> int:
    """Few sizes, because each is a compile."""
    devices = jax.local_device_count()
    per_device = -(-episodes // devices)
    if components > _MOST_FOR_LARGE_BATCH:
        return SMALL_BATCH * devices
    if per_device > (LARGE_BATCH // 2 if jax.default_backend() == "cpu" else SMALL_BATCH):
        return LARGE_BATCH * devices
    return SMALL_BATCH * devices


def useful_threads() -> int:
    """XLA spreads one small batch over few CPU cores.

    An accelerator is busy with one batch, and collectives from two threads can deadlock.
    """
    if jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return 1
    return min(usable_cores(), MOST_THREADS)


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int, are_long: bool = False
) -> Generator[Result, None, None]:
    """Like `map`. The first job runs alone, so that the threads find everything compiled.

    Where jobs `are_long`, it is quicker to let the others wait for just the compile.
    """
    if threads == 1:
        yield from map(work, jobs)
        return
    waiting = iter(jobs)
    yield from map(work, itertools.islice(waiting, 0 if are_long else 1))
    pool, started = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in waiting:
            started.append(pool.submit(work, job))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
