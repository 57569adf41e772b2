"""Leaks from the hidden half of a scenario to the agent, and from one split to another.

Two scenarios that differ only in hidden fields are twins. As long as they have given the same
answers, they must give the same observations.
"""

import functools
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import generator
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.generator.knobs import Knobs, knobs_of
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Kind, Reading
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.validity.audit.measurements import Finding, Sample

STRAY_ACTIONS = 0.1
SPLITS = ("train", "validation", "test", "shifted")


def leaks(
    as_played: list[Env], with_strays: Env, scenarios: Scenario, actions: np.ndarray
) -> Iterator[Finding]:
    """`actions` is competent play, int[B, T], so that the twins get as far as their changes.

    In `with_strays`, some of them are replaced at random.
    """
    rng = np.random.default_rng(0)
    stray = rng.integers(with_strays.num_actions, size=actions.shape)
    noisy = np.where(rng.random(actions.shape) < STRAY_ACTIONS, stray, actions)
    plays = [*((env, actions) for env in as_played), (with_strays, noisy)]
    compared = unlike = 0
    leaked: dict[str, int] = {}
    for twins in _twins(as_played[0], scenarios):
        for env, listed in plays:
            alike = np.ones(len(actions), bool)
            for (state, seen), (twin, twin_seen) in zip(
                unroll(env, scenarios, listed), unroll(env, twins, listed), strict=True
            ):
                same_answers, same_outcomes, same_views = jax.device_get(
                    _compare(state, twin, seen, twin_seen)
                )
                alike &= same_answers
                compared += int(alike.sum())
                unlike += int(np.sum(alike & ~same_outcomes))
                for field, same in same_views.items():
                    if count := int(np.sum(alike & ~same)):
                        leaked[field] = leaked.get(field, 0) + count
    details = {"steps_compared": compared, "fields": leaked}
    yield Finding(
        "leaks between twins", sum(leaked.values()), at_most=0, is_rate=False, details=details
    )
    yield Finding("twin steps after unlike outcomes", unlike, at_least=1, is_rate=False)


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
    ]
    for change in changes:
        yield scenarios.replace(hidden=hidden.replace(**change))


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
) -> tuple[Array, Array, dict[str, Array]]:
    """Whether the twins agree in their answers, in hidden outcomes, and in each field seen."""
    running = ~(seen.terminated | twin_seen.terminated | seen.truncated)
    # What a recovery costs is an answer too; any other difference in spending is a leak.
    billed_apart = (state.counters.recoveries > 0) & (state.spent != twin.spent)
    answers = running & ~billed_apart & _equal(_answers(state), _answers(twin))
    outcomes = _equal((state.chains.cured, state.queue.due), (twin.chains.cured, twin.queue.due))
    fields = jax.tree.leaves_with_path(jax.tree.map(jnp.array_equal, seen, twin_seen))
    return answers, outcomes, {jax.tree_util.keystr(path)[1:]: same for path, same in fields}


def _answers(state: State) -> tuple[Array, ...]:
    """What the world has told the agent, read from the state and not from the view under test."""
    evidence, graph = state.evidence, graphs.flags_of(state.true_dependants)
    inspected = bits.unpack(evidence.asked[Reading.DEPENDENCY], state.size)
    edges = graph & (inspected[:, None] | inspected[None])
    answers = (bits.unpack(sets, state.size) for sets in (evidence.asked, evidence.yes))
    return *answers, evidence.validation, edges, state.failures.count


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
    """The same system and faults count as the same scenario, whatever the noise."""
    leaves = jax.tree.leaves((scenarios.public, scenarios.hidden.replace(chance=None)))
    table = np.hstack([leaf.reshape(len(leaf), -1).astype(np.uint32) for leaf in leaves])
    return {line.tobytes() for line in table}
