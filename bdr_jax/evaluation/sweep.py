"""Scores agents on a split, a chunk of episodes at a time, in constant memory."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, check_count
from bdr_jax.core.tables import GENERATOR_VERSION, RULES_VERSION
from bdr_jax.core.trees import row
from bdr_jax.errors import InputError
from bdr_jax.evaluation import checking, sources
from bdr_jax.evaluation.players import SMALL_BATCH, AgentLike, Entrant, Player, entrant
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.evaluation.rows import RESULTS_VERSION, episode_rows, row_writer
from bdr_jax.evaluation.secret import Secret, load_secret
from bdr_jax.evaluation.splits import MAX_SEED, SPLITS, Draw, agent_keys, drawer, is_from_file
from bdr_jax.evaluation.statistics import Rows, Summary
from bdr_jax.evaluation.trajectories import record, trajectory_writer
from bdr_jax.evaluation.variation import checked_variation, varied

DEFAULT_EPISODES = 1000
LARGE_BATCH = 4096
REFERENCES = ("bayes", "oracle")


def sweep(
    agents: AgentLike | Sequence[AgentLike],
    tier: str | Path | Config | None = None,
    *,
    split: str = "test",
    episodes: int | None = None,
    seed: int = 0,
    observation: str = "ledger",
    vary: str | None = None,
    values: Sequence[float] | None = None,
    regret: int = 256,
    verify: int | str = 64,
    secret_file: str | Path | None = None,
    rows: str | Path | None = None,
    trajectories: str | Path | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Plays each agent on the same scenarios, and returns what `bdr sweep --json` prints.

    The arguments are that command's; `docs/evaluation.md` explains them and the result.
    `on_progress` is given each further share of the work, and the shares sum to 1.
    """
    started = time.perf_counter()
    listed: Any = agents if isinstance(agents, list | tuple) else [agents]
    entrants = _distinct([entrant(agent) for agent in listed])
    envs = _environments(tier, split, observation)
    if episodes is None:
        episodes = len(envs) if is_from_file(envs[0]) else DEFAULT_EPISODES
    _check_counts(episodes, seed, regret, verify)
    if values is not None and vary is None:
        raise InputError("values: name the knob that they are for, with vary")
    knob, settings = checked_variation(vary, values) if vary else (None, (None,))
    secret = load_secret(secret_file) if split == "hidden" else None
    about = {
        "results_version": RESULTS_VERSION,
        "rules_version": RULES_VERSION,
        "generator_version": GENERATOR_VERSION,
        "tier": _tier_name(tier, split),
        "split": split,
        "observation": observation,
        "seed": seed,
        "secret_fingerprint": secret.fingerprint if secret else None,
        "knob": knob,
    }

    run = _Run(entrants, about, settings, episodes, secret, on_progress or (lambda share: None))
    with ExitStack() as outputs:
        if rows is not None:
            run.write_rows = outputs.enter_context(row_writer(Path(rows), overwrite, about))
        if trajectories is not None:
            if rows is not None and Path(rows).resolve() == Path(trajectories).resolve():
                raise InputError(f"{rows}: the rows and the trajectories need a file each")
            writer = trajectory_writer(Path(trajectories), overwrite)
            run.write_trajectory = outputs.enter_context(writer)
        for position, env in enumerate(envs):
            totals = (episodes, regret, episodes if verify == "all" else int(verify))
            run.play_all(env, *(len(range(position, total, len(envs))) for total in totals))

    results = run.results()
    seconds = time.perf_counter() - started
    alone = results[0] if len(results) == 1 else {}
    return {**about, "episodes": episodes, **alone, "results": results, "seconds": seconds}


@dataclass
class _Run:
    entrants: list[Entrant]
    about: dict[str, Any]
    settings: Sequence[float | None]
    episodes: int
    secret: Secret | None
    on_progress: Callable[[float], None]
    write_rows: Callable[[Rows], None] | None = None
    write_trajectory: Callable[..., None] | None = None
    summaries: dict[tuple[str, float | None], Summary] = field(default_factory=dict)

    def results(self) -> list[dict[str, Any]]:
        return [
            {"agent": entrant.name, "value": value, **self.summaries[entrant.name, value].to_dict()}
            for entrant in self.entrants
            for value in self.settings
        ]

    def play_all(self, env: Env, episodes: int, paired: int, checked: int) -> None:
        if not episodes:
            return
        draw = drawer(env, self.about["split"], self.about["seed"], self.secret)
        players = {entrant.name: entrant.player_for(env) for entrant in self.entrants}
        references = {name: entrant(name).player_for(env) for name in REFERENCES if paired}
        size = _chunk_size(episodes)
        for start in range(0, episodes, size):
            stop = min(start + size, episodes)
            # The last chunk is filled up with later scenarios, so that all share one compile.
            chunk = _Chunk(env, np.arange(start, start + size), stop - start, self.about["seed"])
            drawn = draw(chunk.indices)
            to_check = _share(checked, stop, episodes) - _share(checked, start, episodes)
            for value in self.settings:
                scenarios = drawn.scenarios
                turned = (
                    scenarios if value is None else varied(scenarios, self.about["knob"], value)
                )
                setting = drawn._replace(scenarios=turned)
                played = {
                    name: self._play(name, player, chunk, setting, value, to_check)
                    for name, player in players.items()
                }
                if start < paired:
                    self._compare(references, played, chunk.first(paired - start), setting, value)

    def _play(
        self,
        name: str,
        player: Player,
        chunk: "_Chunk",
        draw: Draw,
        value: float | None,
        to_check: int,
    ) -> Rows:
        episodes, rows = chunk.play(player, draw)
        sampled = checking.sample(rows["success"], to_check)
        checking.check_episodes(
            chunk.env, draw.scenarios, episodes, sampled, name, int(chunk.indices[0])
        )
        summary = self.summaries.setdefault((name, value), Summary())
        summary.add(rows)
        summary.verified += sampled.size
        if self.write_rows:
            setting = np.full(chunk.count, np.nan if value is None else float(value))
            self.write_rows({"agent": np.full(chunk.count, name), "value": setting, **rows})
        if self.write_trajectory:
            scenarios = jax.device_get(draw.scenarios)
            for i, index in enumerate(rows["episode"].tolist()):
                labels = {**self.about, "agent": name, "value": value, "episode": index}
                self.write_trajectory(
                    record(chunk.env, row(scenarios, i), episodes.actions_of(i), labels=labels)
                )
        self.on_progress(chunk.count / (self.episodes * len(self.entrants) * len(self.settings)))
        return rows

    def _compare(
        self,
        references: dict[str, Player],
        played: dict[str, Rows],
        chunk: "_Chunk",
        draw: Draw,
        value: float | None,
    ) -> None:
        for reference, player in references.items():
            theirs = played.get(reference) or chunk.play(player, draw)[1]
            theirs = {name: column[: chunk.count] for name, column in theirs.items()}
            for name, ours in played.items():
                self.summaries[name, value].add_regret(reference, theirs, ours)


@dataclass(frozen=True)
class _Chunk:
    env: Env
    indices: np.ndarray  # int[B]
    count: int  # How many of them belong to the sweep.
    seed: int

    def first(self, count: int) -> "_Chunk":
        unit = SMALL_BATCH * jax.local_device_count()
        count = min(count, self.count)
        return _Chunk(self.env, self.indices[: -(-count // unit) * unit], count, self.seed)

    def play(self, player: Player, draw: Draw) -> tuple[Episodes, Rows]:
        if len(draw.shift) > len(self.indices):
            draw = row(jax.device_get(draw), slice(len(self.indices)))
        episodes = player(draw.scenarios, agent_keys(self.indices, self.seed))
        return episodes, episode_rows(self.env, draw, episodes.outcome, self.indices[: self.count])


def _share(total: int, done: int, episodes: int) -> int:
    """How many of `total` checks fall on the first `done` episodes."""
    return -(-min(total, episodes) * done // episodes)


def _chunk_size(episodes: int) -> int:
    """Few sizes, because each is a compile."""
    devices = jax.local_device_count()
    per_device = -(-episodes // devices)
    if per_device > (LARGE_BATCH // 2 if jax.default_backend() == "cpu" else SMALL_BATCH):
        return LARGE_BATCH * devices
    return SMALL_BATCH * devices


def _distinct(entrants: list[Entrant]) -> list[Entrant]:
    names = [entrant.name for entrant in entrants]
    if not names:
        raise InputError("agent: name at least one")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"agent: {name} is named twice")
    return entrants


def _environments(tier: str | Path | Config | None, split: str, observation: str) -> list[Env]:
    if split not in SPLITS:
        raise InputError(f"split: unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if observation == "full":
        raise InputError("observation: full shows the hidden half, so it is never scored")
    if split != "public":
        return list(sources.environments(tier or "hard", observation=observation).values())
    envs: list[Env] = list(sources.public_environments(observation=observation).values())
    if tier is not None:
        size = Config.for_tier(str(tier)).num_components
        envs = [env for env in envs if env.config.num_components == size]
    if not envs:
        raise InputError(f"tier: no public scenario has the size of {tier}")
    return envs


def _tier_name(tier: str | Path | Config | None, split: str) -> str:
    if tier is None:
        return "all" if split == "public" else "hard"
    return "custom" if isinstance(tier, Config) else str(tier)


def _check_counts(episodes: int, seed: int, regret: int, verify: int | str) -> None:
    check_count("episodes", episodes)
    check_count("seed", seed, least=0, most=MAX_SEED)
    check_count("regret", regret, least=0)
    if verify != "all":
        check_count("verify", verify, least=0)
