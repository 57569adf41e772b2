"""The environment of one entry of a scenario file."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.evaluation.scenario_files.repeats import Template, repeat


def seed_key(seed: int) -> Array:
    """uint32[2]: the words of `jax.random.key(seed)`, whatever JAX's default generator is."""
    return jnp.asarray(np.array([0, seed], np.uint32))


@dataclass(frozen=True, eq=False)
class ScenarioEnv(Env):
    """The game on one system. `scenario` is the entry itself, and `generate` repeats it.

    `config` has the scenario's sizes and the prior that an agent may assume. Read the budget and
    the deadline from `scenario.public.terms`: a file may set them lower than a config can.
    """

    scenario_id: str
    title: str
    description: str
    component_names: tuple[str, ...]  # In the game's order.
    seed: int = field(repr=False)
    chance: tuple[int, ...] | None = field(repr=False)
    template: Template = field(repr=False)

    @property
    def scenario(self) -> Scenario:
        """The one exact scenario that the entry stands for."""
        exact = self.generate(seed_key(self.seed))
        if self.chance is None:
            return exact
        chance = jnp.asarray(np.array(self.chance, np.uint32))
        return exact.replace(hidden=exact.hidden.replace(chance=chance))

    def generate(self, key: Array) -> Scenario:
        """The same public half, with fresh noise and delays and whatever the file left open."""
        return repeat(self.template, key)
