"""The Bayes posterior at every tick of a stored episode."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from bdr_agents import Posterior, init_belief, posterior, update_belief
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, make
from bdr_jax.errors import InputError
from bdr_jax.trajectories import Trajectory

_LEAST_EDGE_CHANCE = 0.05
_update = jax.jit(update_belief)


def beliefs(trajectory: Trajectory, actions: Sequence[int]) -> dict[str, Any]:
    """`frames` and `exact`, or else `problem`: an episode has to open whatever its prior says."""
    try:
        env = _prior_of(trajectory)
    except InputError as error:
        return {"problem": str(error)}
    state, seen = env.reset(trajectory.scenario)
    belief = jax.jit(functools.partial(init_belief, env.config))(seen.observation)
    found = [posterior(belief, seen.observation)]
    for action in actions:
        state, seen = env.step(state, action)
        belief = _update(belief, seen.observation)
        found.append(posterior(belief, seen.observation))
    found = jax.device_get(found)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)):
        return {"problem": "the stored config rules this episode out"}
    return {"exact": bool(found[0].exact), "frames": [_frame(each) for each in found]}


def _prior_of(trajectory: Trajectory) -> Env:
    environment = trajectory.environment
    config = Config().replace(**environment.config)
    stated = (config.num_components, len(config.branches), len(config.strategies))
    names = (environment.component_names, environment.branch_names, environment.strategy_names)
    if stated != tuple(map(len, names)) or config.max_changes != environment.max_changes:
        raise InputError("the stored config has other sizes than the scenario")
    return make(config)


def _frame(chances: Posterior) -> dict[str, Any]:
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
