"""Plays the current policy for some ticks in every environment."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.ppo.game import Game
from bdr_agents.ppo.masking import sample
from bdr_agents.ppo.model import Inputs, Model, Params
from bdr_agents.ppo.networks import empty_memory
from bdr_agents.ppo.scanning import packed_scan


class Players(struct.PyTreeNode):
    """Every array has the leading axis [E]. With a key each, rows play alike on any device."""

    game: Any
    inputs: Inputs
    memory: Array
    keys: Array  # uint32[E, 2]
    episode_return: Array  # float32[E], so far
    episode_length: Array  # int32[E], so far


class Rollout(struct.PyTreeNode):
    """Every array has the leading axes [T, E]."""

    inputs: Inputs
    action: Array
    log_prob: Array
    value: Array
    next_value: Array  # Of what the step led to, before any reset.
    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    episode_return: Array  # Up to and including this step.
    episode_length: Array  # Likewise.


def start_players(game: Game, model: Model, key: Array, num_envs: int) -> Players:
    game_key, action_key = jax.random.split(key)
    state, view = game.reset(game_key, num_envs)
    # Much of a first view is constant, and the compiler would work out its features row by row.
    view = jax.lax.optimization_barrier(view)
    return Players(
        game=state,
        inputs=model.inputs(view, jnp.ones(num_envs, bool)),
        memory=jax.vmap(lambda one: empty_memory(model.architecture, one))(view.observation),
        keys=jax.random.key_data(jax.random.split(action_key, num_envs)),
        episode_return=jnp.zeros(num_envs, jnp.float32),
        episode_length=jnp.zeros(num_envs, jnp.int32),
    )


def roll_out(
    game: Game, model: Model, params: Params, players: Players, length: int
) -> tuple[Players, Rollout]:
    def tick(before: Players, uniform: Array) -> tuple[Players, Rollout]:
        memory, predicted = model.predict(params, before.memory, before.inputs)
        action = sample(predicted.log_probs, uniform)
        state, view, result = game.step(before.game, action)
        ended = result.terminated | result.truncated
        cut_value = jnp.zeros_like(predicted.value)
        if game.truncates:
            last_inputs = model.inputs(result.last_view, jnp.zeros_like(ended))
            cut_value = model.predict(params, memory, last_inputs)[1].value
        step = Rollout(
            inputs=before.inputs,
            action=action,
            log_prob=jnp.take_along_axis(predicted.log_probs, action[:, None], axis=1)[:, 0],
            value=predicted.value,
            next_value=cut_value,
            reward=result.reward,
            terminated=result.terminated,
            truncated=result.truncated,
            success=result.success,
            episode_return=before.episode_return + result.reward,
            episode_length=before.episode_length + 1,
        )
        after = before.replace(
            game=state,
            inputs=model.inputs(view, ended),
            memory=memory,
            episode_return=jnp.where(ended, 0, step.episode_return),
            episode_length=jnp.where(ended, 0, step.episode_length),
        )
        return after, step

    kept, spent = jax.vmap(jax.random.split, out_axes=1)(players.keys)
    uniforms = jax.vmap(lambda key: jax.random.uniform(key, (length,)), out_axes=1)(spent)
    players = players.replace(keys=kept, game=game.resumed(players.game))
    players, rollout = packed_scan(tick, players, uniforms)
    players = players.replace(game=game.paused(players.game))
    last_value = model.predict(params, players.memory, players.inputs)[1].value
    following = jnp.concatenate([rollout.value[1:], last_value[None]])
    next_value = jnp.where(rollout.truncated, rollout.next_value, following)
    return players, rollout.replace(next_value=next_value)


def episode_totals(rollout: Rollout) -> dict[str, Array]:
    """Sums over the episodes that ended, float32[] each."""
    ended = rollout.terminated | rollout.truncated
    summed = {
        "episodes": ended,
        "successes": rollout.success,
        "returns": rollout.episode_return,
        "lengths": rollout.episode_length,
    }
    return {name: jnp.sum(values * ended, dtype=jnp.float32) for name, values in summed.items()}
