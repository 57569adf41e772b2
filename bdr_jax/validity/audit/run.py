"""Runs the audit's checks on one environment."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import Disagreement
from bdr_jax.evaluation.players import SMALL_BATCH
from bdr_jax.evaluation.rollout import Episodes, joined
from bdr_jax.limits import OneOf, check_count
from bdr_jax.scenarios import lookup
from bdr_jax.scenarios.splits import is_from_file
from bdr_jax.validity.audit.calibration import calibration
from bdr_jax.validity.audit.classifier import first_look
from bdr_jax.validity.audit.depth import deep_ablations, deep_ladder
from bdr_jax.validity.audit.farming import farming, unearned_bonus
from bdr_jax.validity.audit.ladder import ablations, ladder
from bdr_jax.validity.audit.leaks import leaks, overlap
from bdr_jax.validity.audit.measurements import Finding, Sample
from bdr_jax.versions import GENERATOR, RULES

CHECKS = ("ladder", "ablations", "calibration", "farming", "leaks", "classifier", "overlap")
DEFAULT_EPISODES = 4096


def audit(
    tier: str | Path | Config | Env = "hard",
    *,
    episodes: int = DEFAULT_EPISODES,
    checks: Sequence[str] = CHECKS,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Measures the figures that make scores worth trusting; returns what `bdr audit --json` prints.

    `tier` may be an environment, such as a subclass of `Env` with a `step` of your own. `episodes`
    is rounded up to whole batches, and the searches grow with it.
    """
    episodes = check_count("episodes", episodes)
    for check in checks or [""]:
        OneOf(CHECKS, "check").check("check", check)
    envs = {"custom": tier} if isinstance(tier, Env) else lookup.environments(tier)
    chosen, findings = [check for check in CHECKS if check in checks], []
    for name, env in envs.items():
        auditor = _Auditor(env, episodes)
        for check in chosen:
            for finding in _until_disagreement(getattr(auditor, check)):
                fields = dataclasses.asdict(finding)
                findings.append({"tier": name, "check": check, "ok": finding.ok, **fields})
            if on_progress:
                on_progress(1 / (len(envs) * len(chosen)))
    return {
        "ok": all(finding["ok"] for finding in findings),
        "rules_version": RULES.current,
        "generator_version": GENERATOR.current,
        "episodes": auditor.episodes,
        "findings": findings,
    }


def _until_disagreement(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except Disagreement as error:
        name = "disagreements with the Verifier"
        yield Finding(name, 1, at_most=0, is_rate=False, details={"message": str(error)})


def _in_modes(env: Env, observation: str, reward: str) -> Env:
    """Keeps the class and its own fields, so that a subclass is audited as it is."""
    return dataclasses.replace(
        env, observation_mode=observation, reward_mode=reward, max_steps=None
    )


class _Auditor:
    """One method per check. What several of them need is played once."""

    def __init__(self, env: Env, episodes: int) -> None:
        self.env = _in_modes(env, "ledger", "progress")
        self.other_modes = _in_modes(env, "stream", "sparse")
        self.evidence = _in_modes(env, "ledger", "evidence")
        self.batch = SMALL_BATCH * jax.local_device_count()
        self.episodes = -(-episodes // self.batch) * self.batch
        self.effort = min(self.episodes / DEFAULT_EPISODES, 4)

    def _scaled(self, count: int, least: int) -> int:
        return max(round(count * self.effort), least)

    @functools.cached_property
    def test(self) -> Sample:
        return Sample(self.env, "test", self.episodes, self.batch)

    @functools.cached_property
    def bayes(self) -> Episodes:
        return self.test.verified_play("bayes")

    @functools.cached_property
    def search(self) -> Episodes:
        return self.test.verified_play("search")

    @functools.cached_property
    def good_play(self) -> tuple[Scenario, np.ndarray]:
        """One batch of scenarios, and the script's actions on them, int[B, T]."""
        return row((self.test.scenarios, self.test.play("script").actions), slice(self.batch))

    def ladder(self) -> Iterable[Finding]:
        validation = Sample(self.env, "validation", self._scaled(8, 1) * self.batch, self.batch)
        if self.env.config.mechanisms.names:
            return deep_ladder(self.test, validation, self.search, restarts=self._scaled(4, 0))
        return ladder(self.test, validation, self.bayes, generations=self._scaled(24, 3))

    def ablations(self) -> Iterable[Finding]:
        if self.env.config.mechanisms.names:
            return deep_ablations(self.test, self.search)
        return ablations(self.test, self.bayes)

    def calibration(self) -> Iterable[Finding]:
        # Two agents on different scenarios, so that the cases don't all come from one way to play.
        others = Sample(self.env, "validation", 2 * self.episodes, self.batch)
        scripted = others.play("script")
        scenarios = jax.tree.map(
            lambda *parts: np.concatenate(parts), self.test.scenarios, others.scenarios
        )
        return calibration(self.env, scenarios, joined([self.bayes, scripted]).actions, self.batch)

    def farming(self) -> Iterable[Finding]:
        search = (*self.good_play, self._scaled(80, 5))
        yield from farming(self.env, self.other_modes, *search)
        yield unearned_bonus(self.evidence, *search)

    def leaks(self) -> Iterable[Finding]:
        return leaks([self.env, self.evidence], self.other_modes, *self.good_play)

    def classifier(self) -> Iterable[Finding]:
        return first_look(self.env, steps=self._scaled(400, 100))

    def overlap(self) -> Iterable[Finding]:
        # A scenario file has no splits to tell apart: all of them repeat its own system.
        return () if is_from_file(self.env) else overlap(self.env, 8 * self.episodes, self.batch)
