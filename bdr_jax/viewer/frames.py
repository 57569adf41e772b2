"""All that the page shows of an episode, as plain data from a fresh replay in the reference."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from bdr_agents import Posterior, init_belief, posterior, update_belief
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, make
from bdr_jax.core.tables import Consequence, Kind, Verb
from bdr_jax.errors import InputError
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Chain
from bdr_jax.trajectories import Trajectory
from bdr_jax.trajectories.narration import narrate
from bdr_jax.viewer.layout import layered

_LEAST_EDGE_CHANCE = 0.05
_update = jax.jit(update_belief)


def episode_data(trajectory: Trajectory) -> dict[str, Any]:
    """Frame t is the game after t steps."""
    story, environment = narrate(trajectory), trajectory.environment
    game = Game(environment.for_reference(), trajectory.scenario)
    world, frames = game.world, [_frame(game)]
    for step in story["steps"]:
        game.step(step["action"])
        frames.append(_frame(game))
        verb = game.record.steps[-1].verb
        step["lane"] = "idle" if verb is None or step["receipt"] == "invalid" else _lane(verb)
    edges = [(i, j) for i, others in enumerate(world.documented) for j in sorted(others)]
    return story | {
        "edits": trajectory.edits(),
        "branch_names": environment.branch_names,
        "strategy_names": environment.strategy_names,
        "kinds": Kind.labels(),
        "readings": {sensor.reading: row for row, sensor in world.sensors.readings.items()},
        "tolerance": world.tolerance,
        "tolerance_hint": world.tolerance_hint,
        "layout": dataclasses.asdict(layered(len(world.components), edges)),
        "frames": frames,
        "posterior": beliefs(trajectory, [step["action"] for step in story["steps"]]),
    }


def _lane(verb: Verb) -> str:
    if verb.is_query:
        return "evidence"
    lanes = {
        Verb.EXECUTE: "change",
        Verb.WAIT: "idle",
        Verb.RECOVER: "recovery",
        Verb.FINAL_VERIFY: "verify",
    }
    return lanes.get(verb, "plan")


def _frame(game: Game) -> dict[str, Any]:
    ledger = game.ledger
    return {
        "budget_left": game.budget_left,
        "evidence": [
            [*cell, answer, ledger.tally.get(cell, 0), cell in ledger.fresh]
            for cell, answer in ledger.answers.items()
        ],
        "just_answered": list(game.just_answered),
        "plan": [game.suspect, game.branch, game.strategy],
        "failures": [kind.label for kind in Consequence if game.failure_active[kind]],
        "replan_owed": game.replan_owed,
        "truth": {
            "faults": [_fault_states(chain) for chain in game.chains if chain.faults],
            "degraded": sorted(game.degraded()),
            "masked": sorted({c for chain in game.chains for c in chain.masked}),
            "damaged": sorted(game.damage),
            "queue": [
                {"due": e.due, "type": e.type.label, "site": e.site, "cause": e.cause}
                for e in sorted(game.queue.values(), key=lambda entry: entry.due)
            ],
        },
    }


def _fault_states(chain: Chain) -> list[str]:
    states = ["cured"] * chain.cured
    if chain.live:
        states.append("masked" if chain.current.site in chain.masked else "live")
    return states + ["dormant"] * (len(chain.faults) - len(states))


def beliefs(trajectory: Trajectory, actions: Sequence[int]) -> dict[str, Any]:
    """`frames` and `exact`, or else `problem`: an episode has to open whatever its prior says."""
    try:
        env = _prior_of(trajectory)
        state, seen = env.reset(trajectory.scenario)
    except InputError as error:
        return {"problem": str(error)}
    belief = jax.jit(functools.partial(init_belief, env.config))(seen.observation)
    found = [posterior(belief, seen.observation)]
    for action in actions:
        state, seen = env.step(state, action)
        belief = _update(belief, seen.observation)
        found.append(posterior(belief, seen.observation))
    found = jax.device_get(found)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)):
        return {"problem": "the stored config rules this episode out"}
    return {"exact": bool(found[0].exact), "frames": [_belief_frame(each) for each in found]}


def _prior_of(trajectory: Trajectory) -> Env:
    environment = trajectory.environment
    config = Config().replace(**environment.config)
    stated = (config.num_components, len(config.branches), len(config.strategies))
    names = (environment.component_names, environment.branch_names, environment.strategy_names)
    if stated != tuple(map(len, names)) or config.max_changes != environment.max_changes:
        raise InputError("the stored config has other sizes than the scenario")
    return make(config)


def _belief_frame(chances: Posterior) -> dict[str, Any]:
    by_chain = np.asarray(chances.live, float)  # [C, N, K]
    summed = by_chain.sum(axis=0)
    at_site = 1 - np.prod(1 - by_chain.sum(axis=2), axis=0)  # The filter's chains are independent.
    live = summed * (at_site / np.maximum(summed.sum(axis=1), 1e-30))[:, None]
    likely = np.argwhere(chances.edge >= _LEAST_EDGE_CHANCE).tolist()
    return {
        "live": live.round(3).tolist(),
        "edges": [[i, j, round(float(chances.edge[i, j]), 3)] for i, j in likely],
        "repaired": round(float(chances.repaired), 3),
    }
