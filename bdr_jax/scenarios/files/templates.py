"""An entry as arrays: what it gives, and the rest of its public half drawn from its seed."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from bdr_jax.core import generator
from bdr_jax.core.config import Config
from bdr_jax.core.generator.knobs import Knobs, knobs_of
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import Draws, between, independent_streams
from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario, Terms
from bdr_jax.core.sources.systems import Template, seed_key
from bdr_jax.core.tables import MAX_COMPONENTS, NONE, Family, Topology
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import advice
from bdr_jax.scenarios.files.configs import Allowance
from bdr_jax.scenarios.files.models import MAX_HINT, Entry
from bdr_jax.scenarios.files.system import System
from bdr_jax.scenarios.files.traits import given_classes, given_traits


def generated_template(entry: Entry, config: Config) -> Template:
    if entry.vague_kind is not None:
        raise InputError("vague_kind: this field needs components; set scenario_family instead")
    knobs = _narrowed_knobs(entry, config)
    public, labels = jax.device_get(_draw_public(knobs, seed_key(entry.seed)))
    traits, traits_given = given_traits(entry, config)
    given = Scenario(public=public, hidden=_hidden(config, None).replace(**traits), labels=labels)
    no, nowhere = _array(False, bool), bits.of_integers(0, config.num_components)
    return Template(_for_repeats(knobs), given, no, no, nowhere, traits_given)


def system_template(entry: Entry, system: System, config: Config, allowance: Allowance) -> Template:
    knobs = _narrowed_knobs(entry, config)
    # Without its sizes, so that one compile serves systems of every size.
    size = config.num_components
    sizeless = _for_repeats(knobs).replace(
        num_components=bits.WORD if size <= bits.WORD else MAX_COMPONENTS,
        num_chains=1,
        chain_length=1,
        max_undocumented_edges=0,
        edge_slots=(1, 1),
    )
    vague_kind = entry.vague_kind
    if vague_kind is None and system.chains is not None:
        vague_kind = entry.scenario_family == Family.CONFIGURATION.label
    vague = _array(NONE if vague_kind is None else vague_kind)
    terms, family, profile, hints, offsets = jax.device_get(
        _draw_terms(sizeless, vague, seed_key(entry.seed))
    )
    if config.traits:
        terms = terms.replace(component_class=given_classes(system, terms.component_class))
    public = Public(
        dependants=_graph(system.documented, config.edge_slots[0]),
        tolerance_hint=_hints(system, hints, offsets),
        terms=terms.replace(budget=_array(allowance.budget), deadline=_array(allowance.deadline)),
    )
    labels = Labels(
        family=family if system.chains is None else _array(_given_family(entry, system)),
        topology=_array(Topology.labels().index(entry.topology) if entry.topology else NONE),
        symptom_profile=profile,
    )
    traits, traits_given = given_traits(entry, config)
    hidden = _hidden(config, system).replace(**traits)
    return Template(
        knobs=_for_repeats(knobs),
        given=Scenario(public=public, hidden=hidden, labels=labels),
        edges_given=_array(system.undocumented is not None, bool),
        faults_given=_array(system.chains is not None, bool),
        widening_sites=bits.of_integers(system.widening_sites(), size),
        traits_given=traits_given,
    )


def _array(values: Any, dtype: Any = np.int32) -> Any:
    return np.asarray(values, dtype)


def _graph(dependants: list[int], slots: int) -> graphs.Graph:
    size = len(dependants)
    if not slots:
        return bits.of_integers(dependants, size)
    edges = [
        (i, j) for i, members in enumerate(dependants) for j in range(size) if members >> j & 1
    ]
    source, target = _array(edges + [(0, 0)] * (slots - len(edges))).T
    return graphs.Edges(source, target, size)


def _for_repeats(knobs: Knobs) -> Knobs:
    """A repeat draws no graph, so entries can share a batch however theirs were drawn."""
    weights = knobs.topology_weights[: Topology.SERVICES]
    return knobs.replace(topology_weights=weights, min_components=None, cycle_chance=None)


@functools.lru_cache(maxsize=64)
def _host_knobs(config: Config) -> Knobs:
    return jax.device_get(knobs_of(config))


def _narrowed_knobs(entry: Entry, config: Config) -> Knobs:
    """The entry's choices narrow the draw but not the config, which agents may read."""
    knobs = _host_knobs(config)
    profiles = tuple(profile.name for profile in config.symptom_profiles)
    if entry.symptom_profile not in (None, *profiles):
        name = str(entry.symptom_profile)
        raise InputError(f"symptom_profile: unknown name {name!r}; {advice(name, profiles)}")
    choices = {
        "family_weights": (entry.scenario_family, Family.labels()),
        "topology_weights": (entry.topology, Topology.labels()),
        "profile_weights": (entry.symptom_profile, profiles),
    }
    narrowed = {
        field: _array([name == choice for name in names])
        for field, (choice, names) in choices.items()
        if choice is not None
    }
    if entry.scenario_family and entry.faults is None:
        with within("scenario_family: the config cannot draw it: "):
            config.replace(family_weights=narrowed["family_weights"].tolist())
    return knobs.replace(**narrowed)


@jax.jit
def _draw_public(knobs: Knobs, key: Array) -> tuple[Public, Labels]:
    return generator.draw_public(knobs, independent_streams(key, 3)[0])


@jax.jit
def _draw_terms(knobs: Knobs, vague: Array, key: Array) -> tuple[Terms, Array, Array, Array, Array]:
    """Terms, family, profile, and int32[N] hints and their errors. `vague` is 0, 1 or -1."""
    public_stream = independent_streams(key, 3)[0]
    public, labels = generator.draw_public(knobs, public_stream)
    draws = Draws(independent_streams(public_stream, 1)[0])
    vague_kind = (vague == 1) | ((vague == NONE) & public.terms.vague_kind)
    terms = generator.draw_terms(knobs, labels.symptom_profile, vague_kind, draws)
    terms = terms.replace(component_class=public.terms.component_class)
    noise = knobs.tolerance_noise
    offsets = between(draws.words((knobs.num_components,)), -noise, noise)
    return terms, labels.family, labels.symptom_profile, public.tolerance_hint, offsets


def _hints(system: System, drawn: np.ndarray, offsets: np.ndarray) -> Array:
    hints = []
    for index, component in enumerate(system.components):
        if component.tolerance_hint is not None:
            hints.append(component.tolerance_hint)
        elif component.tolerance is not None:
            hints.append(min(max(component.tolerance + offsets[index], 0), MAX_HINT))
        else:
            hints.append(drawn[index])
    return _array(hints)


def _hidden(config: Config, system: System | None) -> Hidden:
    size = config.num_components
    faults = np.full((config.concurrent_faults, config.chain_length, 2), NONE)
    undocumented, tolerance = [0] * size, [NONE] * size
    if system is not None:
        for row, chain in zip(faults, system.chains or (), strict=False):
            row[: len(chain)] = chain
        undocumented = system.undocumented or undocumented
        tolerance = [NONE if c.tolerance is None else c.tolerance for c in system.components]
    return Hidden(
        undocumented=_graph(undocumented, config.edge_slots[1]),
        fault_site=_array(faults[..., 0]),
        fault_kind=_array(faults[..., 1]),
        tolerance=_array(tolerance),
        chance=_array([0, 0], np.uint32),
    )


def _given_family(entry: Entry, system: System) -> int:
    """The label of a scenario whose faults are given."""
    if entry.scenario_family:
        return Family.labels().index(entry.scenario_family)
    chains, widening = system.chains or [], system.widening_sites()
    if any(widening >> chain[0][0] & 1 for chain in chains):
        return Family.DEPENDENCY
    return Family.CASCADE if any(len(chain) > 1 for chain in chains) else Family.CONFIGURATION
