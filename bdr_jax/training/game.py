"""The game as the trainer meets it: a batch, with hints and a bonus from the hidden half."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.game import Hints, Result, View
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.env import Env
from bdr_jax.core.rules.faults import at_suspect, current_faults, would_cure
from bdr_jax.core.rules.reward import potential
from bdr_jax.core.runner import BatchedState, PlainBatch, Runner, first_keys, from_plain, plain
from bdr_jax.core.sources import Source
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Consequence, Kind


@dataclass(frozen=True, eq=False)
class TrainingGame:
    env: Env
    source: Source
    cure_bonus: float

    @property
    def space(self) -> ActionSpace:
        return ActionSpace.of(self.env.config)

    @property
    def truncates(self) -> bool:
        return self.env.max_steps is not None

    def reset(self, key: Array, num_envs: int) -> tuple[PlainBatch, View]:
        runner = Runner.of(self.env)
        state = runner.start(self.source, first_keys(key, num_envs))
        rows, seen = plain(state), runner.timestep(state)
        return rows, View(seen.observation, seen.action_mask, jax.vmap(hints)(rows.episodes))

    def resumed(self, state: PlainBatch) -> BatchedState:
        return from_plain(state, self.source)

    def paused(self, state: BatchedState) -> PlainBatch:
        return plain(state)

    def step(self, state: BatchedState, actions: Array) -> tuple[BatchedState, View, Result]:
        runner = Runner.of(self.env)
        played, paid = runner.advance(state, actions)
        after, seen = runner.reset_finished(played, paid)
        before, last, current = (plain(each).episodes for each in (state, played, after))
        result = Result(
            reward=seen.reward + self.bonus(before, last),
            terminated=seen.terminated,
            truncated=seen.truncated,
            success=seen.report.success,
            # Only its value is read, which the mask does not touch.
            last_view=View(seen.final_observation, seen.action_mask, jax.vmap(hints)(last)),
        )
        return after, View(seen.observation, seen.action_mask, jax.vmap(hints)(current)), result

    def bonus(self, before: State, after: State) -> Array:
        """float32[...], for one step."""
        return self.cure_bonus * jnp.sum(after.chains.cured - before.chains.cured, axis=-1)


def hints(state: State) -> Hints:
    faults, chains = current_faults(state), state.chains
    suspected = at_suspect(state)
    cured = jnp.sum(chains.cured)
    standing = [
        jnp.sum(chains.live),
        jnp.sum(faults.exposed),
        jnp.sum(faults.site != NONE),
        jnp.sum(state.scenario.hidden.fault_site != NONE) - cured,
        cured,
        jnp.any(suspected),
        jnp.any(would_cure(state)),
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
