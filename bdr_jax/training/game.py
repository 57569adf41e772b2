"""The game as the trainer meets it: a batch, with hints and a bonus from the hidden half."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.game import Hints, Result, View
from bdr_jax.core import lanes
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.batched import BatchedEnv, BatchedState, transition
from bdr_jax.core.changes import would_cure
from bdr_jax.core.env import Env
from bdr_jax.core.reward import potential
from bdr_jax.core.rows import from_rows, to_rows
from bdr_jax.core.state import State
from bdr_jax.core.storage import with_fixed_terms
from bdr_jax.core.tables import NONE, Consequence, Kind


@dataclass(frozen=True)
class TrainingGame:
    env: Env
    cure_bonus: float

    @property
    def space(self) -> ActionSpace:
        return ActionSpace.of(self.env.config)

    @property
    def truncates(self) -> bool:
        return self.env.max_steps is not None

    def reset(self, key: Array, num_envs: int) -> tuple[BatchedState, View]:
        state, seen = BatchedEnv(self.env, num_envs).reset(key)
        return self.paused(state), View(
            seen.observation, seen.action_mask, self._hints(state.episodes)
        )

    def resumed(self, state: BatchedState) -> BatchedState:
        return state.replace(episodes=from_rows(state.episodes))

    def paused(self, state: BatchedState) -> BatchedState:
        return state.replace(episodes=to_rows(state.episodes))

    def step(self, state: BatchedState, actions: Array) -> tuple[BatchedState, View, Result]:
        after, seen, played = transition(self.env._knobs, self.env._settings, state, actions)
        result = Result(
            reward=seen.reward + self.bonus(state.episodes, played),
            terminated=seen.terminated,
            truncated=seen.truncated,
            success=seen.report.success,
            # Only its value is read, which the mask does not touch.
            last_view=View(seen.final_observation, seen.action_mask, self._hints(played)),
        )
        view = View(seen.observation, seen.action_mask, self._hints(after.episodes))
        return after, view, result

    def _hints(self, episodes: State) -> Hints:
        terms = self.env._knobs.terms
        return jax.vmap(lambda state: hints(with_fixed_terms(state, terms)))(to_rows(episodes))

    def bonus(self, before: State, after: State) -> Array:
        """float32[], for one step."""
        return self.cure_bonus * lanes.total(after.chains.cured - before.chains.cured)


def hints(state: State) -> Hints:
    faults, chains = state.faults(), state.chains
    suspected = chains.live & (faults.site == state.plan.suspect)
    cured = jnp.sum(chains.cured)
    standing = [
        jnp.sum(chains.live),
        jnp.sum(faults.exposed),
        jnp.sum(faults.site != NONE),
        jnp.sum(state.scenario.hidden.fault_site != NONE) - cured,
        cured,
        jnp.any(suspected),
        jnp.any(would_cure(state, faults)),
        jnp.any(state.queue.type == Consequence.SPILL),
        3 * potential(state, "progress"),
    ]
    return Hints(
        sites=_even_over(faults.site, chains.live, state.reach.shape[0]),
        kinds=_even_over(faults.kind, suspected, len(Kind)),
        standing=jnp.stack(standing).astype(jnp.float32),
    )


def _even_over(values: Array, counted: Array, size: int) -> Array:
    """float32[size], from [C] each."""
    total = jnp.sum(jax.nn.one_hot(values, size) * counted[:, None], axis=0)
    return total / jnp.maximum(jnp.sum(counted), 1)
