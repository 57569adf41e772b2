"""Plays the current policy for some ticks in every environment."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.ppo.game import Game
from bdr_agents.ppo.hindsight import Clues, clues_of
from bdr_agents.ppo.masking import log_prob_of, sample
from bdr_agents.ppo.model import Inputs, Model, Params
from bdr_agents.ppo.networks import empty_memory
from bdr_agents.ppo.scanning import packed_scan
from bdr_jax.core.columns import in_columns, to_columns, to_rows


class Players(struct.PyTreeNode):
    """Every array has the leading axis [E]. With a key each, rows play alike on any device."""

    game: Any
    memory: Any
    keys: Array  # uint32[E, 2]
    episode_return: Array  # float32[E], so far
    episode_length: Array  # int32[E], so far


class Rollout(struct.PyTreeNode):
    """Every array is [T, ..., E]."""

    inputs: Inputs
    memory: (
        Any  # Before the tick. Only a `tracker` keeps it, since it learns from parts of rollouts.
    )
    clues: Clues
    action: Array
    log_prob: Array
    value: Array
    next_value: Array  # Of what the step led to, before any reset.
    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    scenario_id: Array
    episode_return: Array  # Up to and including this step.
    episode_length: Array  # Likewise.


def start_players(game: Game, model: Model, key: Array, num_envs: int) -> Players:
    game_key, action_key = jax.random.split(key)
    return Players(
        game=game.reset(game_key, num_envs),
        memory=blank_memories(model, num_envs),
        keys=jax.random.key_data(jax.random.split(action_key, num_envs)),
        episode_return=jnp.zeros(num_envs, jnp.float32),
        episode_length=jnp.zeros(num_envs, jnp.int32),
    )


def blank_memories(model: Model, count: int) -> Any:
    memory = empty_memory(model.architecture, model.space)
    return jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, (count,)), memory)


def roll_out(
    game: Game, model: Model, params: Params, players: Players, length: int
) -> tuple[Players, Rollout]:
    def value_of(state: Any, memory: Any) -> Array:
        return model.predict(params, memory, model.inputs(game.view(state)))[1].value

    def tick(before: Players, uniform: Array) -> tuple[Players, Rollout]:
        view = game.view(before.game)
        memory, inputs = model.noted(before.memory, model.inputs(view))
        memory, predicted = model.predict(params, memory, inputs)
        action = sample(predicted.log_probs, uniform)
        last_state, result = game.advance(before.game, model.real_action(inputs, action))
        ended = result.terminated | result.truncated
        step = Rollout(
            inputs=inputs,
            memory=before.memory.replace(notes=None) if model.architecture.takes_notes else None,
            clues=in_columns(clues_of, view.observation),
            action=action,
            log_prob=log_prob_of(predicted.log_probs, action),
            value=predicted.value,
            next_value=value_of(last_state, memory) if game.truncates else predicted.value,
            episode_return=before.episode_return + result.reward,
            episode_length=before.episode_length + 1,
            **vars(result),
        )
        after = before.replace(
            game=game.restarted(last_state),
            memory=memory,
            episode_return=jnp.where(ended, 0, step.episode_return),
            episode_length=jnp.where(ended, 0, step.episode_length),
        )
        return after, step

    kept, spent = jax.vmap(jax.random.split, out_axes=1)(players.keys)
    uniforms = jax.vmap(lambda key: jax.random.uniform(key, (length,)), out_axes=1)(spent)
    first = players.replace(
        keys=kept, game=game.resumed(players.game), memory=to_columns(players.memory)
    )
    last, rollout = packed_scan(tick, first, uniforms)
    following = jnp.concatenate([rollout.value[1:], value_of(last.game, last.memory)[None]])
    next_value = jnp.where(rollout.truncated, rollout.next_value, following)
    players = last.replace(game=game.paused(last.game), memory=to_rows(last.memory))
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
