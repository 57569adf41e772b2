"""Searches for a way to be paid without winning: a loop of actions, after a start of good play."""

from collections.abc import Iterator

import numpy as np

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import PROVEN_CURE_BONUS, Status
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.validity.audit.measurements import Finding

LONGEST_LOOP = 6
ROUNDING = 1e-5


def farming(
    progress: Env, sparse: Env, scenarios: Scenario, actions: np.ndarray, generations: int
) -> Iterator[Finding]:
    shaped, sparse_wins, sparse_losses = [-np.inf], [np.inf], [-np.inf]
    for tried, highest in _search(progress, scenarios, actions, generations):
        shaped.append(highest)
        (plain, _), won = _returns(sparse, scenarios, tried)
        sparse_wins.extend(plain[won])
        sparse_losses.extend(plain[~won])

    highest = float(max(*shaped, *sparse_losses))
    yield Finding("highest return of a loss", highest, at_most=ROUNDING, is_rate=False)
    lead = float(min(1, min(sparse_wins)) - max(sparse_losses))
    yield Finding("worst win leads best loss by", lead, at_least=ROUNDING, is_rate=False)


def unearned_bonus(
    evidence: Env, scenarios: Scenario, actions: np.ndarray, generations: int
) -> Finding:
    """Under `evidence` a loss may earn, but never more than a bonus for each real cure."""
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
        returns, won = _returns(env, scenarios, tried)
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


def _returns(env: Env, scenarios: Scenario, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """float[2, B], the plain and the discounted return, and bool[B], the wins.

    Under `evidence`, the bonus of every fault that was really cured is taken off.
    """
    played = [
        (np.array(seen.reward), np.array(state.status), np.array(state.chains.cured))
        for state, seen in unroll(env, scenarios, actions)
    ]
    rewards = np.stack([reward for reward, *_ in played[1:]]).astype(np.float64)
    discounted = env.discount ** np.arange(len(rewards)) @ rewards
    _, status, cured = played[-1]
    earned = PROVEN_CURE_BONUS * cured.sum(axis=-1) * (env.reward_mode == "evidence")
    return np.stack([rewards.sum(axis=0), discounted]) - earned, status == Status.SUCCESS
