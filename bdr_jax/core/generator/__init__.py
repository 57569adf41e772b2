"""Draws a scenario from a key. A checked config makes each one solvable, so none is rejected."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.generator.mechanisms import draw_classes, draw_ordered_chains, draw_traits
from bdr_jax.core.generator.topologies import draw_graph
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import Draws, below, between, independent_streams
from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario, Terms
from bdr_jax.core.tables import NONE, Family, Kind, Verb

_APART = 2**20  # Words from which the optional draws come, so that they move no other.
_WORDS_PER_EDGE = 3


def generate(knobs: Knobs, key: Array) -> Scenario:
    return generate_with_reach(knobs, key)[0]


def generate_with_reach(knobs: Knobs, key: Array) -> tuple[Scenario, Set]:
    """The scenario and the closure of its true graph, [N] sets, which drawing it works out."""
    public_stream, hidden_stream, chance = independent_streams(key, 3)
    public, labels = draw_public(knobs, public_stream)
    closure = graphs.forward_closure if knobs.cycle_chance is None else graphs.closure
    return complete(knobs, public, closure(public.dependants), labels, hidden_stream, chance)


def draw_public(knobs: Knobs, stream: Array) -> tuple[Public, Labels]:
    """The public half. Of the family it settles only whether it is `configuration`."""
    draws = Draws(stream)
    is_configuration = draws.weighted(knobs.family_weights) == Family.CONFIGURATION
    vague_kind = is_configuration | draws.happens(knobs.mixed_family_chance)
    topology = draws.weighted(knobs.topology_weights)
    profile = draws.weighted(knobs.profile_weights)
    terms, optional = draw_terms(knobs, profile, vague_kind, draws), draws.moved(_APART)
    size = knobs.num_components
    if knobs.min_components is not None:
        terms = terms.replace(num_components=between(optional.words(), knobs.min_components, size))
    table = draw_graph(knobs, topology, terms, draws, optional)
    hints = between(draws.words((size,)), *knobs.tolerance_hint)
    if terms.mechanisms.traits:
        classes = draw_classes(size, draws.moved(2 * _APART))
        terms = terms.replace(component_class=_unpadded(classes, terms))
    public = Public(graphs.stored(table, knobs.edge_slots[0]), _unpadded(hints, terms), terms)
    family = jnp.where(is_configuration, np.int32(Family.CONFIGURATION), NONE)
    return public, Labels(family=family, topology=topology, symptom_profile=profile)


def _unpadded(values: Array, terms: Terms) -> Array:
    """int32[N], with 0 for the padding."""
    if terms.num_components is None:
        return values
    return jnp.where(np.arange(len(values)) < terms.num_components, values, 0)


def draw_terms(knobs: Knobs, profile: Array, vague_kind: Array, draws: Draws) -> Terms:
    missed, false_alarm, neighbour_alarm = (rates[profile] for rates in knobs.profile_rates.T)
    errors = jnp.where(vague_kind, knobs.vague_sensor_error, knobs.terms.sensor_error)
    return knobs.terms.replace(
        sensor_error=jnp.where(np.arange(len(errors)) == Verb.INSPECT_SYSTEM, missed, errors),
        probe_kind_error=jnp.where(
            vague_kind, knobs.vague_probe_kind_error, knobs.terms.probe_kind_error
        ),
        false_alarm=false_alarm,
        neighbour_alarm=neighbour_alarm,
        vague_kind=vague_kind,
        **draw_costs_and_risks(knobs, draws),
    )


def draw_costs_and_risks(knobs: Knobs, draws: Draws) -> dict[str, Array]:
    """By their names in `Terms`."""
    names = ("branch_cost", "branch_risk", "strategy_cost", "strategy_risk")
    return {name: draws.within(getattr(knobs, name)) for name in names}


def complete(
    knobs: Knobs, public: Public, reach: Set, labels: Labels, stream: Array, chance: Array
) -> tuple[Scenario, Set]:
    """Draws a hidden half for a public one, whose graph has the closure `reach`.

    Two streams give twins.
    """
    draws = Draws(stream)
    size, present = knobs.num_components, public.terms.present(knobs.num_components)
    is_open = np.arange(len(Family)) != Family.CONFIGURATION
    drawn_family = draws.weighted(knobs.family_weights * is_open)
    family = jnp.where(labels.family == Family.CONFIGURATION, labels.family, drawn_family)
    widens = (family == Family.DEPENDENCY) | draws.happens(knobs.mixed_family_chance)
    cascades = (family == Family.CASCADE) | draws.happens(knobs.mixed_family_chance)

    targets = edge_targets(reach, public.terms)
    can_widen, can_cascade = graphs.sources(targets), graphs.sources(public.dependants)
    # An edge that widens the reach gives the site a dependant, so it serves a cascade too.
    first_site = draws.member(
        bits.where(widens, can_widen, bits.where(cascades, can_cascade, present))
    )

    undocumented = bits.first(np.zeros(size, np.int32), size)
    for edge in range(knobs.max_undocumented_edges):
        targets = edge_targets(reach, public.terms) if edge else targets
        is_drawn = draws.happens(knobs.undocumented_edge_chance)
        if knobs.own_edges is not None:
            is_drawn &= edge < knobs.own_edges
        source = draws.member(bits.when(is_drawn, graphs.sources(targets)))
        if edge == 0:
            source = jnp.where(widens, first_site, source)
        target = draws.member(bits.when(source != NONE, targets[source]))
        undocumented |= bits.when(np.arange(size) == source, bits.only(target, size))
        reach = graphs.with_edge(reach, source, target)
    if knobs.own_edges is not None:
        draws = draws.moved(_WORDS_PER_EDGE * (knobs.own_edges - knobs.max_undocumented_edges))

    fault_site = draw_chains(knobs, present, first_site, cascades, reach, draws)
    kinds = below(draws.words(fault_site.shape), len(Kind))
    offsets = between(draws.words((size,)), -knobs.tolerance_noise, knobs.tolerance_noise)
    hidden = Hidden(
        undocumented=graphs.stored(undocumented, knobs.edge_slots[1]),
        fault_site=fault_site,
        fault_kind=jnp.where(fault_site == NONE, NONE, kinds),
        tolerance=_unpadded(public.tolerance_hint + offsets, public.terms),
        chance=chance,
    )
    if public.terms.mechanisms.traits:
        hidden = hidden.replace(**draw_traits(knobs, Draws(stream).moved(_APART)))
    return Scenario(public=public, hidden=hidden, labels=labels.replace(family=family)), reach


def edge_targets(reach: Set, terms: Terms) -> Set:
    """[N] sets: the components that are neither upstream nor downstream of each one."""
    present = terms.present(len(reach))
    unrelated = present & ~reach & ~graphs.transposed(reach)
    if terms.num_components is None:
        return unrelated
    return bits.when(bits.unpack(present, len(reach)), unrelated)


def draw_chains(
    knobs: Knobs, present: Set, first_site: Array, cascades: Array, reach: Set, draws: Draws
) -> Array:
    """int32[C, D]: each later fault lies downstream of the one before it, in the true graph."""
    if knobs.order_depth is not None:
        return draw_ordered_chains(knobs, present, first_site, cascades, reach, draws)
    chains = []
    size, free = knobs.num_components, present
    for chain in range(knobs.num_chains):
        sites = [first_site if chain == 0 else draws.member(free)]
        free &= ~bits.only(sites[0], size)
        for stage in range(1, knobs.chain_length):
            follows = draws.happens(
                knobs.second_fault_chance if stage == 1 else knobs.further_fault_chance
            )
            if (chain, stage) == (0, 1):
                follows |= cascades
            last = sites[-1]
            downstream = reach[last] & ~bits.only(last, size)
            sites.append(draws.member(bits.when(follows & (last != NONE), downstream)))
        chains.append(jnp.stack(sites))
    return jnp.stack(chains)
