"""Scores agents on a split, a chunk of episodes at a time, in constant memory."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bdr_jax.core.config import Config, tier_name
from bdr_jax.core.env import Env, check_count
from bdr_jax.core.tables import GENERATOR_VERSION, RULES_VERSION
from bdr_jax.core.trees import row
from bdr_jax.errors import InputError
from bdr_jax.evaluation import checking, sources
from bdr_jax.evaluation.chunks import Chunk, Played, chunk_size
from bdr_jax.evaluation.players import AgentLike, Entrant, Player, entrant_of, entrants_of
from bdr_jax.evaluation.rows import RESULTS_VERSION, row_writer
from bdr_jax.evaluation.secret import Secret, load_secret
from bdr_jax.evaluation.splits import MAX_SEED, SPLITS, drawer, is_from_file
from bdr_jax.evaluation.statistics import Rows, Summary
from bdr_jax.evaluation.threads import in_order, useful_threads
from bdr_jax.evaluation.trajectories import record, trajectory_writer
from bdr_jax.evaluation.variation import checked_variation, varied

DEFAULT_EPISODES = 1000
REFERENCES = ("bayes", "oracle")


def sweep(
    agents: AgentLike | Sequence[AgentLike],
    tier: str | Path | Config | None = None,
    *,
    split: str = "test",
    episodes: int | None = None,
    seed: int = 0,
    observation: str | None = None,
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
    entrants = _distinct([entrant for agent in listed for entrant in entrants_of(agent)])
    if tier is None and split != "public":
        tier = _trained_on(entrants, "config", "tier")
    observation = observation or _trained_on(entrants, "observation", "observation") or "ledger"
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
        players = {entrant.name: entrant.player_for(env) for entrant in self.entrants}
        references = {name: entrant_of(name).player_for(env) for name in REFERENCES if paired}

        def play(chunk: Chunk) -> tuple[Chunk, dict[str, Played], dict[str, Rows]]:
            played = {name: chunk.play(player) for name, player in players.items()}
            return chunk, played, _reference_rows(references, played, chunk, paired - chunk.start)

        threads = useful_threads() if all(e.is_thread_safe for e in self.entrants) else 1
        with closing(in_order(play, self._chunks(env, episodes), threads)) as finished:
            for chunk, played, reference_rows in finished:
                for name, ours in played.items():
                    self._record(name, chunk, ours, chunk.share(checked, episodes))
                    for reference, theirs in reference_rows.items():
                        self.summaries[name, chunk.value].add_regret(reference, theirs, ours.rows)

    def _chunks(self, env: Env, episodes: int) -> Iterator[Chunk]:
        seed, size = self.about["seed"], chunk_size(episodes)
        draw = drawer(env, self.about["split"], seed, self.secret)
        for start in range(0, episodes, size):
            # The last chunk is filled up with later scenarios, so that all share one compile.
            indices = np.arange(start, start + size)
            drawn = draw(indices)
            for value in self.settings:
                turned = drawn.scenarios
                if value is not None:
                    turned = varied(turned, self.about["knob"], value)
                count = min(size, episodes - start)
                yield Chunk(env, drawn._replace(scenarios=turned), indices, count, seed, value)

    def _record(self, name: str, chunk: Chunk, played: Played, to_check: int) -> None:
        (episodes, rows), value = played, chunk.value
        sampled = checking.sample(rows["success"], to_check)
        checking.check_episodes(
            chunk.env, chunk.draw.scenarios, episodes, sampled, name, chunk.start
        )
        summary = self.summaries.setdefault((name, value), Summary())
        summary.add(rows)
        summary.verified += sampled.size
        if self.write_rows:
            setting = np.full(chunk.count, np.nan if value is None else float(value))
            self.write_rows({"agent": np.full(chunk.count, name), "value": setting, **rows})
        if self.write_trajectory:
            scenarios = jax.device_get(chunk.draw.scenarios)
            for i, index in enumerate(rows["episode"].tolist()):
                labels = {**self.about, "agent": name, "value": value, "episode": index}
                self.write_trajectory(
                    record(chunk.env, row(scenarios, i), episodes.actions_of(i), labels=labels)
                )
        self.on_progress(chunk.count / (self.episodes * len(self.entrants) * len(self.settings)))


def _reference_rows(
    references: dict[str, Player], played: dict[str, Played], chunk: Chunk, paired: int
) -> dict[str, Rows]:
    """The rows of each reference on the chunk's first `paired` episodes."""
    if paired <= 0:
        return {}
    chunk, found = chunk.first(paired), dict[str, Rows]()
    for name, player in references.items():
        rows = (played.get(name) or chunk.play(player)).rows
        found[name] = {field: column[: chunk.count] for field, column in rows.items()}
    return found


def _distinct(entrants: list[Entrant]) -> list[Entrant]:
    names = [entrant.name for entrant in entrants]
    if not names:
        raise InputError("agent: name at least one")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"agent: {name} is named twice")
    return entrants


def _trained_on(entrants: list[Entrant], field: str, option: str) -> Any:
    """What the policies from files have in common, or None if there are none."""
    values = [getattr(entrant.policy, field) for entrant in entrants if entrant.policy]
    if any(value != values[0] for value in values):
        raise InputError(f"{option}: the policies were trained on different ones; choose one")
    return values[0] if values else None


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
    return tier_name(tier) if isinstance(tier, Config) else str(tier)


def _check_counts(episodes: int, seed: int, regret: int, verify: int | str) -> None:
    check_count("episodes", episodes)
    check_count("seed", seed, least=0, most=MAX_SEED)
    check_count("regret", regret, least=0)
    if verify != "all":
        check_count("verify", verify, least=0)
