"""All that the page shows of an episode, as plain data from a fresh replay in the reference."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from bdr_agents import Posterior, init_belief, posterior, update_belief
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, make
from bdr_jax.core.tables import Consequence, Kind, Verb
from bdr_jax.errors import InputError
from bdr_jax.reference.game import Game
from bdr_jax.trajectories import Trajectory
from bdr_jax.trajectories.causes import queued
from bdr_jax.trajectories.narration import narrate
from bdr_jax.viewer.grid import MOST_LAYERED, packed
from bdr_jax.viewer.layers import Edge, cycles_of
from bdr_jax.viewer.layout import layered

_LEAST_EDGE_CHANCE = 0.05
# In letters: a page's width, a line of a name, and the space from one name to the next.
_PAGE, _LINE, _GAP = 196, 22, 9
_update = jax.jit(update_belief)


def episode_data(trajectory: Trajectory) -> dict[str, Any]:
    """Frame t is the game after t steps. Padding is left out."""
    story, environment = narrate(trajectory), trajectory.environment
    game = Game(environment.for_reference(), trajectory.scenario)
    world, frames = game.world, [_frame(game)]
    for step in story["steps"]:
        suspect = game.suspect
        game.step(step["action"])
        frames.append(_frame(game))
        played = game.record.steps[-1]
        verb = Verb.WAIT if played.verb is None or step["receipt"] == "invalid" else played.verb
        changed = suspect if verb == Verb.EXECUTE else None
        step["lane"] = _lane(verb)
        step["component"] = played.argument if verb.takes_component else changed
    edges = [(i, j) for i, others in enumerate(world.documented) for j in sorted(others)]
    count = len(world.components)
    return story | {
        "faults": story["faults"] + _seeds(game),
        "edits": trajectory.edits(),
        "branch_names": environment.branch_names,
        "strategy_names": environment.strategy_names,
        "kinds": Kind.labels(),
        "readings": {sensor.reading: row for row, sensor in world.sensors.readings.items()},
        "tolerance": world.tolerance[:count],
        "tolerance_hint": world.tolerance_hint[:count],
        "edges": edges,
        "cycles": cycles_of(count, edges),
        **_places(story["component_names"], edges),
        "frames": _with_only_news(frames),
        "posterior": beliefs(trajectory, [step["action"] for step in story["steps"]]),
    }


def _seeds(game: Game) -> list[list[dict[str, Any]]]:
    """Those that land in the episode, each as a chain. A frame has states for those so far."""
    faults = (seeding.fault for seeding in game.record.seedings)
    return [[{"site": site, "kind": Kind(kind).label, "seeded": True}] for site, kind in faults]


def _places(names: list[str], edges: list[Edge]) -> dict[str, Any]:
    if len(names) <= MOST_LAYERED:
        return {"layout": dataclasses.asdict(layered(len(names), edges))}
    line = min(max(map(len, names)), _LINE)
    columns = min(_PAGE // (line + _GAP), math.ceil(1.2 * math.sqrt(len(names))))
    return {"grid": dataclasses.asdict(packed(len(names), edges, columns))}


def _with_only_news(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Whole ledgers and truths would be most of a long page. No cell is ever unasked again."""
    news = frames[:1]
    for last, frame in pairwise(frames):
        known = set(last["evidence"])
        evidence = [cell for cell in frame["evidence"] if cell not in known]
        truth = None if frame["truth"] == last["truth"] else frame["truth"]
        news.append(frame | {"evidence": evidence, "truth": truth})
    return news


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
    ledger, own = game.ledger, game.own_chains
    slots = [slot for slot, chain in enumerate(own) if chain.faults]
    slots += [len(own) + seeding.chain for seeding in game.record.seedings]
    return {
        "budget_left": game.budget_left,
        "evidence": [
            (*cell, answer, ledger.tally.get(cell, 0), cell in ledger.fresh)
            for cell, answer in ledger.answers.items()
        ],
        "just_answered": list(game.just_answered),
        "plan": [game.suspect, game.branch, game.strategy],
        "failures": [kind.label for kind in Consequence if game.failure_active[kind]],
        "replan_owed": game.replan_owed,
        "truth": {
            "faults": [_fault_states(game, slot) for slot in slots],
            "degraded": sorted(game.degraded()),
            "masked": sorted({c for chain in game.chains for c in chain.masked}),
            "damaged": sorted(game.damage),
            "queue": [
                queued(game, slot) for slot in sorted(game.queue, key=lambda s: game.queue[s].due)
            ],
        },
    }


def _fault_states(game: Game, slot: int) -> list[str]:
    chain = game.chains[slot]
    states = ["cured"] * chain.cured
    if chain.live and game.is_buried(chain.current.site):
        states.append("buried")
    elif chain.live:
        states.append("masked" if chain.current.site in chain.masked else "live")
    elif slot in game.queue and game.queue[slot].type == Consequence.RELAPSE:
        states.append("lifted")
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
        "live": {c: kinds for c, kinds in enumerate(live.round(3).tolist()) if any(kinds)},
        "edges": [[i, j, round(float(chances.edge[i, j]), 3)] for i, j in likely],
        "repaired": round(float(chances.repaired), 3),
    }
