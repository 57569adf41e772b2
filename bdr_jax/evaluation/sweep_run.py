"""Plays a sweep's agents a chunk of episodes at a time, and keeps the totals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.trees import row
from bdr_jax.evaluation import checking
from bdr_jax.evaluation.chunks import Chunk, Played, chunk_size
from bdr_jax.evaluation.outside import COUNTS, Attempts, AttemptTotals, Case, OutsideAgent
from bdr_jax.evaluation.players import Entrant, Player, entrant_of
from bdr_jax.evaluation.secret import Secret
from bdr_jax.evaluation.splits import drawer
from bdr_jax.evaluation.statistics import Rows, Summary
from bdr_jax.evaluation.threads import in_order, useful_threads
from bdr_jax.evaluation.trajectories import record
from bdr_jax.evaluation.variation import varied

REFERENCES = ("bayes", "oracle")

Entry = tuple[str, float | None]  # An agent's name, and the knob's value.


@dataclass
class Run:
    names: list[str]  # Of all entries, in the order of the results.
    entrants: list[Entrant]
    outsider: OutsideAgent | None
    about: dict[str, Any]
    settings: Sequence[float | None]
    episodes: int
    secret: Secret | None
    on_progress: Callable[[float], None]
    write_rows: Callable[[Rows], None] | None = None
    write_trajectory: Callable[..., None] | None = None
    summaries: dict[Entry, Summary] = field(default_factory=dict)
    attempts: Attempts = field(default_factory=dict)
    attempt_totals: dict[Entry, AttemptTotals] = field(default_factory=dict)

    def results(self) -> list[dict[str, Any]]:
        def figures(entry: Entry) -> dict[str, Any]:
            further = self.attempt_totals[entry].to_dict() if entry in self.attempt_totals else {}
            return self.summaries[entry].to_dict() | further

        return [
            {"agent": name, "value": value, **figures((name, value))}
            for name in self.names
            for value in self.settings
        ]

    def play_outside(self, counts: Sequence[tuple[Env, int]], overwrite: bool) -> None:
        """All scenarios at once, so that a slow endpoint is kept busy."""
        if self.outsider is None:
            return
        cases = dict[Case, tuple[Env, Scenario]]()
        for env, episodes in counts:
            for chunk in self._chunks(env, episodes):
                scenarios = jax.device_get(chunk.draw.scenarios)
                cases |= {case: (env, row(scenarios, i)) for i, case in enumerate(chunk.cases)}
        share = 1 / (len(cases) * len(self.outsider._arms()) * self.outsider.attempts)
        self.attempts = self.outsider._play(
            cases, self.about, overwrite, lambda: self.on_progress(share)
        )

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
                for name in self.names:
                    rounds = [played[name]] if name in played else self._replayed(name, chunk)
                    entry = name, chunk.value
                    summary = self.summaries.setdefault(entry, Summary(len(rounds)))
                    for attempt, ours in enumerate(rounds):
                        self._record(name, attempt, chunk, ours, chunk.share(checked, episodes))
                    for reference, theirs in reference_rows.items():
                        summary.add_regret(reference, theirs, [ours.rows for ours in rounds])
                if self.outsider is None:  # Beside a model's turns, the rest takes no time.
                    self.on_progress(chunk.count / (self.episodes * len(self.settings)))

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

    def _replayed(self, name: str, chunk: Chunk) -> list[Played]:
        assert self.outsider is not None
        by_case = [self.attempts[name, case] for case in chunk.cases]
        rounds = [chunk.replay(attempts) for attempts in zip(*by_case, strict=True)]
        totals = self.attempt_totals.setdefault((name, chunk.value), AttemptTotals(self.outsider))
        totals.add([each.rows for each in rounds], [a for attempts in by_case for a in attempts])
        return rounds

    def _record(self, name: str, attempt: int, chunk: Chunk, played: Played, to_check: int) -> None:
        (episodes, rows), value = played, chunk.value
        sampled = checking.sample(rows["success"], to_check)
        checking.check_episodes(
            chunk.env, chunk.draw.scenarios, episodes, sampled, name, chunk.start
        )
        summary = self.summaries[name, value]
        summary.add(rows)
        summary.verified += sampled.size
        numbered = {"attempt": attempt} if self.outsider else {}
        if self.write_rows:
            setting = np.nan if value is None else float(value)
            heads = {"agent": name, "value": setting, **numbered}
            if self.outsider:  # A file has one set of columns for all its agents.
                heads |= dict.fromkeys(COUNTS, 0)
            self.write_rows({k: np.full(chunk.count, v) for k, v in heads.items()} | dict(rows))
        if self.write_trajectory:
            scenarios = jax.device_get(chunk.draw.scenarios)
            for i, index in enumerate(rows["episode"].tolist()):
                labels = {**self.about, "agent": name, "value": value, "episode": index, **numbered}
                self.write_trajectory(
                    record(chunk.env, row(scenarios, i), episodes.actions_of(i), labels=labels)
                )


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
