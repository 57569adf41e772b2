"""Puts a scenario into the arrays of a larger system, with components that no rule can reach."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import scenario_checks
from bdr_jax.core.fields import Sizes
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import InputError


def check_fits(scenario: Scenario, sizes: Sizes) -> None:
    if not sizes.padded:
        raise InputError("scenario: this environment pads nothing; make it with min_components")
    if np.ndim(getattr(scenario.public, "tolerance_hint", 0)) != 1 or scenario.hidden is None:
        raise InputError("scenario: expected one whole scenario; for a batch, use jax.vmap")
    size = len(scenario.public.tolerance_hint)
    if size > sizes.components:
        raise InputError(
            f"scenario: it has {size} components, and there is room for {sizes.components}"
        )
    lists = {
        "max_documented_edges": (scenario.public.dependants, sizes.documented_edges),
        "max_undocumented_edges": (scenario.hidden.undocumented, sizes.undocumented_edges),
    }
    for field, (graph, slots) in lists.items():
        if slots and not scenario_checks.is_traced(graph) and (edges := edge_count(graph)) > slots:
            raise InputError(f"scenario: it needs {field} to be {edges}, and that is {slots}")


def edge_count(graph: graphs.Graph) -> int:
    graph = jax.device_get(graph)
    return int(np.sum(graph.is_used if graphs.slots(graph) else np.bitwise_count(graph)))


@functools.partial(jax.jit, static_argnames="sizes")
def padded(scenario: Scenario, sizes: Sizes) -> Scenario:
    public, hidden, size = scenario.public, scenario.hidden, sizes.components
    own = public.terms.num_components
    own = jnp.int32(len(public.tolerance_hint)) if own is None else own

    classes = jax.tree.map(lambda each: _grown(each, size), public.terms.component_class)

    def graph(given: graphs.Graph, slots: int) -> graphs.Graph:
        flags = graphs.flags_of(given)
        stored = graphs.stored(bits.pack(_grown(flags, size)), slots)
        # Dropping edges would change the game. A loop is invalid, so the episode is lost instead.
        if slots:
            overflows = jnp.sum(flags) > slots
            stored = jax.tree.map(lambda ends: jnp.where(overflows, 1, ends), stored)
        return stored

    return scenario.replace(
        public=public.replace(
            dependants=graph(public.dependants, sizes.documented_edges),
            tolerance_hint=_grown(public.tolerance_hint, size),
            terms=public.terms.replace(num_components=own, component_class=classes),
        ),
        hidden=hidden.replace(
            undocumented=graph(hidden.undocumented, sizes.undocumented_edges),
            tolerance=_grown(hidden.tolerance, size),
        ),
    )


@functools.partial(jax.jit, static_argnames=("own", "size"))
def padded_set(members: bits.Set, own: int, size: int) -> bits.Set:
    return bits.pack(_grown(bits.unpack(members, own), size))


def _grown(values: Array, size: int) -> Array:
    return jnp.pad(values, [(0, size - length) for length in values.shape])
