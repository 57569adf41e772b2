"""Searches for a way to be paid without winning: a loop of actions, after a start of good play."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.env import Env
from bdr_jax.core.rules.faults import faults_cured
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, PROVEN_CURE_BONUS, Status
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.validity.audit.exercises import exercised, with_exercises
from bdr_jax.validity.audit.measurements import Finding

LONGEST_LOOP = 6
ROUNDING = 1e-5


def farming(
    progress: Env, sparse: Env, scenarios: Scenario, actions: np.ndarray, generations: int
) -> Iterator[Finding]:
    actions = with_exercises(progress, scenarios, actions)
    shaped, sparse_wins, sparse_losses = [-np.inf], [np.inf], [-np.inf]
    for tried, highest in _search(progress, scenarios, actions, generations):
        shaped.append(highest)
        (plain, _), won, _ = _returns(sparse, scenarios, tried)
        sparse_wins.extend(plain[won])
        sparse_losses.extend(plain[~won])
    if progress.config.mechanisms.names:  # Only its potential counts cures.
        guided = dataclasses.replace(progress, reward_mode="guided")
        shaped += [highest for _, highest in _search(guided, scenarios, actions, generations)]

    highest = float(max(*shaped, *sparse_losses))
    yield Finding("highest return of a loss", highest, at_most=ROUNDING, is_rate=False)
    lead = float(min(1, min(sparse_wins)) - max(sparse_losses))
    yield Finding("worst win leads best loss by", lead, at_least=ROUNDING, is_rate=False)
    if progress.config.neglect or progress.config.stopgaps:
        _, won, last = _returns(sparse, scenarios, actions)
        for name, did in _deeds(last).items():
            yield exercised(progress, f"losses that {name}", int(np.sum(did & ~won)))


def _deeds(last: State) -> dict[str, Array]:
    """bool[B] each, of finished episodes."""
    deeds, changes = {}, last.changes
    if last.failures.seeded is not None:
        deeds["let a seed land"] = last.failures.seeded > 0
        deeds["cured a seed"] = last.chains.cured.sum(axis=1) > faults_cured(last)
    if last.terms.stopgaps is not None:
        branches = np.maximum(changes.branch, 0).astype(np.uint32)
        is_stopgap = (last.terms.stopgaps[:, None] >> branches & 1 != 0) & (changes.branch != NONE)
        is_same = changes.component[:, :, None] == changes.component[:, None]
        repeats = np.sum(is_same & is_stopgap[:, :, None] & is_stopgap[:, None], axis=2)
        deeds["repeated a stopgap"] = repeats.max(axis=1) > 1
    return deeds


def unearned_bonus(
    evidence: Env, scenarios: Scenario, actions: np.ndarray, generations: int
) -> Finding:
    """Under `evidence` a loss may earn, but never more than a bonus for each real cure."""
    actions = with_exercises(evidence, scenarios, actions)
    highest = max(highest for _, highest in _search(evidence, scenarios, actions, generations))
    name = "most that a loss earns beyond its cures"
    return Finding(name, highest, at_most=ROUNDING, is_rate=False)


def _search(
    env: Env, scenarios: Scenario, actions: np.ndarray, generations: int
) -> Iterator[tuple[np.ndarray, float]]:
    """Each row climbs by itself: it keeps a mutation that loses with a higher return.

    It gives each generation's actions, and the highest such return so far.
    """
    rng = np.random.default_rng(0)
    length = int(np.max(scenarios.public.terms.deadline))
    good_play = np.pad(actions, ((0, 0), (0, length)), constant_values=-1)[:, :length]
    best, best_return = good_play, np.full(len(actions), -np.inf)
    for generation in range(generations + 1):
        parents = np.where(rng.random((len(actions), 1)) < 0.2, good_play, best)
        tried = _with_loops(env, parents, rng) if generation else good_play
        returns, won, _ = _returns(env, scenarios, tried)
        better = ~won & (returns.max(axis=0) > best_return)
        best = np.where(better[:, None], tried, best)
        best_return = np.where(better, returns.max(axis=0), best_return)
        yield tried, float(best_return.max())


def _with_loops(env: Env, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Overwrites a stretch of each row with a short loop: of its own actions, or of new ones."""
    space, (count, length) = ActionSpace.of(env.config), actions.shape
    start, ticks = rng.integers(length, size=(count, 1)), np.arange(length)
    stop = start + 1 + rng.integers(length, size=(count, 1))
    place = (ticks - start) % rng.integers(1, LONGEST_LOOP + 1, size=(count, 1))
    by_verb = 1 / np.array(space.widths)[space.verbs] / len(space.sensors.verbs)
    new = rng.choice(space.size, size=(count, LONGEST_LOOP), p=by_verb)
    loop = np.where(
        rng.random((count, 1)) < 0.5,
        np.take_along_axis(new, place, axis=1),
        np.take_along_axis(actions, (start + place) % length, axis=1),
    )
    return np.where((ticks >= start) & (ticks < stop), loop, actions)


def _returns(
    env: Env, scenarios: Scenario, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, State]:
    """float[2, B], the plain and the discounted return; bool[B], the wins; and the last states.

    Under `evidence`, the bonus of each of the scenario's own faults that was cured is taken off.
    """
    paid = []
    for state, seen in unroll(env, scenarios, actions):
        paid.append(np.array(seen.reward))
        last = state
    rewards, last = np.stack(paid[1:]).astype(np.float64), jax.device_get(last)
    discounted = env.discount ** np.arange(len(rewards)) @ rewards
    earned = PROVEN_CURE_BONUS * np.asarray(faults_cured(last)) * (env.reward_mode == "evidence")
    returns = np.stack([rewards.sum(axis=0), discounted]) - earned
    return returns, last.status == Status.SUCCESS, last
