"""Leaks from the hidden half of a scenario to the agent, and from one split to another.

Two scenarios that differ only in hidden fields are twins. As long as they have given the same
answers, they must give the same observations.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import generator
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.generator.knobs import Knobs, knobs_of
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.scenario import Hidden, Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import LIARS, NONE, Consequence, Kind, Reading
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.reference.world import World
from bdr_jax.validity.audit.exercises import exercised, with_exercises
from bdr_jax.validity.audit.measurements import Finding, Sample

STRAY_ACTIONS = 0.1
SPLITS = ("train", "validation", "test", "shifted")


def leaks(
    as_played: list[Env], with_strays: Env, scenarios: Scenario, actions: np.ndarray
) -> Iterator[Finding]:
    """`actions` is competent play, int[B, T], so that the twins get as far as their changes.

    In `with_strays`, some of them are replaced at random.
    """
    rng, actions = np.random.default_rng(0), with_exercises(as_played[0], scenarios, actions)
    stray = rng.integers(with_strays.num_actions, size=actions.shape)
    noisy = np.where(rng.random(actions.shape) < STRAY_ACTIONS, stray, actions)
    plays = [*((env, actions) for env in as_played), (with_strays, noisy)]
    compared = unlike = 0
    leaked: dict[str, int] = {}
    met = Counter[str]()
    twins = list(_twins(as_played[0], scenarios))
    for env, listed in plays:
        for alike, (same_outcomes, same_views, situations) in _steps(env, scenarios, twins, listed):
            compared += int(alike.sum())
            unlike += int(np.sum(alike & ~same_outcomes))
            met.update({name: int(np.sum(alike & holds)) for name, holds in situations.items()})
            for field, same in same_views.items():
                if count := int(np.sum(alike & ~same)):
                    leaked[field] = leaked.get(field, 0) + count
    details = {"steps_compared": compared, "fields": leaked}
    yield Finding(
        "leaks between twins", sum(leaked.values()), at_most=0, is_rate=False, details=details
    )
    yield Finding("twin steps after unlike outcomes", unlike, at_least=1, is_rate=False)
    for name, count in met.items():
        yield exercised(as_played[0], f"twin steps {name}", count)


def _steps(
    env: Env, scenarios: Scenario, twins: list[Scenario], actions: np.ndarray
) -> Iterator[tuple[np.ndarray, list[Any]]]:
    """For each step of each twin, the rows still alike, bool[B], and the rest of `_compare`."""
    # All go in step, so that the scenarios themselves are played only once.
    followed = [(unroll(env, each, actions), np.ones(len(actions), bool)) for each in twins]
    for state, seen in unroll(env, scenarios, actions):
        for course, alike in followed:
            twin, twin_seen = next(course)
            same_answers, *others = jax.device_get(_compare(state, twin, seen, twin_seen))
            alike &= same_answers
            yield alike, others
        if not (followed := [(course, alike) for course, alike in followed if alike.any()]):
            return


def _twins(env: Env, scenarios: Scenario) -> Iterator[Scenario]:
    """A wholly new hidden half, and then ones that differ in one way and so stay alike for long."""
    hidden = scenarios.hidden
    streams = np.random.default_rng(1).integers(
        2**32, size=(len(hidden.chance), 2), dtype=np.uint32
    )
    other = _redrawn(knobs_of(env.config), scenarios, streams).hidden
    is_first = np.arange(hidden.fault_site.shape[2]) == 0
    changes = [
        vars(other),
        {"fault_site": other.fault_site, "fault_kind": other.fault_kind},
        {
            "fault_kind": np.where(
                hidden.fault_kind == NONE, NONE, (hidden.fault_kind + 1) % len(Kind)
            )
        },
        {
            name: np.where(is_first, getattr(hidden, name), NONE)
            for name in ("fault_site", "fault_kind")
        },
        {"undocumented": other.undocumented},
        {"tolerance": np.zeros_like(hidden.tolerance)},
        {"chance": streams},
        *_other_traits(hidden, len(env.config.strategies)),
    ]
    if env.config.order:
        changes.append(_without_buried_chains(scenarios))
    for change in changes:
        yield scenarios.replace(hidden=hidden.replace(**change))


def _without_buried_chains(scenarios: Scenario) -> dict[str, Any]:
    sites, kinds = np.array(scenarios.hidden.fault_site), np.array(scenarios.hidden.fault_kind)
    for index, firsts in enumerate(sites[:, :, 0].tolist()):
        world, live = World(row(scenarios, index)), set(firsts) - {NONE}
        is_buried = [any(world.buries(upper, site) for upper in live) for site in firsts]
        sites[index, is_buried] = kinds[index, is_buried] = NONE
    return {"fault_site": sites, "fault_kind": kinds}


def _other_traits(hidden: Hidden, strategies: int) -> Iterator[dict[str, Any]]:
    if hidden.lies is None or hidden.risky is None:
        return
    yield {"risky": hidden.risky ^ np.uint32(2**strategies - 1)}
    # With the opposite lies about faults of the opposite bits, every site gives the same answers.
    opposite = np.where(hidden.fault_kind == NONE, NONE, len(Kind) - 1 - hidden.fault_kind)
    lies = hidden.lies ^ np.uint32(sum(1 << liar for liar in LIARS))
    yield {"lies": lies}
    yield {"lies": lies, "fault_kind": opposite}


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _redrawn(knobs: Knobs, scenario: Scenario, stream: Array) -> Scenario:
    public, chance = scenario.public, scenario.hidden.chance
    reach = graphs.closure(public.dependants)
    return generator.complete(knobs, public, reach, scenario.labels, stream, chance)[0]


@jax.jit
@jax.vmap
def _compare(
    state: State, twin: State, seen: TimeStep, twin_seen: TimeStep
) -> tuple[Array, Array, dict[str, Array], dict[str, Array]]:
    """Whether twins agree in answers, hidden outcomes and each field seen; and `_situations`."""
    running = ~(seen.terminated | twin_seen.terminated | seen.truncated)
    # What a recovery costs is an answer too; any other difference in spending is a leak.
    billed_apart = (state.counters.recoveries > 0) & (state.spent != twin.spent)
    answers = running & ~billed_apart & _equal(_answers(state), _answers(twin))
    outcomes = _equal(_outcomes(state), _outcomes(twin))
    fields = jax.tree.leaves_with_path(jax.tree.map(jnp.array_equal, seen, twin_seen))
    views = {jax.tree_util.keystr(path)[1:]: same for path, same in fields}
    return answers, outcomes, views, _situations(state, twin)


def _outcomes(state: State) -> tuple[Array, Array]:
    """Of changes, so without the fuses."""
    return state.chains.cured, jnp.where(state.queue.cause == NONE, NONE, state.queue.due)


def _situations(state: State, twin: State) -> dict[str, Array]:
    """bool[] each: where a mechanism has something to give away."""

    def differ(part: Callable[[State], Any]) -> Array:
        return jnp.any(part(state) != part(twin))

    found, on = {}, state.terms.mechanisms
    if on.order:
        found["with unlike buried faults"] = differ(lambda s: current_faults(s).buried)
    if on.traits:
        has_changed = state.changes.count > 0
        found["after a change, with unlike lies"] = has_changed & differ(
            lambda s: s.scenario.hidden.lies
        )
        found["after a change, with unlike risks"] = has_changed & differ(
            lambda s: s.scenario.hidden.risky
        )
    if on.stopgaps:
        found["with unlike lifted faults"] = differ(_lifted)
    if state.failures.seeded is not None:
        found["with unlike seeds"] = differ(lambda s: s.chains.seed_site)
        found["after a seed has landed"] = state.failures.seeded > 0
    return found


def _lifted(state: State) -> Array:
    """bool[L]."""
    live = state.chains.live
    return ~live & (state.queue.type[: len(live)] == Consequence.RELAPSE)


def _answers(state: State) -> tuple[Array, ...]:
    """What the world has told the agent, read from the state and not from the view under test."""
    evidence, graph = state.evidence, graphs.flags_of(state.scenario.hidden.undocumented)
    inspected = bits.unpack(evidence.asked[Reading.DEPENDENCY], state.size)
    edges = graph & (inspected[:, None] | inspected[None])
    answers = (bits.unpack(sets, state.size) for sets in (evidence.asked, evidence.yes))
    landings = jax.tree.leaves((state.failures.count, state.failures.seeded))
    return *answers, evidence.validation, edges, *landings


def _equal(first: tuple[Array, ...], second: tuple[Array, ...]) -> Array:
    return jnp.all(jnp.stack(list(map(jnp.array_equal, first, second))))


def overlap(env: Env, episodes: int, batch: int) -> Iterator[Finding]:
    """Counts the scenarios that two splits share, by content rather than by key."""
    contents = {split: _contents(Sample(env, split, episodes, batch).scenarios) for split in SPLITS}
    shared = {
        f"{first} and {second}": len(contents[first] & contents[second])
        for first, second in itertools.combinations(SPLITS, 2)
    }
    details = {"scenarios_per_split": episodes, **shared}
    count = sum(shared.values())
    yield Finding("scenarios in two splits", count, at_most=0, is_rate=False, details=details)


def _contents(scenarios: Scenario) -> set[bytes]:
    """The same system and faults count as the same scenario, whatever the noise and the traits."""
    hidden = scenarios.hidden.replace(chance=None, lies=None, risky=None)
    leaves = jax.tree.leaves((scenarios.public, hidden))
    table = np.hstack([leaf.reshape(len(leaf), -1).astype(np.uint32) for leaf in leaves])
    return {line.tobytes() for line in table}
