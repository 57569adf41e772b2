"""Cuts a sweep into batches of few sizes, and plays several of them at once."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.ops.devices import usable_cores
from bdr_jax.core.ops.trees import row
from bdr_jax.evaluation.external_agents import ENDPOINT_ERROR, Attempt, Case, count_columns
from bdr_jax.evaluation.players import SMALL_BATCH, Player
from bdr_jax.evaluation.rollout import Episodes, replay_lists
from bdr_jax.evaluation.rows import episode_rows
from bdr_jax.evaluation.sealing.remote import RemotePlayer
from bdr_jax.evaluation.statistics import Rows
from bdr_jax.evaluation.user_agents.playing import UserPlayer
from bdr_jax.evaluation.variation import varied
from bdr_jax.limits import Flag, Whole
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

    def play(self, player: Player) -> Played:
        if isinstance(player, UserPlayer):
            player = replace(player, count=self.count)
        elif isinstance(player, RemotePlayer):
            player = replace(player, count=self.count, value=self.value)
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


class Cut(NamedTuple):
    """Where a chunk lies in the split, before its scenarios are drawn."""

    start: int
    size: int
    episodes: int  # The rest are later scenarios, so that all chunks share one compile.
    value: float | None


class Batching(NamedTuple):
    """What the sizes of the chunks follow from. There are few sizes, because each is a compile."""

    devices: int
    on_cpu: bool

    @staticmethod
    def here() -> "Batching":
        return Batching(jax.local_device_count(), jax.default_backend() == "cpu")

    @staticmethod
    def checked(place: str, stored: Any) -> "Batching":
        fields = stored if isinstance(stored, dict) else {}
        devices = Whole(1, 1024).check(place, fields.get("devices"))
        return Batching(devices, Flag().check(place, fields.get("on_cpu")))

    @property
    def smallest(self) -> int:
        return SMALL_BATCH * self.devices

    def size(self, episodes: int, components: int) -> int:
        are_many = episodes > (LARGE_BATCH // 2 if self.on_cpu else SMALL_BATCH) * self.devices
        is_large = are_many and components <= _MOST_FOR_LARGE_BATCH
        return LARGE_BATCH * self.devices if is_large else self.smallest


class Dealer:
    """Draws a split in blocks of `size`, and deals chunks of that size or less out of them."""

    def __init__(
        self, env: Env, split: str, seed: int, secret: Secret | None, size: int, knob: str = ""
    ) -> None:
        self.env, self.seed, self.size = env, seed, size
        draw = drawer(env, split, seed, secret)
        drawn = functools.lru_cache(1)(lambda first: draw(first + np.arange(size)))

        @functools.lru_cache(1)
        def block(first: int, value: float | None) -> Draw:
            whole = drawn(first)
            if value is None:
                return whole
            return whole._replace(scenarios=varied(whole.scenarios, knob, value))

        self._block = block

    def cuts(
        self, episodes: int, values: Sequence[float | None] = (None,), size: int | None = None
    ) -> Iterator[Cut]:
        """Of the first `episodes`. A `size` must divide the blocks' own, or hold all episodes."""
        size = min(size or self.size, self.size)
        for first in range(0, episodes, self.size):
            starts = range(first, min(first + self.size, episodes), size)
            for value, start in itertools.product(values, starts):
                yield Cut(start, size, min(size, episodes - start), value)

    def chunk(self, cut: Cut) -> Chunk:
        within = cut.start % self.size
        draw = self._block(cut.start - within, cut.value)
        if cut.size < self.size:
            draw = row(jax.device_get(draw), slice(within, within + cut.size))
        indices = cut.start + np.arange(cut.size)
        return Chunk(self.env, draw, indices, cut.episodes, self.seed, cut.value)


def chunks_of(env: Env, split: str, episodes: int, seed: int) -> Iterator[Chunk]:
    """The first `episodes` of a split."""
    dealer = Dealer(env, split, seed, None, chunk_size(episodes, env.config.num_components))
    return map(dealer.chunk, dealer.cuts(episodes))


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
    return Batching.here().size(episodes, components)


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
