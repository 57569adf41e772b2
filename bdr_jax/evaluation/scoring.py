"""Plays a sweep's agents in turn, a chunk at a time, and verifies and totals their episodes."""

import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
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
    Cut,
    Dealer,
    Played,
    grouping_pays,
    in_order,
    play_group,
    useful_threads,
)
from bdr_jax.evaluation.external_agents import COUNTS, Attempts, AttemptTotals, Case
from bdr_jax.evaluation.lineup import Lineup
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.players import LADDER, Entrant, Player, entrant_of
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.evaluation.sharing.batches import Batch
from bdr_jax.evaluation.sharing.workload import Workload
from bdr_jax.evaluation.statistics import Rows, Summary
from bdr_jax.reference.verifier import verify
from bdr_jax.scenarios.secret import Secret
from bdr_jax.trajectories import Trajectory, record

# These play alike in a batch of any size.
_QUICK = ("random", "blind", "alarm", "script", "script-0.1")
_ALWAYS_FIT = set(LADDER) - set(SHIPPED)

Entry = tuple[str, float | None]  # An agent's name, and the knob's value.
# Gets each batch's rows, and a function from a position among them to that episode's trajectory.
Keeper = Callable[[Rows, Callable[[int], Trajectory]], None]


class Part(NamedTuple):
    """An environment, and how many of the sweep's episodes fall on it."""

    number: int
    env: Env
    episodes: int
    paired: int
    checked: int


@dataclass
class Scorer:
    lineup: Lineup
    about: dict[str, Any]
    settings: Sequence[float | None]
    parts: list[Part]
    secret: Secret | None
    on_progress: Callable[[float], None]
    references: tuple[str, ...]  # The built-in agents that regret is measured against.
    workload: Workload
    keepers: list[Keeper] = field(default_factory=list)
    summaries: dict[Entry, Summary] = field(default_factory=dict)
    attempts: Attempts = field(default_factory=dict)
    outside_settings: dict[str, Any] = field(default_factory=dict)
    attempt_totals: dict[Entry, AttemptTotals] = field(default_factory=dict)

    def play(self, overwrite: bool, on_scored: Callable[[list[dict[str, Any]]], None]) -> None:
        """`on_scored` is given each agent's results as soon as they stand, without regret.

        Of several hosts, only the leader has results.
        """
        self._play_outside(overwrite)
        names, entrants, remotes = self.lineup.names, self.lineup.entrants, self.lineup.remotes
        # Some agents may be refused, which the user should hear before the others have played.
        first, doubtful = self.parts[0].env, [n for n in entrants if n not in _ALWAYS_FIT]
        ready = {name: entrants[name].player_for(first) for name in doubtful}
        for name in (name for name in doubtful if name in remotes and name != names[0]):
            remotes[name].check(first)
        for name in names:
            if name in remotes:
                remotes[name].start(self.settings[0])
            for part in self.parts:
                if name in entrants:
                    player = ready.pop(name, None) or entrants[name].player_for(part.env)
                    self._score(entrants[name], player, part)
                else:
                    self._score_outside(name, part)
            if name in remotes:
                remotes[name].stop()
            if self.workload.team.leads:
                on_scored(self.results([name]))
        for reference in self._references:
            if reference not in names:
                self._play_paired(entrant_of(reference))
            for name, value in (entry for entry in self.summaries if entry[0] in names):
                self.summaries[name, value].add_regret(reference, self.summaries[reference, value])

    def results(self, names: Sequence[str]) -> list[dict[str, Any]]:
        def figures(entry: Entry) -> dict[str, Any]:
            further = self.attempt_totals[entry].to_dict() if entry in self.attempt_totals else {}
            summary = self.summaries[entry]
            return summary.to_dict() | {"first_fault": summary.first_fault or None} | further

        return [
            {"agent": name, "value": value, **self._labels(name), **figures((name, value))}
            for name in names
            for value in self.settings
        ]

    def _labels(self, name: str) -> dict[str, Any]:
        entrant = self.lineup.entrants.get(name)
        return {**labels_of(entrant.aids if entrant else None), "sealed": self.lineup.seals(name)}

    @property
    def _references(self) -> tuple[str, ...]:
        return self.references if self.parts[0].paired else ()

    @functools.cached_property
    def _total_episodes(self) -> int:
        """Of all agents, and of the references that play for regret alone."""
        names = self.lineup.names
        unswept = len(set(self._references) - set(names))
        return len(self.settings) * sum(
            len(names) * part.episodes + unswept * part.paired for part in self.parts
        )

    def _dealer(self, part: Part) -> Dealer:
        """Scenarios are drawn anew for each agent, which is cheap, and keeps memory flat."""
        size = self.workload.batching.size(part.episodes, part.env.config.num_components)
        split, seed, knob = (self.about[name] for name in ("split", "seed", "knob"))
        return Dealer(part.env, split, seed, self.secret, size, knob)

    def _play_outside(self, overwrite: bool) -> None:
        """All scenarios at once, so that a slow endpoint is kept busy."""
        if (outsider := self.lineup.outsider) is None:
            return
        cases = dict[Case, tuple[Env, Scenario]]()
        for part in self.parts:
            dealer = self._dealer(part)
            for chunk in map(dealer.chunk, dealer.cuts(part.episodes, self.settings)):
                env, scenarios = part.env, jax.device_get(chunk.draw.scenarios)
                cases |= {case: (env, row(scenarios, i)) for i, case in enumerate(chunk.cases)}
        share = 1 / (len(cases) * len(outsider._arms()) * outsider.attempts)
        self.attempts, self.outside_settings = outsider._play(
            cases, self.about, overwrite, lambda: self.on_progress(share)
        )

    def _score_outside(self, name: str, part: Part) -> None:
        assert self.lineup.outsider is not None
        dealer = self._dealer(part)
        for cut in dealer.cuts(part.episodes, self.settings):
            chunk = dealer.chunk(cut)
            by_case = [self.attempts[name, case] for case in chunk.cases]
            rounds = [chunk.replay(attempts) for attempts in zip(*by_case, strict=True)]
            blank = AttemptTotals(self.lineup.outsider.attempts, self.outside_settings)
            totals = self.attempt_totals.setdefault((name, cut.value), blank)
            totals.add([r.rows for r in rounds], [a for attempts in by_case for a in attempts])
            self._add(name, part, dealer, cut, [_verified(name, part, chunk, r) for r in rounds])

    def _score(self, entrant: Entrant, player: Player, part: Part) -> None:
        dealer, batching = self._dealer(part), self.workload.batching
        size = batching.smallest if entrant.is_planner and batching.on_cpu else dealer.size
        quick = set(_QUICK) & self.lineup.entrants.keys() - self.lineup.remotes.keys()
        count = -(-part.episodes // size) * len(self.settings) // self.workload.team.size
        grouped = entrant.name in quick and grouping_pays(count, size, len(quick))
        with closing(self._batches(entrant, player, part, dealer, size, grouped)) as batches:
            for cut, batch in batches:
                self._add(entrant.name, part, dealer, cut, [batch])

    def _play_paired(self, entrant: Entrant) -> None:
        """For a reference that is not swept."""
        batching = self.workload.batching
        for part in (part for part in self.parts if part.paired):
            dealer, player = self._dealer(part), entrant.player_for(part.env)
            size = batching.smallest * (
                1 if batching.on_cpu else -(-part.paired // batching.smallest)
            )
            paired = part._replace(episodes=part.paired, checked=0)
            with closing(self._batches(entrant, player, paired, dealer, size)) as batches:
                for cut, batch in batches:
                    self._summary(entrant.name, cut).keep_paired([batch.rows], cut.episodes)

    def _batches(
        self,
        entrant: Entrant,
        player: Player,
        part: Part,
        dealer: Dealer,
        size: int,
        grouped: bool = False,
    ) -> Generator[tuple[Cut, Batch], None, None]:
        """Whichever host played them, and whenever."""

        def play_together(group: list[Chunk]) -> Iterator[tuple[Chunk, Played]]:
            played = play_group(group, player) if grouped else [group[0].play(player)]
            return zip(group, played, strict=True)

        def play(cuts: Iterator[Cut]) -> Generator[Batch, None, None]:
            chunks = map(dealer.chunk, cuts)
            groups = iter(lambda: list(itertools.islice(chunks, GROUP if grouped else 1)), [])
            threads = useful_threads() if entrant.is_thread_safe else 1
            with closing(in_order(play_together, groups, threads, entrant.is_slow)) as finished:
                for chunk, played in itertools.chain.from_iterable(finished):
                    yield _verified(entrant.name, part, chunk, played)

        cuts = functools.partial(dealer.cuts, part.episodes, self.settings, size)
        with closing(self.workload.batches(entrant.name, part.number, cuts, play)) as batches:
            for cut, batch in batches:
                yield cut, batch
                if self.lineup.outsider is None:  # Beside a model's turns, the rest takes no time.
                    self.on_progress(cut.episodes / self._total_episodes)

    def _summary(self, name: str, cut: Cut, repeats: int = 1) -> Summary:
        modes = FailureMode.possible(any(part.env.config.order for part in self.parts))
        return self.summaries.setdefault((name, cut.value), Summary(modes, repeats))

    def _add(self, name: str, part: Part, dealer: Dealer, cut: Cut, rounds: list[Batch]) -> None:
        """Each round is one attempt at the cut's scenarios."""
        summary = self._summary(name, cut, len(rounds))
        for attempt, batch in enumerate(rounds):
            summary.add(batch.rows)
            summary.verified += batch.verified
            summary.first_fault = summary.first_fault or batch.fault
            if self.keepers:
                self._keep(name, attempt, dealer, cut, batch)
        summary.keep_paired([batch.rows for batch in rounds], part.paired - cut.start)

    def _keep(self, name: str, attempt: int, dealer: Dealer, cut: Cut, batch: Batch) -> None:
        outsider, labels = self.lineup.outsider, self._labels(name)
        numbered = {"attempt": attempt} if outsider else {}
        heads = {"agent": name, "value": np.nan if cut.value is None else float(cut.value)}
        if outsider:  # A file has one set of columns for all its agents.
            heads |= numbered | dict.fromkeys(COUNTS, 0)
        tails = {"training": labels["training"] or "", "sealed": labels["sealed"]}
        before, after = (
            {k: np.full(cut.episodes, v) for k, v in d.items()} for d in (heads, tails)
        )
        scenarios = functools.cache(lambda: jax.device_get(dealer.chunk(cut).draw.scenarios))

        def trajectory(i: int) -> Trajectory:
            which = {"agent": name, "value": cut.value, "episode": cut.start + i, **numbered}
            seal = {"sealed": True} if labels["sealed"] else {}
            actions = batch.actions[i, : batch.rows["steps"][i]].tolist()
            return record(
                dealer.env, row(scenarios(), i), actions, labels=self.about | which | seal
            )

        for keep in self.keepers:
            keep(before | dict(batch.rows) | after, trajectory)


def _verified(name: str, part: Part, chunk: Chunk, played: Played) -> Batch:
    counted, share = (
        row(played.episodes, slice(chunk.count)),
        chunk.share(part.checked, part.episodes),
    )
    verify_sample(chunk.env, chunk.draw.scenarios, counted, share, name, chunk.start)
    return Batch(played.rows, counted.actions, share, counted.fault)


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
