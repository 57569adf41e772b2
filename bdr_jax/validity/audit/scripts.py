"""The search for the best script, on `validation` scenarios."""

import functools
from collections.abc import Callable
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bdr_agents.moves import NEVER
from bdr_agents.script import Script, agent_of
from bdr_agents.script_frontier import FrontierScript
from bdr_jax.core.ops.devices import spread
from bdr_jax.core.ops.trees import row
from bdr_jax.evaluation import players
from bdr_jax.evaluation.outcomes import Outcome
from bdr_jax.evaluation.stepper import Play, Stepper
from bdr_jax.validity.audit.measurements import Sample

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
FRONTIER_CHOICES: dict[str, tuple[float, ...]] = {
    "cap": (0.5, 0.75, 1.0, 1.5, 2.5),
    "lend": (1.5, 2.5, 4.0, 6.0),
    "upward": (-1.0, 0.0, 1.0),
    "rarity": (-0.5, 0.5, 1.5, 2.5),
    "alibi": (0.0, 1.0, 2.5, 4.0),
    "healthy": (1.0, 2.0, 3.0, 5.0),
    "recall": (0.5, 2.0, 4.0, 8.0),
    "back": (0.0, 1.0, 2.0, 3.0),
    "overdue": (0.0, 1.0, 2.5),
    "worth": (-1.0, 0.0, 1.0, 2.0),
    "quiet": (-8.0, -6.0, -4.5, -3.0),
    "evident": (1.0, 2.0, 3.5, NEVER),
    "settled": (1.0, 2.5, 4.0, NEVER),
    "rival": (0.0, 1.0, 2.5, 4.0),
    "sure": (1.0, 2.0, 3.5, NEVER),
    "inspects": (True, False),
    "enough": (-0.5, 0.5, 1.5, 2.5, 3.5),
    "hunch": (-4.0, -2.0, -1.0, 0.0, 1.0),
    "traces": (True, False),
    "one_edge": (True, False),
    "patient": (True, False),
    "probes_kind": (True, False),
    "rereads": (1.0, 3.0, NEVER),
    "stake": (0.019, 0.031, 0.053, 0.097),
    "margin": (-2, -1, 0),
    "retries": (1, 2, 3),
    "clear": (0.0, 1.0, 2.0, 3.0),
    "exposed": (-1.0, 0.0, 2.0, NEVER),
    "shades": (0.0, 1.0, 2.5, NEVER),
    "sweep": (0, 4, 8, 16, 256),
    "lift": (0, 1, 3, 6, 256),
    "relift": (2, 4, 8, 256),
    "lift_from": (0.0, 1.5, 3.0, NEVER),
    "lifts": (3, 6, 9, 12),
    "long_lift": (0, 6, 16, 256),
    "decoy": (True, False),
    "scouts": (True, False),
    "fears_wakes": (True, False),
    "fears_seeds": (True, False),
    "crowd": (1, 2, 256),
    "big_first": (-0.5, 0.0, 0.5, 1.0, 2.0),
    "faith": (0.5, 0.75, 1.25, 2.0),
    "learns": (0.0, 0.5, 1.0, 2.0),
    "caution": (0, 2, 5, 10),
    "one_trait": (True, False),
}
SURVEY_ROUNDS = 16
_SURVEY_STEP = 12.0  # From a value's lead in merit to the rise in its log-odds of being drawn.


def best_script(validation: Sample, restarts: int) -> Script | FrontierScript:
    """Of the family that suits the game, starting from the built-in script and random ones."""
    if validation.env.config.mechanisms.names:
        return _best_frontier(validation, restarts)
    return _best_classic(validation, restarts)


def _best_classic(validation: Sample, restarts: int) -> Script:
    """Climbs from every start, since one climb stops at one peak."""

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


def _best_frontier(validation: Sample, restarts: int) -> FrontierScript:
    """Its episodes are long and its choices many, so it surveys from each start and climbs once."""
    play = _player_of_scripts(validation)

    @functools.cache
    def merit(script: FrontierScript) -> tuple[int, float]:
        outcome = play(script)
        return int(outcome.report.success.sum()), float(outcome.score.mean())

    rng, starts = np.random.default_rng(0), [FrontierScript()]
    for _ in range(restarts):
        drawn = {choice: rng.choice(values).item() for choice, values in FRONTIER_CHOICES.items()}
        starts.append(FrontierScript(**drawn))
    episodes = sum(len(keys) for _, keys in validation.batches)
    best = max([starts[0], *(_surveyed(each, play, episodes, rng) for each in starts)], key=merit)
    for choice, values in FRONTIER_CHOICES.items():
        place = values.index(getattr(best, choice))
        nearby = values[max(place - 1, 0) : place + 2]
        best = max([best, *(best.replace(**{choice: value}) for value in nearby)], key=merit)
    return best


def _surveyed(
    start: FrontierScript,
    play: Callable[[FrontierScript], Outcome],
    episodes: int,
    rng: np.random.Generator,
    rounds: int = SURVEY_ROUNDS,
) -> FrontierScript:
    """Draws a script for each episode, and draws more often the values that did well.

    Every episode thus tells about every choice, where a step of a climb tells about one.
    """
    table = {choice: np.array(values) for choice, values in FRONTIER_CHOICES.items()}
    odds = {choice: 2.0 * (values == getattr(start, choice)) for choice, values in table.items()}
    usual = np.zeros(episodes)  # Each scenario's own merit, which is noise to the choices.
    for done in range(rounds):
        drawn = {
            choice: np.argmax(each + rng.gumbel(size=(episodes, len(each))), axis=1)
            for choice, each in odds.items()
        }
        outcome = play(start.replace(**{choice: table[choice][drawn[choice]] for choice in table}))
        merit = outcome.score + outcome.report.success / 2
        lead = merit - usual - np.mean(merit - usual)
        usual += (merit - usual) / (done + 1)
        for choice, places in drawn.items():
            chosen = places == np.arange(len(table[choice]))[:, None]
            odds[choice] += _SURVEY_STEP * (chosen @ lead) / (chosen.sum(axis=1) + 32)
    return start.replace(**{name: table[name][each.argmax()].item() for name, each in odds.items()})


def _player_of_scripts(sample: Sample) -> Callable[[FrontierScript], Outcome]:
    """Each field of the script that it takes is one value, or an array of one for each episode."""
    stepper, size = Stepper.of(sample.env), len(sample.batches[0][1])
    starts = [stepper.start(spread(scenarios)) for scenarios, _ in sample.batches]

    def play(script: FrontierScript) -> Outcome:
        shape = len(starts) * size
        scripts = jax.tree.map(lambda v: np.broadcast_to(v, shape).reshape(-1, size), script)
        ends = [_played(stepper, start, row(scripts, i)) for i, start in enumerate(starts)]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *map(stepper.outcomes, ends))

    return play


@jax.jit
def _played(stepper: Stepper, start: Play, scripts: FrontierScript) -> Play:
    """In one loop and without `aim`, which takes half the time of `rollout.play` on a CPU."""

    def act(script: FrontierScript, notes: Any, seen: Any) -> tuple[Any, jax.Array]:
        return agent_of(script).act(notes, seen.observation, seen.action_mask, jax.random.key(0))

    def tick(carry: tuple[Play, Any]) -> tuple[Play, Any]:
        notes, actions = jax.vmap(act)(scripts, carry[1], carry[0].timestep)
        return stepper.step(carry[0], actions).replace(aim=start.aim), notes

    def goes_on(carry: tuple[Play, Any]) -> jax.Array:
        return ~jnp.all(carry[0].timestep.terminated | carry[0].timestep.truncated)

    notes = jax.vmap(agent_of(scripts).init)(start.timestep.observation)
    return jax.lax.while_loop(goes_on, tick, (start, notes))[0]
