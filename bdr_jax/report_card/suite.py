"""Sweeps an agent and the ladder over the same episodes of several tiers and splits."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_agents.ppo.policy import SHIPPED, shipped_policy
from bdr_jax.core.config import CLASSIC_TIERS
from bdr_jax.errors import InputError
from bdr_jax.evaluation.lineup import baselines_of
from bdr_jax.evaluation.players import LADDER
from bdr_jax.evaluation.statistics import Mean, Rows
from bdr_jax.evaluation.sweep import sweep
from bdr_jax.scenarios.lookup import split_environments
from bdr_jax.scenarios.secret import load_secret
from bdr_jax.scenarios.splits import drawer
from bdr_jax.trajectories import Trajectory
from bdr_jax.versions import RESULTS, __version__

TIERS = (*CLASSIC_TIERS, "frontier")
SPLITS = ("test", "shifted")
# On `frontier`, these two would take longer than all the others.
BASELINES = tuple(name for name in LADDER if name not in ("blind", "no-recovery"))
_WON = ""  # A win's failure mode.


class Example(NamedTuple):
    episode: int
    failure_mode: str
    trajectory: Trajectory


@dataclass
class Section:
    """One tier and split."""

    tier: str
    split: str
    agent: dict[str, Any] | None = None  # What its sweep returned, unless it was refused.
    ladder: dict[str, Any] | None = None
    leads: dict[str, Any] = field(default_factory=dict)  # In success, over each baseline.
    refusal: str | None = None
    examples: list[Example] = field(default_factory=list)


@dataclass
class Card:
    name: str
    sections: list[Section]

    @property
    def warnings(self) -> list[str]:
        """One that holds for several sections is given once."""
        places = defaultdict[str, list[str]](list)
        for section in self.sections:
            texts = (
                section.agent["warnings"] if section.agent else [f"not scored: {section.refusal}"]
            )
            for text in texts:
                places[text].append(f"{section.tier}, {section.split}")
        return [f"On {'; '.join(where)}: {text}" for text, where in places.items()]

    def to_dict(self) -> dict[str, Any]:
        sections = [{k: v for k, v in vars(s).items() if k != "examples"} for s in self.sections]
        versions = {"results_version": RESULTS.current, "release": __version__}
        return {**versions, "agent": self.name, "sections": sections, "warnings": self.warnings}


@dataclass
class _Watcher:
    """Keeps which episodes each agent won, and a way to the first that ended in each way."""

    wins: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    firsts: dict[str, Callable[[], Example]] = field(default_factory=dict)

    def __call__(self, rows: Rows, trajectory: Callable[[int], Trajectory]) -> None:
        self.wins[str(rows["agent"][0])].append(rows["success"])

        def example(i: int) -> Callable[[], Example]:
            return lambda: Example(int(rows["episode"][i]), str(modes[i]), trajectory(i))

        modes = rows["failure_mode"]
        # A recovery makes the most telling episode, and a forfeit at once makes none.
        for i in np.argsort(rows["recoveries"] == 0, kind="stable").tolist():
            if rows["steps"][i] and modes[i] not in self.firsts:
                self.firsts[str(modes[i])] = example(i)

    def success(self) -> dict[str, np.ndarray]:
        """float[E], by agent."""
        return {name: np.concatenate(wins).astype(float) for name, wins in self.wins.items()}


def play_suite(
    entrant: dict[str, Any],
    tiers: Sequence[str],
    splits: Sequence[str],
    against: Sequence[str],
    terms: dict[str, Any],
    on_progress: Callable[[float, str], None],
) -> Card:
    """`entrant` and `terms` are keywords of `sweep`. The ladder plays on the `terms` alone.

    A tier that the agent cannot play is noted, so that its other scores are not lost.
    """
    tiers, splits = list(dict.fromkeys(tiers)), list(dict.fromkeys(splits))
    baselines = _checked(tiers, splits, against, terms["secret_file"])
    sections = [Section(tier, split) for tier in tiers for split in splits]
    # Each tier's viewer is a compile. A `hidden` episode would give its scenario away.
    illustrated = {"hard" if "hard" in tiers else tiers[0], tiers[-1]}
    shown_split = next((split for split in splits if split != "hidden"), None)
    for done, section in enumerate(sections):
        if section.split == splits[0]:
            jax.clear_caches()  # Code for all tiers at once would use up a process's memory maps.
        on_progress(done / len(sections), f"{section.tier}, {section.split}")
        is_shown = section.tier in illustrated and section.split == shown_split
        _play(section, entrant, baselines, terms, is_shown)
    if not any(section.agent for section in sections):
        raise InputError(f"agent: {sections[0].refusal}")
    return Card([*entrant["agents"], *entrant["agent_command"]][0], sections)


def _checked(
    tiers: Sequence[str], splits: Sequence[str], against: Sequence[str], secret_file: Any
) -> list[str]:
    """Refuses now what would stop the suite part-way. Gives the baselines' proper names."""
    baselines = baselines_of("against", against)
    for tier, split in itertools.product(tiers, splits):
        env = split_environments(tier, split, "ledger")[0]
        drawer(env, split)
        for name in SHIPPED.keys() & baselines:
            shipped_policy(name, env.config)
    if "hidden" in splits:
        load_secret(secret_file)
    return baselines


def _play(
    section: Section,
    entrant: dict[str, Any],
    baselines: Sequence[str],
    terms: dict[str, Any],
    is_shown: bool,
) -> None:
    ours, theirs = _Watcher(), _Watcher()
    terms = {**terms, "tier": section.tier, "split": section.split, "regret": 0}
    terms["_on_scored"] = lambda scored: None  # The card gives the warnings.
    try:
        result = section.agent = sweep(**entrant, **terms, _keeper=ours)
    except InputError as error:
        if not str(error).startswith("agent: "):
            raise
        section.refusal = str(error).removeprefix("agent: ")
        return
    if others := [name for name in baselines if name not in ours.wins]:
        terms["observation"] = result["observation"]
        section.ladder = sweep(others, **terms, _keeper=theirs)
    won = np.mean(list(ours.success().values()), axis=0)  # A run may have several seeds.
    section.leads = {name: Mean().add(won - w).to_dict() for name, w in theirs.success().items()}
    if is_shown:
        lost = result["results"][0]["failure_modes"]
        causes = [cause for cause in lost if cause in ours.firsts]
        commonest = sorted(causes, key=lambda cause: -lost[cause])[:1]
        section.examples = [ours.firsts[m]() for m in (_WON, *commonest) if m in ours.firsts]
