"""What a trained run's critic makes of stored episodes, to hold against their true causes."""

import dataclasses
import functools
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo import loss
from bdr_agents.ppo.model import Params
from bdr_agents.ppo.rollout import blank_memories
from bdr_jax.core.columns import to_columns
from bdr_jax.core.env import Env
from bdr_jax.core.fields import Sizes
from bdr_jax.core.ops.trees import row
from bdr_jax.core.runner import Runner
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE, Verb
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import check_kind
from bdr_jax.training.checkpoints import Checkpoints
from bdr_jax.training.folder import holds_run, stored_plan
from bdr_jax.training.plan import Plan
from bdr_jax.training.stages import StageProgram
from bdr_jax.training.trainer import StageTrainer
from bdr_jax.trajectories import Trajectory
from bdr_jax.trajectories.environment import scenario_to_dict, stored_sizes

_BATCH = 128
_TICKS_STEP = 64  # Lengths are rounded up to this, so that batches share a compile.


def advantages(
    run: str | Path,
    episodes: Iterable[Trajectory],
    *,
    seed: int | None = None,
    gae_lambda: float | None = None,
    network: Any = None,
) -> list[np.ndarray]:
    """For each episode, float32[steps]: the advantage that PPO would give each of its actions.

    It uses the critic of the run's last checkpoint, with the run's reward and discount, over the
    whole episode and before normalising. `seed` defaults to the run's first. With `gae_lambda=0`
    the result is the one-step errors of the critic. A run of your own `network` needs that again.
    A run with padding also takes episodes of smaller systems.
    """
    folder = Path(run)
    if not holds_run(folder):
        raise InputError(f"{folder}: this is not the folder of a training run")
    plan = stored_plan(folder, network)
    if gae_lambda is not None:
        algorithm = dataclasses.replace(plan.algorithm, gae_lambda=gae_lambda)
        plan = dataclasses.replace(plan, algorithm=algorithm)
    if isinstance(episodes, Trajectory | str | Path):
        raise InputError("episodes: expected several, as in a list or from `read_trajectories`")
    params = _last_params(folder, plan, seed)
    # Episodes are followed to their own end, whatever cap the run trained with.
    program = StageProgram(dataclasses.replace(plan, max_steps=None), plan.stages[-1])
    estimate = jax.jit(functools.partial(_estimate, program))

    found: list[np.ndarray] = []
    remaining = iter(episodes)
    while given := list(islice(remaining, _BATCH)):
        batch = [_fitted(f"episodes[{n}]", e, program.env) for n, e in enumerate(given, len(found))]
        estimated = np.asarray(estimate(params, *_stacked(batch)))
        found += [estimated[: len(episode.actions), i].copy() for i, episode in enumerate(batch)]
    return found


def _last_params(folder: Path, plan: Plan, seed: int | None) -> Params:
    seeds = plan.seed_numbers
    if seed is not None and seed not in seeds:
        raise InputError(f"seed: the run has the seeds {seeds[0]} to {seeds[-1]}, not {seed!r}")
    checkpoints = Checkpoints(folder)
    if (position := checkpoints.latest()) is None:
        raise InputError(f"{folder}: the run has no checkpoint yet")
    stage = next((s for s in plan.stages if position.updates <= s.stop), plan.stages[-1])
    trainer = StageTrainer(plan, stage, tuple(jax.local_devices()[:1]))
    params = checkpoints.restore(position, trainer).learning.params
    return row(jax.device_get(params), 0 if seed is None else seeds.index(seed))


def _fitted(place: str, episode: Any, env: Env) -> Trajectory:
    """With its scenario and actions in the sizes of `env`, which may pad a smaller system."""
    check_kind(place, episode, Trajectory, "a Trajectory")
    own = stored_sizes(episode.environment, scenario_to_dict(episode.scenario))
    sizes = Sizes.of(env.config)
    if own == sizes:
        return episode
    if not sizes.padded:
        raise InputError(f"{place}: it does not have the sizes of the run's tier")
    with within(f"{place}."):
        scenario = jax.device_get(env.pad(episode.scenario))
    old, new = own.space, sizes.space
    numbers = (np.array([new.start(verb) for verb in Verb])[old.verbs] + old.arguments).tolist()
    actions = tuple(numbers[a] if 0 <= a < old.size else NONE for a in episode.actions)
    return dataclasses.replace(episode, scenario=scenario, actions=actions)


def _stacked(batch: list[Trajectory]) -> tuple[Scenario, np.ndarray, np.ndarray]:
    """Scenarios [E], actions int32[T, E] and lengths int32[E], filled up to a whole batch."""
    batch = batch + batch[:1] * (_BATCH - len(batch))
    lengths = np.array([len(episode.actions) for episode in batch], np.int32)
    actions = np.full(((lengths.max() // _TICKS_STEP + 1) * _TICKS_STEP, _BATCH), NONE, np.int32)
    for column, episode in enumerate(batch):
        actions[: lengths[column], column] = episode.actions
    scenarios = jax.tree.map(lambda *rows: np.stack(rows), *(each.scenario for each in batch))
    return scenarios, actions, lengths


def _estimate(
    program: StageProgram, params: Params, scenarios: Scenario, actions: Array, lengths: Array
) -> Array:
    """float32[T, E]. At least one row of `actions` follows the end of every episode."""
    learner, sizes = program.learner(), Sizes.of(program.stage.config)
    game, model = learner.game, learner.model

    def tick(carry: tuple[Any, Any], action: Array) -> tuple[Any, Any]:
        state, memory = carry
        memory, predicted = model.predict(params, memory, model.inputs(game.view(state)))
        after, result = game.advance(state, action)
        return (after, memory), (result.reward, predicted.value, result.terminated)

    memory = to_columns(blank_memories(model, len(lengths)))
    start = Runner.of(program.env).start_on(scenarios, sizes), memory
    rewards, values, terminated = jax.lax.scan(tick, start, actions)[1]
    is_last = jnp.arange(len(actions))[:, None] == lengths - 1
    algorithm = learner.algorithm
    return loss.advantages(
        rewards,
        values,
        jnp.roll(values, -1, axis=0),
        terminated,
        is_last & ~terminated,
        algorithm.discount,
        algorithm.gae_lambda,
    )
