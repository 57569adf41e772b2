"""The ladder's bounds and the ablations of `bayes`, all on the same `test` scenarios."""

import functools
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import numpy as np

from bdr_agents.bayes.settings import Abilities, Waiting
from bdr_agents.script import NEVER, Script, agent_of
from bdr_jax.evaluation import players
from bdr_jax.evaluation.blind import search_blind_plan
from bdr_jax.evaluation.players import Player
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.evaluation.statistics import Mean, wilson_interval
from bdr_jax.validity.audit.measurements import Finding, Sample

MOST_SEARCHED = 1024  # Episodes. `search` takes twenty times as long as `bayes`.
SCRIPT_CHOICES: dict[str, tuple[float, ...]] = {
    "edge": (0.0, 2.0, 3.0, 4.0, 6.0),
    "traces": (True, False),
    "walks": (True, False),
    "splits": (True, False),
    "inspects": (True, False),
    "probes": (True, False),
    "lead": (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, NEVER),
    "recheck": (1.0, 2.0, 2.5, 3.0, 4.0, NEVER),
    "validates": (True, False),
    "looks": (True, False),
    "broad": (True, False),
    # In prime thousandths, so that a liking seldom ties with a price and leaves it to rounding.
    "stake": (0.037, 0.053, 0.071, 0.097, 1.0),
    "margin": (-2, -1, 0, 1),
}


def ladder(
    test: Sample, validation: Sample, bayes: Episodes, generations: int
) -> Iterator[Finding]:
    env, won = test.env, bayes.won

    def wins(name: str, player: Player | None = None) -> np.ndarray:
        return test.verified_play(name, player).won

    yield _rate("random wins", wins("random"), at_most=0.01)
    plan = search_blind_plan(env, generations)
    listed = {"actions": " ".join(env.action_names[action] for action in plan)}
    blind = wins("blind", players.list_player(env, plan))
    yield _rate("blind wins (searched)", blind, at_most=0.10, details=listed)
    yield _rate("alarm wins", wins("alarm"), at_most=0.35)

    script = best_script(validation, restarts=generations // 6)
    candidates = [wins("script"), wins("script", players.agent_player(env, agent_of(script)))]
    scripted = max(candidates, key=np.mean)
    yield _rate("script wins (searched)", scripted, details={"searched": vars(script)})
    yield _loss("bayes leads script by", won, scripted, at_least=None)
    paired = test.first(MOST_SEARCHED)
    searched = paired.verified_play("search").won
    yield _rate("search wins", searched)
    best = max([won, searched], key=np.mean)
    yield _loss("the best honest agent leads script by", best, scripted[: len(best)], at_least=0.20)
    yield _rate("no-recovery wins", wins("no-recovery"), at_most=0.55)
    yield _rate("bayes wins", won, at_least=0.80)
    recovered = np.asarray(bayes.outcome.report.recoveries)[won] > 0
    yield _rate("bayes wins with a recovery", recovered, at_least=0.40)
    yield _rate("oracle wins", wins("oracle"), at_least=1.0)


def ablations(test: Sample, bayes: Episodes) -> Iterator[Finding]:
    denied = {
        "without dependency inspection": Abilities(inspects_dependencies=False),
        "without evidence of the kind": Abilities(reads_kind=False),
        **{
            f"held to {strategy.name}": Abilities(fixed_strategy=index)
            for index, strategy in enumerate(test.env.config.strategies)
        },
        "never waiting": Abilities(waiting=int(Waiting.NEVER)),
        "always waiting": Abilities(waiting=int(Waiting.ALWAYS)),
    }
    for name, abilities in denied.items():
        ablated = test.play(players.planner_player(test.env, abilities)).won
        yield _loss(f"bayes loses, {name}", bayes.won, ablated, at_least=0.05)


def best_script(validation: Sample, restarts: int) -> Script:
    """Climbs from the built-in script and from random ones, since one climb stops at one peak."""

    @functools.cache
    def wins(script: Script) -> int:
        played = validation.play(players.agent_player(validation.env, agent_of(script)))
        return int(played.won.sum())

    rng, starts = Random(0), [Script()]
    for _ in range(restarts):
        drawn = {choice: rng.choice(values) for choice, values in SCRIPT_CHOICES.items()}
        starts.append(Script().replace(**drawn))
    return max((_climbed(start, wins) for start in starts), key=wins)


def _climbed(best: Script, wins: Callable[[Script], int]) -> Script:
    """Changes one choice at a time, until no change wins more."""
    while True:
        before = best
        for choice, values in SCRIPT_CHOICES.items():
            best = max([best, *(best.replace(**{choice: value}) for value in values)], key=wins)
        if best == before:
            return best


def _rate(name: str, holds: np.ndarray, **fields: Any) -> Finding:
    if not holds.size:
        return Finding(name, 0.0, **fields)
    interval = wilson_interval(int(holds.sum()), holds.size)
    return Finding(name, float(holds.mean()), interval=interval, **fields)


def _loss(name: str, full: np.ndarray, lesser: np.ndarray, at_least: float | None) -> Finding:
    paired = Mean().add(full * 1.0 - lesser)
    return Finding(name, paired.value, at_least, interval=paired.interval)
