"""Checks that the JAX core and the NumPy reference agree on everything, at every step.

Episodes are played in the reference, and then replayed in the core: by `Env.step` under `vmap`,
and by the code of `make_batched`.
"""

import dataclasses
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_jax.core.config import TIERS, Config
from bdr_jax.core.env import Env, check_count, make
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import OBSERVATION_MODES, REWARD_MODES
from bdr_jax.errors import InputError
from bdr_jax.evaluation import parity_frames, sources
from bdr_jax.evaluation.parity_coverage import Coverage
from bdr_jax.evaluation.parity_players import any_action, choose_player
from bdr_jax.evaluation.sources import Source
from bdr_jax.evaluation.splits import is_from_file
from bdr_jax.reference.game import Game

STEPS_FOR_FULL_COVERAGE = 100_000
STEPS_AFTER_THE_END = 2
BATCH_EPISODES = 32
_BATCH = "batch."  # Starts the name of a field that only `make_batched` has wrong.


@dataclass(frozen=True)
class Mismatch:
    """The first disagreement. `step` counts the actions taken, so 0 is the reset."""

    tier: str
    observation: str
    reward: str
    max_steps: int | None
    episode: int
    step: int
    field: str
    core: Any
    reference: Any
    actions: tuple[int, ...]


@dataclass(frozen=True)
class ParityResult:
    """`steps` leaves out the resets and the steps after an ending, which are compared as well."""

    steps: int
    episodes: int
    mismatch: Mismatch | None
    coverage: dict[str, dict[str, int]]
    missing_coverage: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """No mismatch; and a run long enough to reach everything did reach everything."""
        too_narrow = self.steps >= STEPS_FOR_FULL_COVERAGE and bool(self.missing_coverage)
        return self.mismatch is None and not too_narrow

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}


class _Episode(NamedTuple):
    game: Game
    actions: list[int]
    frames: list[parity_frames.Frame]


def parity(
    tiers: Source | Sequence[Source] = tuple(TIERS), *, steps: int = 1_000_000, seed: int = 0
) -> dict[str, Any]:
    """Compares the two engines at every step, and returns what `bdr parity --json` prints."""
    listed: Any = tiers if isinstance(tiers, list | tuple) else [tiers]
    return check_parity(steps, seed, listed).to_dict()


def check_parity(
    steps: int,
    seed: int = 0,
    tiers: Sequence[Source] | Mapping[str, Config] = tuple(TIERS),
    on_progress: Callable[[int], None] | None = None,
) -> ParityResult:
    """Compare the engines on whole episodes, until `steps` are played or they disagree.

    `tiers` is a list of tiers and files, or configs of your own by name. `on_progress` is given
    the number of steps in each batch that has been compared.
    """
    check_count("steps", steps)
    check_count("seed", seed, least=0)
    envs = list(_environments(_named(tiers)))
    coverage = Coverage({tier: env.action_names for tier, env in envs})
    rng = Random(int(seed))
    played = episodes = 0
    mismatch = None

    for position, (tier, env) in enumerate(envs, start=1):
        replayers = {"": parity_frames.core_replayer(env)}
        if not is_from_file(env):
            replayers[_BATCH] = parity_frames.batch_replayer(env)
        target = steps * position // len(envs)
        while played < target and mismatch is None:
            key = jax.random.fold_in(jax.random.key(seed), episodes)
            keys = jax.random.split(key, BATCH_EPISODES)
            scenarios = jax.device_get(jax.vmap(env.generate)(keys))
            with _collector_paused():
                batch = _play_batch(env, scenarios, rng, target - played)
            mismatch = _compare(tier, env, replayers, scenarios, batch, first_episode=episodes)

            for episode in batch:
                coverage.add(tier, episode.game)
            batch_steps = sum(episode.game.tick for episode in batch)
            played += batch_steps
            episodes += len(batch)
            if on_progress is not None:
                on_progress(batch_steps)

    return ParityResult(played, episodes, mismatch, coverage.counts, coverage.missing())


def _named(tiers: Sequence[Source] | Mapping[str, Config]) -> Mapping[str, Env]:
    if isinstance(tiers, str) or not tiers:
        raise InputError(f"tiers: expected a list of one or more tiers, got {tiers!r}")
    if isinstance(tiers, Mapping):
        return {name: make(config) for name, config in tiers.items()}
    named: dict[str, Env] = {}
    for tier in tiers:
        for name, env in sources.environments(tier).items():
            # Every config is named `custom`, and two files may share a name or an id.
            while name in named:
                name += "'"
            named[name] = env
    return named


def _environments(named: Mapping[str, Env]) -> Iterator[tuple[str, Env]]:
    """Three for each tier, since each costs a compile. The last of them has a cap on its steps.

    A tier meets every observation mode and every reward mode, and three tiers meet every pair.
    """
    for shift, (tier, env) in enumerate(named.items()):
        for i in range(len(OBSERVATION_MODES)):
            observation = OBSERVATION_MODES[(i + shift) % len(OBSERVATION_MODES)]
            reward = REWARD_MODES[(i + 2 * shift) % len(REWARD_MODES)]
            cap = env.config.deadline // 2 if i == len(OBSERVATION_MODES) - 1 else None
            yield (
                tier,
                dataclasses.replace(
                    env, observation_mode=observation, reward_mode=reward, max_steps=cap
                ),
            )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Frames are many small containers with no cycles; scanning them took a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _play_batch(env: Env, scenarios: Scenario, rng: Random, steps_wanted: int) -> list[_Episode]:
    batch: list[_Episode] = []
    while steps_wanted > 0 and len(batch) < BATCH_EPISODES:
        batch.append(_play(Game(env, _rows(scenarios, len(batch))), rng))
        steps_wanted -= batch[-1].game.tick
    return batch


def _play(game: Game, rng: Random) -> _Episode:
    episode = _Episode(game, [], [parity_frames.reference_frame(game, 0.0)])

    def take(action: int) -> None:
        episode.actions.append(action)
        episode.frames.append(parity_frames.reference_frame(game, game.step(action)))

    player = choose_player(game, rng)
    while not game.finished:
        take(next(player))
    for _ in range(STEPS_AFTER_THE_END):
        take(any_action(game, rng))
    return episode


def _compare(
    tier: str,
    env: Env,
    replayers: Mapping[str, Callable[[Scenario, np.ndarray], parity_frames.Frame]],
    scenarios: Scenario,
    batch: list[_Episode],
    first_episode: int,
) -> Mismatch | None:
    # One shape for all batches, so that the replay compiles once. The padding is not compared.
    longest = (env.max_steps or env.config.deadline) + STEPS_AFTER_THE_END
    longest = max(longest, *(len(episode.actions) for episode in batch))
    actions = np.zeros((BATCH_EPISODES, longest), np.int32)
    for row, episode in enumerate(batch):
        actions[row, : len(episode.actions)] = episode.actions

    frames = [frame for episode in batch for frame in episode.frames]
    rows = np.repeat(np.arange(len(batch)), [len(episode.frames) for episode in batch])
    steps = np.concatenate([np.arange(len(episode.frames)) for episode in batch])
    expected = parity_frames.reference_columns(frames, _rows(scenarios, rows))
    is_played = steps <= np.array([episode.game.tick for episode in batch])[rows]
    for prefix, replay in replayers.items():
        kept = np.flatnonzero(is_played) if prefix == _BATCH else np.arange(len(frames))
        difference = parity_frames.first_difference(
            parity_frames.core_columns(replay(scenarios, actions), rows[kept], steps[kept]),
            {field: column[kept] for field, column in expected.items()},
        )
        if difference is not None:
            row, step = int(rows[kept[difference.frame]]), int(steps[kept[difference.frame]])
            return Mismatch(
                tier=tier,
                observation=env.observation_mode,
                reward=env.reward_mode,
                max_steps=env.max_steps,
                episode=first_episode + row,
                step=step,
                field=prefix + difference.field,
                core=difference.core,
                reference=difference.reference,
                actions=tuple(batch[row].actions[:step]),
            )
    return None


def _rows(scenarios: Scenario, index: int | np.ndarray) -> Scenario:
    return jax.tree.map(lambda leaf: leaf[index], scenarios)
