"""Draws what a file leaves open of the hidden half.

What is open is data, not structure, so all entries of the same sizes share one compile.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, generator, graphs
from bdr_jax.core.chance import Draws, below, independent_streams
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE, Family, Kind
from bdr_jax.core.trees import select


class Template(struct.PyTreeNode):
    knobs: Knobs  # With all the weight on the entry's family, if it names one.
    given: Scenario  # A tolerance that is open holds -1.
    edges_given: Array  # bool[]
    faults_given: Array  # bool[]
    widening_sites: Array  # set: where a given undocumented edge widens a fault's reach


@jax.jit
def repeat(template: Template, key: Array) -> Scenario:
    """Its streams are those of the generator, so a generated entry's own key gives it back."""
    knobs, given = template.knobs, template.given
    _, stream, chance = independent_streams(key, 3)
    drawn, _ = generator.complete(knobs, given.public, given.labels, stream, chance)
    tolerance = jnp.where(
        given.hidden.tolerance == NONE,
        jnp.maximum(drawn.hidden.tolerance, 0),
        given.hidden.tolerance,
    )
    on_given_edges = _on_given_edges(template, drawn, independent_streams(stream, 1)[0])
    scenario = select(
        template.faults_given, given, select(template.edges_given, on_given_edges, drawn)
    )
    return scenario.replace(hidden=scenario.hidden.replace(tolerance=tolerance, chance=chance))


def _on_given_edges(template: Template, drawn: Scenario, stream: Array) -> Scenario:
    """Faults of the drawn family on the file's true graph, where the generator would add edges."""
    knobs, draws, family = template.knobs, Draws(stream), drawn.labels.family
    documented, undocumented = drawn.public.dependants, template.given.hidden.undocumented
    widens = (family == Family.DEPENDENCY) | draws.happens(knobs.mixed_family_chance)
    cascades = (family == Family.CASCADE) | draws.happens(knobs.mixed_family_chance)
    sites = jnp.where(cascades, bits.pack(documented != 0), bits.first(knobs.num_components))
    first_site = draws.member(jnp.where(widens, template.widening_sites, sites))
    reach = graphs.closure(documented | undocumented)
    site = generator.draw_chains(knobs, first_site, cascades, reach, draws)
    kind = jnp.where(site == NONE, np.int32(NONE), below(draws.words(site.shape), len(Kind)))
    hidden = drawn.hidden.replace(undocumented=undocumented, fault_site=site, fault_kind=kind)
    return drawn.replace(hidden=hidden)
