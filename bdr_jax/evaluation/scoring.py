"""Plays a sweep's agents in turn, a chunk at a time, and verifies and totals their episodes."""

import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_agents.ppo.policy import SHIPPED
from bdr_agents.ppo.settings import labels_of
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import Disagreement
from bdr_jax.evaluation.chunks import (
    GROUP,
    Chunk,
    Played,
    chunk_size,
    chunks_of,
    grouping_pays,
    in_order,
    play_group,
    useful_threads,
)
from bdr_jax.evaluation.external_agents import COUNTS, Attempts, AttemptTotals, Case, OutsideAgent
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.players import LADDER, Entrant, Player, entrant_of
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.evaluation.statistics import Rows, Summary
from bdr_jax.evaluation.variation import varied
from bdr_jax.reference.verifier import verify
from bdr_jax.scenarios.secret import Secret
from bdr_jax.trajectories import record

# These play alike in a batch of any size.
_QUICK = ("random", "blind", "alarm", "script", "script-0.1")
_ALWAYS_FIT = set(LADDER) - set(SHIPPED)

Entry = tuple[str, float | None]  # An agent's name, and the knob's value.


class Part(NamedTuple):
    """An environment, and how many of the sweep's episodes fall on it."""

    env: Env
    episodes: int
    paired: int
    checked: int


@dataclass
class Scorer:
    names: list[str]  # Of all entries, in the order of the results.
    entrants: list[Entrant]
    outsider: OutsideAgent | None
    about: dict[str, Any]
    settings: Sequence[float | None]
    parts: list[Part]
    secret: Secret | None
    on_progress: Callable[[float], None]
    references: tuple[str, ...]  # The built-in agents that regret is measured against.
    write_rows: Callable[[Rows], None] | None = None
    write_trajectory: Callable[..., None] | None = None
    summaries: dict[Entry, Summary] = field(default_factory=dict)
    attempts: Attempts = field(default_factory=dict)
    outside_settings: dict[str, Any] = field(default_factory=dict)
    attempt_totals: dict[Entry, AttemptTotals] = field(default_factory=dict)

    def play(self, overwrite: bool, on_scored: Callable[[list[dict[str, Any]]], None]) -> None:
        """`on_scored` is given each agent's results as soon as they stand, without regret."""
        self._play_outside(overwrite)
        entrants = {entrant.name: entrant for entrant in self.entrants}
        # Some agents may be refused, which the user should hear before the others have played.
        first = self.parts[0].env
        ready = {
            name: e.player_for(first) for name, e in entrants.items() if name not in _ALWAYS_FIT
        }
        for name in self.names:
            for part in self.parts:
                if name in entrants:
                    player = ready.pop(name, None) or entrants[name].player_for(part.env)
                    self._score(entrants[name], player, part)
                else:
                    for chunk in self._chunks(part):
                        self._add(name, part, chunk, self._replayed(name, chunk))
            on_scored(self.results([name]))
        for reference in self._references:
            if reference not in self.names:
                self._play_paired(entrant_of(reference))
            for name, value in itertools.product(self.names, self.settings):
                self.summaries[name, value].add_regret(reference, self.summaries[reference, value])

    def results(self, names: Sequence[str]) -> list[dict[str, Any]]:
        def figures(entry: Entry) -> dict[str, Any]:
            further = self.attempt_totals[entry].to_dict() if entry in self.attempt_totals else {}
            return self.summaries[entry].to_dict() | further

        return [
            {"agent": name, "value": value, **self._labels(name), **figures((name, value))}
            for name in names
            for value in self.settings
        ]

    def _labels(self, name: str) -> dict[str, Any]:
        return labels_of(next((e.aids for e in self.entrants if e.name == name), None))

    @property
    def _references(self) -> tuple[str, ...]:
        return self.references if self.parts[0].paired else ()

    @functools.cached_property
    def _total_episodes(self) -> int:
        """Of all agents, and of the references that play for regret alone."""
        unswept = len(set(self._references) - set(self.names))
        return len(self.settings) * sum(
            len(self.names) * part.episodes + unswept * part.paired for part in self.parts
        )

    def _play_outside(self, overwrite: bool) -> None:
        """All scenarios at once, so that a slow endpoint is kept busy."""
        if self.outsider is None:
            return
        cases = dict[Case, tuple[Env, Scenario]]()
        for part in self.parts:
            for chunk in self._chunks(part):
                env, scenarios = part.env, jax.device_get(chunk.draw.scenarios)
                cases |= {case: (env, row(scenarios, i)) for i, case in enumerate(chunk.cases)}
        share = 1 / (len(cases) * len(self.outsider._arms()) * self.outsider.attempts)
        self.attempts, self.outside_settings = self.outsider._play(
            cases, self.about, overwrite, lambda: self.on_progress(share)
        )

    def _score(self, entrant: Entrant, player: Player, part: Part) -> None:
        size, quick = (
            chunk_size(part.episodes, part.env.config.num_components),
            set(_QUICK) & set(self.names),
        )
        count = -(-part.episodes // size) * len(self.settings)
        grouped = entrant.name in quick and grouping_pays(count, size, len(quick))
        with closing(self._played(entrant, player, self._chunks(part), grouped)) as finished:
            for chunk, played in finished:
                self._add(entrant.name, part, chunk, [played])

    def _play_paired(self, entrant: Entrant) -> None:
        """For a reference that is not swept."""
        for part in (part for part in self.parts if part.paired):
            chunks = self._paired_chunks(part)
            with closing(self._played(entrant, entrant.player_for(part.env), chunks)) as finished:
                for chunk, played in finished:
                    self._summary(entrant.name, chunk).keep_paired([played.rows], chunk.count)

    def _summary(self, name: str, chunk: Chunk, repeats: int = 1) -> Summary:
        modes = FailureMode.possible(any(part.env.config.order for part in self.parts))
        return self.summaries.setdefault((name, chunk.value), Summary(modes, repeats))

    def _played(
        self, entrant: Entrant, player: Player, chunks: Iterator[Chunk], grouped: bool = False
    ) -> Generator[tuple[Chunk, Played], None, None]:
        def play(group: list[Chunk]) -> Iterator[tuple[Chunk, Played]]:
            played = play_group(group, player) if grouped else [group[0].play(player)]
            return zip(group, played, strict=True)

        groups = iter(lambda: list(itertools.islice(chunks, GROUP if grouped else 1)), [])
        threads = useful_threads() if entrant.is_thread_safe else 1
        with closing(in_order(play, groups, threads, entrant.is_slow)) as finished:
            for chunk, played in itertools.chain.from_iterable(finished):
                yield chunk, played
                if self.outsider is None:  # Beside a model's turns, the rest takes no time.
                    self.on_progress(chunk.count / self._total_episodes)

    def _paired_chunks(self, part: Part) -> Iterator[Chunk]:
        for chunk in self._chunks(part):
            if chunk.start >= part.paired:
                return
            yield chunk.first(part.paired - chunk.start)

    def _chunks(self, part: Part) -> Iterator[Chunk]:
        """Drawn anew for each agent, which is cheap beside playing, and keeps memory flat."""
        split, seed = self.about["split"], self.about["seed"]
        for chunk in chunks_of(part.env, split, part.episodes, seed, self.secret):
            for value in self.settings:
                turned = chunk.draw.scenarios
                if value is not None:
                    turned = varied(turned, self.about["knob"], value)
                yield replace(chunk, draw=chunk.draw._replace(scenarios=turned), value=value)

    def _replayed(self, name: str, chunk: Chunk) -> list[Played]:
        assert self.outsider is not None
        by_case = [self.attempts[name, case] for case in chunk.cases]
        rounds = [chunk.replay(attempts) for attempts in zip(*by_case, strict=True)]
        blank = AttemptTotals(self.outsider.attempts, self.outside_settings)
        totals = self.attempt_totals.setdefault((name, chunk.value), blank)
        totals.add([each.rows for each in rounds], [a for attempts in by_case for a in attempts])
        return rounds

    def _add(self, name: str, part: Part, chunk: Chunk, rounds: list[Played]) -> None:
        summary = self._summary(name, chunk, len(rounds))
        for attempt, played in enumerate(rounds):
            self._record(name, attempt, chunk, played, chunk.share(part.checked, part.episodes))
        summary.keep_paired([played.rows for played in rounds], part.paired - chunk.start)

    def _record(self, name: str, attempt: int, chunk: Chunk, played: Played, to_check: int) -> None:
        (episodes, rows), value = played, chunk.value
        summary = self.summaries[name, value]
        summary.add(rows)
        counted = row(episodes, slice(chunk.count))
        verify_sample(chunk.env, chunk.draw.scenarios, counted, to_check, name, chunk.start)
        summary.verified += to_check
        numbered = {"attempt": attempt} if self.outsider else {}
        if self.write_rows:
            setting = np.nan if value is None else float(value)
            heads = {"agent": name, "value": setting, **numbered}
            if self.outsider:  # A file has one set of columns for all its agents.
                heads |= dict.fromkeys(COUNTS, 0)
            columns = {k: np.full(chunk.count, v) for k, v in heads.items()} | dict(rows)
            training = np.full(chunk.count, self._labels(name)["training"] or "")
            self.write_rows(columns | {"training": training})
        if self.write_trajectory:
            scenarios = jax.device_get(chunk.draw.scenarios)
            for i, index in enumerate(rows["episode"].tolist()):
                labels = {**self.about, "agent": name, "value": value, "episode": index, **numbered}
                self.write_trajectory(
                    record(chunk.env, row(scenarios, i), episodes.actions_of(i), labels=labels)
                )


def verify_sample(
    env: Env, scenarios: Scenario, episodes: Episodes, count: int, who: str, first: int = 0
) -> None:
    """Raises `Disagreement` unless the Verifier gives the core's report of `count` episodes."""
    won, scenarios = episodes.won, jax.device_get(scenarios) if count else scenarios
    # Wins and losses in turn, so that rare ones of either kind are checked.
    rank = np.where(won, np.cumsum(won), np.cumsum(~won))
    for position in np.sort(np.argsort(rank, kind="stable")[:count]).tolist():
        verdict = verify(env, row(scenarios, position), episodes.actions_of(position))
        checked = verdict.report | {"success": verdict.success}
        for name, value in row(episodes.outcome.report, position).to_dict().items():
            is_close = isinstance(value, float) and math.isclose(value, checked[name], abs_tol=1e-5)
            if not is_close and value != checked[name]:
                raise Disagreement(
                    f"the Verifier disagrees on episode {first + position} of {who}: "
                    f"{name} is {value} in the core and {checked[name]} in the replay"
                )
