"""What spills, seen and unseen, say about tolerances and the undiscovered edge.

A spill does not depend on the fault, so this part factors out. A *story* is a set of changes, the
ones whose spills have landed; with M changes there are 2^M stories.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.known import Known
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.tables import NONE


class Spills(struct.PyTreeNode):
    stories: Array  # float32[2^M]: how well each story fits the ticks at which spills landed


def no_spills(max_changes: int) -> Spills:
    return Spills(jnp.zeros(2**max_changes).at[0].set(1))


def after_landings(spills: Spills, due_now: Array, landed: Array) -> Spills:
    """Adds `landed` spills to every story, from changes that could be `due_now`, float32[M]."""
    index, change = np.arange(spills.stories.size), np.arange(due_now.size)[:, None]
    shorter, holds = index ^ (1 << change), index >> change & 1

    def add_one(added: Array, stories: Array) -> Array:
        grown = matmul(due_now, stories[shorter] * holds)
        return jnp.where(added < landed, grown / jnp.maximum(jnp.sum(grown), 1e-30), stories)

    if on_cpu():
        stories = jax.lax.fori_loop(0, landed, add_one, spills.stories)
    else:  # A loop of unknown length makes the host wait. A change spills at most once.
        stories = jax.lax.fori_loop(0, due_now.size, add_one, spills.stories, unroll=True)
    return spills.replace(stories=stories)


def evidence(
    spills: Spills,
    observation: Observation,
    known: Known,
    tolerance: Array,
    settled: bool,
) -> Array:
    """float32[N + 1]: how well the spills seen fit each source of the edge, and last no edge.

    `tolerance` is float32[N, L], each component's chances over L levels centred on its hint. With
    `settled`, the likelihood is also that no further spill is on its way.
    """
    changes, terms, windows = observation.changes, observation.terms, Windows.of(observation)
    count, (size, levels) = changes.tick.size, tolerance.shape
    component, order = changes.component, np.arange(count)

    risk = terms.branch_risk[changes.branch] + terms.strategy_risk[changes.strategy]
    offsets = np.arange(levels) - levels // 2
    bearable = observation.tolerance_hint[component][:, None] + offsets[None]
    # Axes from here on: change, whether its component is the edge's source, level, story.
    is_source = (known.found[component] != 0)[:, None] | np.array([[False, True]])
    overlooked = bits.has(known.unlooked, order)[:, None] & is_source
    spilt = (risk[:, None] > bearable)[:, None, :] | overlooked[:, :, None]
    spilt = (spilt & windows.made[:, None, None])[..., None] * 1.0
    would_show = jnp.ones(count) if settled else windows.due_by(observation.tick)
    in_story = (np.arange(2**count) >> order[:, None] & 1).astype(bool)[:, None, None, :]
    fits = jnp.where(in_story, spilt, 1 - spilt * would_show[:, None, None, None])

    # Changes to one component share its tolerance; the first of them stands for them all.
    same = (component[:, None] == component[None]) & (component[None] != NONE)
    leads = windows.made & (jnp.argmax(same, axis=1) == order)
    together = math.prod([jnp.where(same[:, j, None, None, None], fits[j], 1) for j in order])
    weighted = together * tolerance[component][:, None, :, None]
    by_component = sum(weighted[:, :, level] for level in range(levels))
    by_component = jnp.where(leads[:, None, None], by_component, 1)

    sources = np.arange(count + 1)[:, None]
    chosen = [jnp.where(sources == i, by_component[i, 1], by_component[i, 0]) for i in order]
    totals = jnp.sum(math.prod(chosen) * spills.stories[None], axis=1)
    is_leader_on = leads[None] & (component[None] == np.arange(size + 1)[:, None])
    return totals[jnp.where(jnp.any(is_leader_on, axis=1), jnp.argmax(is_leader_on, axis=1), count)]
