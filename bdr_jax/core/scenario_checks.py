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
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE
from bdr_jax.errors import InputError

Flaws = Iterator[tuple[str, str, Any]]  # A field, what can be wrong with it, and where it is.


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
    public, hidden, terms = scenario.public, scenario.hidden, scenario.public.terms
    documented, undocumented = _edges(public.dependants), _edges(hidden.undocumented)
    size = documented.shape[-1]
    backwards = np.array(np.tri(size, dtype=bool), ndmin=documented.ndim)
    yield "public.dependants", "an edge must run to a higher number", documented & backwards
    yield "hidden.undocumented", "it repeats a documented edge", documented & undocumented
    paths = documented | undocumented
    for _ in range((size - 1).bit_length()):
        paths = paths | (paths.astype(np.float32) @ paths.astype(np.float32) > 0)
    yield "hidden.undocumented", "it closes a cycle", undocumented & paths.mT

    is_gap = hidden.fault_site == NONE
    follows_gap = is_gap[..., :-1] & ~is_gap[..., 1:]
    yield "hidden.fault_site", "a fault follows the -1 that ends its chain", follows_gap
    yield "hidden.fault_kind", "a fault has no kind", ~is_gap & (hidden.fault_kind == NONE)
    too_short = terms.branch_max_delay < terms.branch_min_delay
    yield "public.terms.branch_max_delay", "it is below the minimum", too_short
    if lacking := 2**terms.sensors.evidence_bits - 1 - sum(1 << r for r in terms.sensors.evidence):
        for name in ("branch_requires", "strategy_requires"):
            found = getattr(terms, name) & lacking != 0
            yield f"public.terms.{name}", "it names a sensor that is not active", found


def _edges(graph: Any) -> Any:
    """Sets [..., N] -> bool[..., N, N]."""
    places = np.array(np.arange(graph.shape[-1]), np.uint32, ndmin=graph.ndim + 1)
    return graph.astype(np.uint32)[..., None] >> places & 1 != 0
