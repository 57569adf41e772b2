"""Checks that the JAX core and the NumPy reference agree on everything, at every step.

Episodes are played in the reference, and then replayed in the core: by `Env.step` under `vmap`,
and by a batch that resets by itself, on this device's code path and on the accelerator's.
"""

import dataclasses
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_jax.core.config import CLASSIC_TIERS, Config
from bdr_jax.core.env import Env, make
from bdr_jax.core.ops.devices import accelerator_path, on_cpu
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import WORD
from bdr_jax.errors import InputError
from bdr_jax.limits import check_count
from bdr_jax.reference.game import Game
from bdr_jax.scenarios import lookup
from bdr_jax.scenarios.lookup import TierLike
from bdr_jax.validity.parity import columns
from bdr_jax.validity.parity.cases import EPISODES, ROUNDS, ROWS, SIZES, Case, cases
from bdr_jax.validity.parity.coverage import Coverage
from bdr_jax.validity.parity.mechanisms import Witness
from bdr_jax.validity.parity.players import any_action, choose_player

ALL_SIZES = "sizes"  # In place of a tier.
STEPS_FOR_FULL_COVERAGE = 100_000
STEPS_AFTER_THE_END = 2
_BEFORE = ("state", "timestep.observation", "timestep.action_mask")
_AFTER = (
    "scenario_id",
    *(f"timestep.{name}" for name in ("observation", "reward", "terminated", "truncated")),
)


@dataclass(frozen=True)
class Mismatch:
    """The first disagreement. `step` counts the actions taken, so 0 is the reset.

    `field` starts with `batch.` or `accelerator.` if only that path of the engine has it wrong.
    """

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
    source: str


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
    frames: list[columns.Frame]
    rules: Mapping[str, int]  # How often it reached each rule of a mechanism.


def parity(
    tiers: TierLike | Sequence[TierLike] = tuple(CLASSIC_TIERS),
    *,
    steps: int = 1_000_000,
    seed: int = 0,
) -> dict[str, Any]:
    """Compares the two engines at every step, and returns what `bdr parity --json` prints."""
    listed: Any = tiers if isinstance(tiers, list | tuple) else [tiers]
    return check_parity(steps, seed, listed).to_dict()


def check_parity(
    steps: int,
    seed: int = 0,
    tiers: Sequence[TierLike] | Mapping[str, Config] = tuple(CLASSIC_TIERS),
    on_progress: Callable[[int], None] | None = None,
) -> ParityResult:
    """Compare the engines on whole episodes, until `steps` are played or they disagree.

    `tiers` is a list of tiers and files, or configs of your own by name, or `["sizes"]`.
    `on_progress` is given the number of steps in each batch that has been compared.
    """
    steps = check_count("steps", steps)
    seed = check_count("seed", seed, least=0)
    if not isinstance(tiers, Mapping) and list(tiers) == [ALL_SIZES]:
        listed = list(cases(_named(SIZES), halved=True))
    else:
        listed = list(cases(_named(tiers)))
    coverage = Coverage({case.tier: case.env for case in listed}, [case.kind for case in listed])
    rng = Random(seed)
    played = episodes = 0
    mismatch = None

    for position, case in enumerate(listed, start=1):
        target, comparison = steps * position // len(listed), _Comparison(case)
        while played < target and mismatch is None:
            key = jax.random.fold_in(jax.random.key(seed), episodes)
            scenarios, ids = case.scenarios(key)
            with _collector_paused():
                batch = _play_batch(case.env, scenarios, rng, target - played)
            mismatch = comparison.mismatch(_Played(key, scenarios, ids, batch), episodes)

            for episode in batch:
                coverage.add(case.tier, case.kind, episode.game, episode.rules)
            batch_steps = sum(episode.game.tick for episode in batch)
            played += batch_steps
            episodes += len(batch)
            if on_progress is not None:
                on_progress(batch_steps)

    return ParityResult(played, episodes, mismatch, coverage.counts, coverage.missing())


def _named(tiers: Sequence[TierLike] | Mapping[str, Config]) -> Mapping[str, Env]:
    if isinstance(tiers, str) or not tiers:
        raise InputError(f"tiers: expected a list of one or more tiers, got {tiers!r}")
    if isinstance(tiers, Mapping):
        return {name: make(config) for name, config in tiers.items()}
    named: dict[str, Env] = {}
    for tier in tiers:
        for name, env in lookup.environments(tier).items():
            # Every config is named `custom`, and two files may share a name or an id.
            while name in named:
                name += "'"
            named[name] = env
    return named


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
    while steps_wanted > 0 and len(batch) < EPISODES:
        batch.append(_play(Game(env, row(scenarios, len(batch))), rng))
        steps_wanted -= batch[-1].game.tick
    return batch


def _play(game: Game, rng: Random) -> _Episode:
    witness = Witness(game)
    episode = _Episode(game, [], [columns.reference_frame(game, 0.0)], witness.reached)

    def take(action: int) -> None:
        episode.actions.append(action)
        episode.frames.append(columns.reference_frame(game, witness.step(action)))

    player = choose_player(game, rng)
    while not game.finished:
        take(next(player))
    for _ in range(STEPS_AFTER_THE_END):
        take(any_action(game, rng))
    return episode


class _Played(NamedTuple):
    """Episodes of the reference, in the order in which a batch reset with `key` meets them."""

    key: jax.Array
    scenarios: Scenario
    ids: np.ndarray
    episodes: list[_Episode]


class _View(NamedTuple):
    """Some of the reference's frames, and where the core shows them."""

    prefix: str
    frames: columns.Frame
    kept: np.ndarray  # bool, for each of the reference's frames
    rows: np.ndarray
    times: np.ndarray
    fields: tuple[str, ...]  # How the names of the columns to compare start.


class _Comparison:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._single = columns.core_replayer(case.env)
        self._batch = columns.batch_replayer(case.batch)

    def mismatch(self, played: _Played, first_episode: int) -> Mismatch | None:
        env, episodes = self._case.env, played.episodes
        lengths = [len(episode.frames) for episode in episodes]
        numbers = np.repeat(np.arange(len(episodes)), lengths)
        steps = np.concatenate([np.arange(length) for length in lengths])
        frames = [frame for episode in episodes for frame in episode.frames]
        expected = columns.reference_columns(frames, row(played.scenarios, numbers))
        expected["scenario_id"] = played.ids[numbers]
        for view in self._views(played, numbers, steps):
            kept = np.flatnonzero(view.kept)
            difference = columns.first_difference(
                columns.core_columns(view.frames, view.rows[kept], view.times[kept]),
                {name: x[kept] for name, x in expected.items() if name.startswith(view.fields)},
            )
            if difference is not None:
                number, step = (int(each[kept[difference.frame]]) for each in (numbers, steps))
                return Mismatch(
                    tier=self._case.tier,
                    observation=env.observation_mode,
                    reward=env.reward_mode,
                    max_steps=env.max_steps,
                    episode=first_episode + number,
                    step=step,
                    field=view.prefix + difference.field,
                    core=difference.core,
                    reference=difference.reference,
                    actions=tuple(episodes[number].actions[:step]),
                    source=self._case.kind,
                )
        return None

    def _views(self, played: _Played, numbers: np.ndarray, steps: np.ndarray) -> Iterator[_View]:
        """One shape serves all batches, so that a replay compiles once. Padding is not compared."""
        env, episodes = self._case.env, played.episodes
        longest = (env.max_steps or env.config.deadline) + STEPS_AFTER_THE_END
        longest = max(longest, *(len(episode.actions) for episode in episodes))
        alone = np.zeros((EPISODES, longest), np.int32)
        in_turn, starts = np.zeros((ROWS, ROUNDS * longest), np.int32), [0]
        for number, (game, actions, *_) in enumerate(episodes):
            alone[number, : len(actions)] = actions
            in_turn[number // ROUNDS, starts[-1] :][: game.tick] = actions[: game.tick]
            starts.append(starts[-1] + game.tick if (number + 1) % ROUNDS else 0)
        whole = ("state", "timestep", "report")
        yield _View("", self._single(played.scenarios, alone), steps >= 0, numbers, steps, whole)

        rows, times = numbers // ROUNDS, np.array(starts)[numbers] + steps
        last = np.array([episode.game.tick for episode in episodes])[numbers]
        paths: dict[str, Any] = {"batch.": nullcontext}
        if on_cpu():
            is_large = env.config.num_components > WORD
            paths["accelerator."] = lambda: accelerator_path(staged=is_large)
        for prefix, path in paths.items():
            with path():
                shown = self._batch(played.key, in_turn)
            yield _View(prefix, shown["before"], steps < last, rows, times, _BEFORE)
            yield _View(
                prefix, shown["after"], (steps > 0) & (steps <= last), rows, times - 1, _AFTER
            )
            yield _View(prefix, shown["end"], steps == last, rows, times - 1, ("report",))
