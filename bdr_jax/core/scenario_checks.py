"""Which scenarios the rules can play.

It all works under any leading axes, and in NumPy as in JAX, so that arrays at hand are checked
with no compile.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bdr_jax.core.fields import Sizes, declared
from bdr_jax.core.ops.graphs import Edges
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.tables import LIARS, MAX_COMPONENTS, NONE
from bdr_jax.errors import InputError

Flaws = Iterator[tuple[str, str, Any]]  # A field, what can be wrong with it, and where it is.

_IN_PADDING = "an edge has an end in the padding"
_REPEATED = "it repeats a documented edge"


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def checked(
    scenario: Any, sizes: Sizes, name: str = "scenario", *, stacked: bool = False, caps: bool = True
) -> Scenario:
    """The scenario in its declared types. Values that are traced cannot be checked here.

    Without `caps`, amounts may be larger than a batch has room for.
    """
    check_shapes(scenario, sizes, name, stacked=stacked)
    if not is_traced(scenario):
        _refuse_any(_flaws(jax.tree.map(np.asarray, scenario), sizes, caps), name, stacked)
    return jax.tree.map(_as_declared, scenario, declared(Scenario, sizes))


def check_structure(scenario: Scenario) -> None:
    """Only what even the reference needs, of NumPy arrays that are within their ranges."""
    _refuse_any(_structural_flaws(scenario), "scenario", stacked=False)


def check_shapes(scenario: Any, sizes: Sizes, name: str, *, stacked: bool = False) -> None:
    fields = declared(Scenario, sizes)
    if isinstance(scenario, Scenario):
        sensors = getattr(getattr(scenario.public, "terms", None), "sensors", sizes.sensors)
        sizes.check_same(name, sizes._replace(sensors=sensors))
        _check_form(scenario, sizes, name)
    structure: Any = jax.tree.structure(scenario)
    if structure != jax.tree.structure(fields):
        got = (
            "one with a part that is no array"
            if isinstance(scenario, Scenario)
            else type(scenario).__name__
        )
        raise InputError(f"{name}: expected a Scenario, got {got}; env.generate(key) makes one")
    rows = np.shape(scenario.public.terms.budget)
    if stacked and (len(rows) != 1 or not rows[0]):
        raise InputError(f"{name}: expected one or more, stacked as by jax.vmap(env.generate)")
    if rows and not stacked:
        raise InputError(
            f"{name}: expected one scenario, got a batch of shape {rows}; use jax.vmap, or take "
            "one with jax.tree.map(lambda leaf: leaf[i], scenarios)"
        )
    for place, field, leaf in _leaves(scenario, sizes):
        if np.shape(leaf) != rows + field.shape:
            raise InputError(
                f"{name}: it does not have the sizes of this environment; {place} has the shape "
                f"{np.shape(leaf)} and not {rows + field.shape}"
            )
        if jnp.result_type(leaf).kind not in "biu":
            raise InputError(f"{name}.{place}: expected integers, got {jnp.result_type(leaf)}")


def _check_form(scenario: Scenario, sizes: Sizes, name: str) -> None:
    """What sets the structure of the tree, and so would otherwise get a vague message."""
    graph: Any
    graph, terms = (getattr(scenario.public, part, None) for part in ("dependants", "terms"))
    if isinstance(graph, Edges) or (sizes.documented_edges and np.ndim(graph)):
        size = graph.size if isinstance(graph, Edges) else np.shape(graph)[-1]
        sizes.check_same(name, sizes._replace(components=size))
    if isinstance(terms, Terms):
        sizes.check_same(name, sizes._replace(mechanisms=terms.mechanisms))
    if isinstance(terms, Terms) and sizes.padded != (terms.num_components is not None):
        problem = "lacks the padding of this environment; env.pad adds it"
        raise InputError(
            f"{name}: it {problem if sizes.padded else 'is padded, and this environment is not'}"
        )


def is_valid(scenario: Scenario, sizes: Sizes, *, caps: bool = True) -> jax.Array:
    """bool[...], for a scenario of the right shapes."""
    flaws = _flaws(jax.tree.map(jnp.asarray, scenario), sizes, caps)
    rank = np.ndim(scenario.public.terms.budget)
    each = [found.any(axis=tuple(range(rank, found.ndim))) for *_, found in flaws]
    return ~jnp.any(jnp.stack(each), axis=0)


def _as_declared(leaf: Any, field: Any) -> Any:
    is_array = isinstance(leaf, jax.Array)
    return leaf.astype(field.dtype) if is_array else np.asarray(leaf).astype(field.dtype)


def _leaves(scenario: Scenario, sizes: Sizes) -> Iterator[tuple[str, Any, Any]]:
    fields = jax.tree.leaves_with_path(declared(Scenario, sizes))
    for (path, field), leaf in zip(fields, jax.tree.leaves(scenario), strict=True):
        yield jax.tree_util.keystr(path, simple=True, separator="."), field, leaf


def _refuse_any(flaws: Flaws, name: str, stacked: bool) -> None:
    for place, problem, found in flaws:
        if found.any():
            index = [f"[{i}]" for i in np.argwhere(found)[0]]
            row = index.pop(0) if stacked else ""
            raise InputError(f"{name}{row}.{place}{''.join(index[:1])}: {problem}")


def _flaws(scenario: Any, sizes: Sizes, caps: bool) -> Flaws:
    for place, field, leaf in _leaves(scenario, sizes):
        if field.dtype is not bool and leaf.dtype != bool:
            limits = np.iinfo(leaf.dtype)
            high = np.iinfo(np.int32).max if field.capped and not caps else field.high
            low, high = np.array([max(field.low, limits.min), min(high, limits.max)], leaf.dtype)
            outside = (leaf < low) | (leaf > high)
            yield place, f"expected values from {field.low} to {field.high}", outside
    at_once = scenario.public.terms.branch_min_delay < 1
    yield "public.terms.branch_min_delay", "a consequence takes at least 1 tick", at_once
    yield from _structural_flaws(scenario)


def _structural_flaws(scenario: Any) -> Flaws:
    size: Any
    public, hidden, terms = scenario.public, scenario.hidden, scenario.public.terms
    graphs = {"public.dependants": public.dependants, "hidden.undocumented": hidden.undocumented}
    size = public.tolerance_hint.shape[-1]
    if terms.num_components is not None:
        size = terms.num_components[..., None]
        yield "public.terms.num_components", "a system needs a component", size < 1
        yield (
            "hidden.fault_site",
            "a fault lies in the padding",
            hidden.fault_site >= size[..., None],
        )
    yield from (_list_flaws if isinstance(public.dependants, Edges) else _table_flaws)(graphs, size)

    is_gap = hidden.fault_site == NONE
    follows_gap = is_gap[..., :-1] & ~is_gap[..., 1:]
    yield "hidden.fault_site", "a fault follows the -1 that ends its chain", follows_gap
    yield "hidden.fault_kind", "a fault has no kind", ~is_gap & (hidden.fault_kind == NONE)
    too_short = terms.branch_max_delay < terms.branch_min_delay
    yield "public.terms.branch_max_delay", "it is below the minimum", too_short
    yield from _mechanism_flaws(terms, hidden)
    if lacking := 2**terms.sensors.evidence_bits - 1 - sum(1 << r for r in terms.sensors.evidence):
        for name in ("branch_requires", "strategy_requires"):
            found = getattr(terms, name) & lacking != 0
            yield f"public.terms.{name}", "it names a sensor that is not active", found


def _mechanism_flaws(terms: Any, hidden: Any) -> Flaws:
    if terms.mechanisms.traits:
        others = hidden.lies | sum(1 << row for row in LIARS) != sum(1 << row for row in LIARS)
        yield "hidden.lies", "only history and probe_kind can lie", others
    if terms.mechanisms.stopgaps:
        cures = terms.branch_cures
        branches = np.array(np.arange(cures.shape[-1]), np.uint32, ndmin=cures.ndim)
        is_stopgap = terms.stopgaps.astype(np.uint32)[..., None] >> branches & 1 != 0
        yield "public.terms.branch_cures", "a stopgap cures nothing", is_stopgap & (cures != 0)
    if terms.mechanisms.neglect:
        yield "public.terms.min_fuse", "a fuse takes at least 1 tick", terms.min_fuse < 1
        yield "public.terms.max_fuse", "it is below the minimum", terms.max_fuse < terms.min_fuse


def _table_flaws(graphs: dict[str, Any], size: Any) -> Flaws:
    """`size` is the number of components that are not padding, or int[..., 1] of them."""
    tables = {place: _edges(graph) for place, graph in graphs.items()}
    documented, undocumented = tables.values()
    index = np.array(np.arange(documented.shape[-1]), ndmin=documented.ndim - 1)
    is_loop, is_padding = index[..., None] == index[..., None, :], index >= size
    for place, table in tables.items():
        yield place, "a component depends on itself", table & is_loop
        yield place, _IN_PADDING, table & (is_padding[..., None] | is_padding[..., None, :])
    yield "hidden.undocumented", _REPEATED, documented & undocumented


def _list_flaws(graphs: dict[str, Any], size: Any) -> Flaws:
    keys = {}
    for place, edges in graphs.items():
        key = keys[place] = edges.source.astype(np.int32) * MAX_COMPONENTS + edges.target
        yield place, "a component depends on itself", (key != 0) & ~edges.is_used
        yield place, _IN_PADDING, (edges.source >= size) | (edges.target >= size)
        earlier, later = key[..., :-1], key[..., 1:]
        is_unsorted = (later != 0) & ((earlier == 0) | (earlier >= later))
        yield place, "the edges must be sorted, distinct and ahead of the spare slots", is_unsorted
    documented, undocumented = keys.values()
    is_repeat = (undocumented[..., None] == documented[..., None, :]).any(axis=-1)
    yield "hidden.undocumented", _REPEATED, is_repeat & (undocumented != 0)


def _edges(graph: Any) -> Any:
    """Sets [..., N] -> bool[..., N, N]."""
    places = np.array(np.arange(graph.shape[-1]), np.uint32, ndmin=graph.ndim + 1)
    return graph.astype(np.uint32)[..., None] >> places & 1 != 0
