"""Draws a scenario from a key. A checked config makes each one solvable, so none is rejected."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import Draws, below, between, independent_streams
from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario, Terms
from bdr_jax.core.tables import NONE, Family, Kind, Topology, Verb


def generate(knobs: Knobs, key: Array) -> Scenario:
    return generate_with_reach(knobs, key)[0]


def generate_with_reach(knobs: Knobs, key: Array) -> tuple[Scenario, Array]:
    """The scenario and the closure of its true graph, uint32[N], which drawing it works out."""
    public_stream, hidden_stream, chance = independent_streams(key, 3)
    public, labels = draw_public(knobs, public_stream)
    return complete(knobs, public, labels, hidden_stream, chance)


def draw_public(knobs: Knobs, stream: Array) -> tuple[Public, Labels]:
    """The public half. Of the family it settles only whether it is `configuration`."""
    draws = Draws(stream)
    is_configuration = draws.weighted(knobs.family_weights) == Family.CONFIGURATION
    vague_kind = is_configuration | draws.happens(knobs.mixed_family_chance)
    topology = draws.weighted(knobs.topology_weights)
    profile = draws.weighted(knobs.profile_weights)
    public = Public(
        terms=draw_terms(knobs, profile, vague_kind, draws),
        dependants=draw_graph(knobs, topology, draws),
        tolerance_hint=between(draws.words((knobs.num_components,)), *knobs.tolerance_hint),
    )
    family = jnp.where(is_configuration, np.int32(Family.CONFIGURATION), NONE)
    return public, Labels(family=family, topology=topology, symptom_profile=profile)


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
    knobs: Knobs, public: Public, labels: Labels, stream: Array, chance: Array
) -> tuple[Scenario, Array]:
    """Draws a hidden half for a public one. Two streams give twins."""
    draws = Draws(stream)
    size = knobs.num_components
    is_open = np.arange(len(Family)) != Family.CONFIGURATION
    drawn_family = draws.weighted(knobs.family_weights * is_open)
    family = jnp.where(labels.family == Family.CONFIGURATION, labels.family, drawn_family)
    widens = (family == Family.DEPENDENCY) | draws.happens(knobs.mixed_family_chance)
    cascades = (family == Family.CASCADE) | draws.happens(knobs.mixed_family_chance)

    reach = graphs.documented_closure(public.dependants)
    targets = edge_targets(reach)
    can_widen, can_cascade = bits.pack(targets != 0), bits.pack(public.dependants != 0)
    # An edge that widens the reach gives the site a dependant, so it serves a cascade too.
    sites = jnp.where(widens, can_widen, jnp.where(cascades, can_cascade, bits.first(size)))
    first_site = draws.member(sites)

    undocumented = jnp.zeros_like(reach)
    for edge in range(knobs.max_undocumented_edges):
        targets = edge_targets(reach) if edge else targets
        is_drawn = draws.happens(knobs.undocumented_edge_chance)
        source = draws.member(bits.when(is_drawn, bits.pack(targets != 0)))
        if edge == 0:
            source = jnp.where(widens, first_site, source)
        target = draws.member(bits.when(source != NONE, targets[source]))
        undocumented |= bits.when(np.arange(size) == source, bits.only(target))
        reach = graphs.with_edge(reach, source, target)

    fault_site = draw_chains(knobs, first_site, cascades, reach, draws)
    kinds = below(draws.words(fault_site.shape), len(Kind))
    offsets = between(draws.words((size,)), -knobs.tolerance_noise, knobs.tolerance_noise)
    hidden = Hidden(
        undocumented=undocumented,
        fault_site=fault_site,
        fault_kind=jnp.where(fault_site == NONE, NONE, kinds),
        tolerance=public.tolerance_hint + offsets,
        chance=chance,
    )
    return Scenario(public=public, hidden=hidden, labels=labels.replace(family=family)), reach


def edge_targets(reach: Array) -> Array:
    """uint32[N]: the components that are neither upstream nor downstream of each one."""
    return bits.first(len(reach)) & ~reach & ~graphs.transposed(reach)


def draw_chains(
    knobs: Knobs, first_site: Array, cascades: Array, reach: Array, draws: Draws
) -> Array:
    """int32[C, D]: each later fault lies downstream of the one before it, in the true graph."""
    chains = []
    free = bits.first(knobs.num_components)
    for chain in range(knobs.num_chains):
        sites = [first_site if chain == 0 else draws.member(free)]
        free &= ~bits.only(sites[0])
        for stage in range(1, knobs.chain_length):
            follows = draws.happens(
                knobs.second_fault_chance if stage == 1 else knobs.further_fault_chance
            )
            if (chain, stage) == (0, 1):
                follows |= cascades
            last = sites[-1]
            downstream = reach[last] & ~bits.only(last)
            sites.append(draws.member(bits.when(follows & (last != NONE), downstream)))
        chains.append(jnp.stack(sites))
    return jnp.stack(chains)


def draw_graph(knobs: Knobs, topology: Array, draws: Draws) -> Array:
    """uint32[N]: the documented dependants of each component."""
    size = knobs.num_components
    index = np.arange(size, dtype=np.int32)
    width = jnp.minimum(draws.within(knobs.topology_width), size // 2)
    words = draws.words((size,))

    def any_later(word: Array) -> Array:
        return bits.only(index + 1 + below(word, size - 1 - index))

    # Diamonds and layers repeat with the same period. This is `index % (width + 1)` up to 32, with
    # one division in place of N.
    inverse = 1024 // (width + 1) + 1
    place = index - (index * inverse >> 10) * (width + 1)
    next_block = index - place + width + 1
    shapes = {
        Topology.LINEAR: bits.only(index + width),
        Topology.FAN_OUT: _run(width * index + 1, width),
        Topology.DIAMOND: jnp.where(place == 0, _run(index + 1, width), bits.only(next_block)),
        Topology.LAYERED: bits.only(index + width + 1) | (_run(next_block, width + 1) & words),
        Topology.RANDOM: any_later(words) | bits.when(words & 1, any_later(words << 12)),
    }
    graph = shapes[Topology.LINEAR]
    for name, shape in shapes.items():
        graph = jnp.where(topology == name, shape, graph)
    has_extra = draws.happens(knobs.extra_edge_chance, (size,))
    graph |= bits.when(has_extra, any_later(draws.words((size,))))
    # The last two stay unlinked, so there is always room for an edge that widens a fault's reach.
    return bits.when(index < size - 2, graph & bits.first(size))


def _run(start: Array | np.ndarray, length: Array) -> Array:
    """The set of `length` components from `start` on."""
    return bits.first(length) << start.astype(jnp.uint32)
