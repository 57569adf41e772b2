"""What each sensor would say of one component if it never erred: a bool[], by the sensor's name."""

from jax import Array

from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.rules.faults import Faults
from bdr_jax.core.state import State


def metrics(state: State, faults: Faults, asked: Array) -> Array:
    return bits.has(faults.symptoms, asked)


def component(state: State, faults: Faults, asked: Array) -> Array:
    """In a cycle, a site's dependencies show its own fault, which does not explain it away."""
    own = bits.union(bits.when(faults.exposed & (faults.site == asked), faults.degraded))
    explained = graphs.depends_on_any(
        asked, faults.symptoms & ~own, state.scenario.public.dependants
    )
    return bits.has(faults.symptoms, asked) & ~explained


def probe(state: State, faults: Faults, asked: Array) -> Array:
    return bits.has(faults.exposed_sites, asked)


def dependency(state: State, faults: Faults, asked: Array) -> Array:
    undocumented = state.scenario.hidden.undocumented
    return bits.has(graphs.sources(undocumented) | graphs.targets(undocumented), asked)
