"""The game on a system from a scenario file, with what the file leaves open drawn afresh.

What is open is data, not structure, so all entries of the same sizes share one compile.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import generator
from bdr_jax.core.env import Env
from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import Draws, below, checked_key, independent_streams
from bdr_jax.core.ops.trees import select
from bdr_jax.core.rules.episode import true_reach
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE, Family, Kind


class Template(struct.PyTreeNode):
    knobs: Knobs  # With all the weight on the entry's family, if it names one.
    given: Scenario  # A tolerance that is open holds -1.
    edges_given: Array  # bool[]
    faults_given: Array  # bool[]
    widening_sites: Set  # Where a given undocumented edge widens a fault's reach
    traits_given: Array | None = None  # bool[4], by class; None without traits

    @property
    def keeps_graph(self) -> Array:
        return self.faults_given | self.edges_given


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
    entry: dict[str, Any] = field(repr=False)  # As its file has it.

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
        return repeat(self.template, checked_key(key))


@jax.jit
def repeat(template: Template, key: Array) -> Scenario:
    """Its streams are those of the generator, so a generated entry's own key gives it back."""
    return repeat_with_reach(template, true_reach(template.given), key)[0]


def repeat_with_reach(template: Template, reach: Set, key: Array) -> tuple[Scenario, Set]:
    """Takes the closure of the graph that the file gives, and gives that of the repeat's."""
    knobs, given = template.knobs, template.given
    _, stream, chance = independent_streams(key, 3)
    # If the file gives undocumented edges, nothing is kept of this that depends on the graph.
    drawn, drawn_reach = generator.complete(
        knobs, given.public, reach, given.labels, stream, chance
    )
    tolerance = jnp.where(
        given.hidden.tolerance == NONE,
        jnp.maximum(drawn.hidden.tolerance, 0),
        given.hidden.tolerance,
    )
    on_given_edges = _on_given_edges(template, drawn, reach, independent_streams(stream, 1)[0])
    scenario = select(
        template.faults_given, given, select(template.edges_given, on_given_edges, drawn)
    )
    hidden = scenario.hidden.replace(tolerance=tolerance, chance=chance)
    if template.traits_given is not None:
        hidden = hidden.replace(
            **{
                name: jnp.where(
                    template.traits_given, getattr(given.hidden, name), getattr(drawn.hidden, name)
                )
                for name in ("lies", "risky")
            }
        )
    return scenario.replace(hidden=hidden), bits.where(template.keeps_graph, reach, drawn_reach)


def _on_given_edges(template: Template, drawn: Scenario, reach: Set, stream: Array) -> Scenario:
    """Faults of the drawn family on the file's true graph, where the generator would add edges."""
    knobs, draws, family = template.knobs, Draws(stream), drawn.labels.family
    documented, undocumented = drawn.public.dependants, template.given.hidden.undocumented
    widens = (family == Family.DEPENDENCY) | draws.happens(knobs.mixed_family_chance)
    cascades = (family == Family.CASCADE) | draws.happens(knobs.mixed_family_chance)
    present = drawn.public.terms.present(knobs.num_components)
    sites = bits.where(cascades, graphs.sources(documented), present)
    first_site = draws.member(bits.where(widens, template.widening_sites, sites))
    site = generator.draw_chains(knobs, present, first_site, cascades, reach, draws)
    kind = jnp.where(site == NONE, np.int32(NONE), below(draws.words(site.shape), len(Kind)))
    hidden = drawn.hidden.replace(undocumented=undocumented, fault_site=site, fault_kind=kind)
    return drawn.replace(hidden=hidden)
