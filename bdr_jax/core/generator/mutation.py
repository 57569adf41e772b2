"""Small random edits of a scenario, for searching the space of levels.

Each edit stays within the config's sizes and ranges, which are what lets the Oracle win.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import generator
from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import Draws, below, between, independent_streams
from bdr_jax.core.ops.trees import select
from bdr_jax.core.rules.episode import true_reach
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE, Kind


def with_fresh_noise(key: Array, scenario: Scenario) -> Scenario:
    return _with_hidden(scenario, chance=independent_streams(key, 3)[2])


def mutate(knobs: Knobs, key: Array, scenario: Scenario) -> Scenario:
    """If the edit that is drawn can change nothing, a fault's kind changes instead."""
    draws = Draws(independent_streams(key, 1)[0])
    other_kind = edited = _other_kind(knobs, draws, scenario)
    edits = (_moved_fault, _resized_chain, _toggled_edge, _other_tolerance, _other_prices)
    chosen = below(draws.words(), len(edits) + 1)
    for number, edit in enumerate(edits):
        edited = select(chosen == number, edit(knobs, draws, scenario), edited)
    same = jax.tree.leaves(jax.tree.map(jnp.array_equal, edited, scenario))
    return select(jnp.stack(same).all(), other_kind, edited)


def _other_kind(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    sites, kinds = scenario.hidden.fault_site, scenario.hidden.fault_kind
    other = (kinds + between(draws.words(), 1, len(Kind) - 1)) % len(Kind)
    return _with_hidden(scenario, fault_kind=jnp.where(_one_of(draws, sites != NONE), other, kinds))


def _moved_fault(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    sites = scenario.hidden.fault_site
    free = scenario.public.terms.present(knobs.num_components) & ~_fault_sites(knobs, scenario)
    moves = _one_of(draws, sites != NONE) & (free != 0)
    return _with_hidden(scenario, fault_site=jnp.where(moves, draws.member(free), sites))


def _resized_chain(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    """A chain gains a fault downstream of its last, or loses its last but never its first."""
    sites, kinds = scenario.hidden.fault_site, scenario.hidden.fault_kind
    chain = below(draws.words(), knobs.num_chains)
    length = jnp.sum(sites[chain] != NONE)
    last = sites[chain, length - 1]
    site = draws.member(true_reach(scenario)[last] & ~bits.only(last, knobs.num_components))
    grows = draws.happens(50) & (length > 0) & (site != NONE)
    place = jnp.where(grows, length, jnp.maximum(length - 1, 1))
    chains, places = np.indices(sites.shape)
    here = (chains == chain) & (places == place)
    kind = below(draws.words(), len(Kind))
    return _with_hidden(
        scenario,
        fault_site=jnp.where(here, jnp.where(grows, site, NONE), sites),
        fault_kind=jnp.where(here, jnp.where(grows, kind, NONE), kinds),
    )


def _toggled_edge(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    """A documented or an undocumented edge comes or goes. A new one closes no cycle."""
    public, size = scenario.public, knobs.num_components
    documented, undocumented = map(
        graphs.table_of, (public.dependants, scenario.hidden.undocumented)
    )
    is_hidden, adds, present = draws.happens(50), draws.happens(50), public.terms.present(size)
    upstream = graphs.transposed(true_reach(scenario))
    absent = bits.when(
        bits.unpack(present, size), present & ~upstream & ~documented & ~undocumented
    )
    has_room = jnp.sum(bits.count(undocumented)) < knobs.max_undocumented_edges
    has_slot = jnp.sum(bits.count(documented)) < (knobs.edge_slots[0] or size * size)
    later = ~bits.first(np.arange(size), size)
    options = bits.where(
        is_hidden,
        bits.where(adds & has_room, absent, undocumented),
        bits.where(adds & has_slot, absent & later, documented),
    )
    source = draws.member(graphs.sources(options))
    edge = bits.when(np.arange(size) == source, bits.only(draws.member(options[source]), size))
    tables = documented ^ bits.when(~is_hidden, edge), undocumented ^ bits.when(is_hidden, edge)
    documented, undocumented = map(graphs.stored, tables, knobs.edge_slots)
    edited = scenario.replace(public=public.replace(dependants=documented))
    return _with_hidden(edited, undocumented=undocumented)


def _other_tolerance(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    """At the site of a fault, where it matters most."""
    public = scenario.public
    here = np.arange(knobs.num_components) == draws.member(_fault_sites(knobs, scenario))
    hint = draws.within(knobs.tolerance_hint)
    tolerance = hint + between(draws.words(), -knobs.tolerance_noise, knobs.tolerance_noise)
    return _with_hidden(
        scenario.replace(
            public=public.replace(tolerance_hint=jnp.where(here, hint, public.tolerance_hint))
        ),
        tolerance=jnp.where(here, tolerance, scenario.hidden.tolerance),
    )


def _other_prices(knobs: Knobs, draws: Draws, scenario: Scenario) -> Scenario:
    terms = scenario.public.terms.replace(**generator.draw_costs_and_risks(knobs, draws))
    return scenario.replace(public=scenario.public.replace(terms=terms))


def _fault_sites(knobs: Knobs, scenario: Scenario) -> bits.Set:
    return bits.union(bits.only(scenario.hidden.fault_site.ravel(), knobs.num_components))


def _one_of(draws: Draws, flags: Array) -> Array:
    """Of bool[C, D], one of those that are true."""
    index = draws.member(bits.pack(flags.ravel()))
    return np.arange(flags.size).reshape(flags.shape) == index


def _with_hidden(scenario: Scenario, **fields: Array) -> Scenario:
    return scenario.replace(hidden=scenario.hidden.replace(**fields))
