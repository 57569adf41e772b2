"""Where a batch gets its scenarios. A source is a pytree that turns keys into new episodes.

Its data is in arrays, so other data of the same shapes compiles nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import scenario_checks
from bdr_jax.core._engine.lanes import in_lanes
from bdr_jax.core._engine.packing import Raveled
from bdr_jax.core._engine.rows import to_lanes
from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import Episode, Words, fixed_fields, to_words
from bdr_jax.core.env import Env
from bdr_jax.core.fields import Sizes
from bdr_jax.core.generator import generate_with_reach
from bdr_jax.core.generator.mutation import with_fresh_noise
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import below_any, word_at
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.ops.trees import row, select
from bdr_jax.core.rules.episode import initial_state, true_reach, void_unless
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv, repeat_with_reach

_WEIGHT_UNITS = 2**31  # Whole numbers add up alike on every device, and fit a uint32.
_LARGEST_WEIGHT = 1e37  # The reciprocal of a larger one is rounded to 0.


class Source(struct.PyTreeNode):
    sizes: Sizes = struct.field(pytree_node=False)

    def started(self, keys: Array) -> Words:
        """The first state of an episode for each key of uint32[R, 2]."""
        raise NotImplementedError

    def scenario(self, key: Array) -> Scenario:
        """That of one key, uint32[2]."""
        return fixed_fields(self.sizes, self.started(key[None]).fixed[:, 0])[0]

    def _first(self, scenario: Scenario, reach: Set, id: Array, valid: Any = True) -> Words:
        return to_words(Episode(void_unless(valid, initial_state(scenario, reach, self.sizes)), id))


class Generator(Source):
    knobs: Raveled

    def started(self, keys: Array) -> Words:
        return in_lanes(Generator._one, *kept((self, keys.T)))

    def _one(self, key: Array) -> Words:
        return self._first(*generate_with_reach(self.knobs.tree(), key), id_of_key(key))


class Systems(Source):
    """Each entry of a scenario file is as likely as any other."""

    entries: Raveled  # [P] rows: a template, and the closure of the edges that it gives

    def started(self, keys: Array) -> Words:
        count = len(self.entries.values)
        if count == 1:
            return in_lanes(Systems._of_the_only_one, *kept((self, keys.T)))
        index = kept(below_any(word_at(keys.T, 0), np.uint32(count)).astype(np.int32))
        entries = kept(to_lanes(row(jax.tree.map(jnp.asarray, self.entries), index)))
        return in_lanes(Systems._one, self, (entries, index, keys.T))

    def _of_the_only_one(self, key: Array) -> Words:
        return self._one((row(self.entries, 0), jnp.int32(0), key))

    def _one(self, own: tuple[Raveled, Array, Array]) -> Words:
        entry, index, key = own
        template, reach = entry.tree()
        return self._first(*repeat_with_reach(template, reach, key), index)


class Table(Source):
    """A `Pool`, ready to be drawn from."""

    fixed: Array  # uint32[P, K]: each scenario as a batch stores it
    ends: Array  # uint32[P]: the running sum of the weights
    fresh_noise: Array  # bool[]

    def started(self, keys: Array) -> Words:
        drawn = below_any(word_at(keys.T, 0), self.ends[-1])
        method = "scan" if on_cpu() else "scan_unrolled"
        index = jnp.searchsorted(self.ends, drawn, side="right", method=method)
        return in_lanes(Table._one, self, (kept(jnp.asarray(self.fixed)[index].T), keys.T))

    def _one(self, own: tuple[Array, Array]) -> Words:
        fixed, key = own
        scenario, reach, index = fixed_fields(self.sizes, fixed)
        scenario = select(self.fresh_noise, with_fresh_noise(key, scenario), scenario)
        return self._first(scenario, reach, index, self.ends[-1] > 0)


class Custom(Source):
    """The `generate` of a subclass of `Env`."""

    generate: Callable[[Array], Scenario] = struct.field(pytree_node=False)

    def started(self, keys: Array) -> Words:
        scenarios = jax.vmap(lambda key: scenario_checks.checked(self.generate(key), self.sizes))(
            keys
        )
        valid = scenario_checks.is_valid(scenarios, self.sizes)
        return started_on(scenarios, id_of_key(keys.T), valid, self.sizes)


def started_on(scenarios: Scenario, ids: Array, valid: Array, sizes: Sizes) -> Words:
    """The first states of R scenarios that are given. `ids` is int32[R], and `valid` bool[R]."""
    own = (scenarios, jax.vmap(true_reach)(scenarios), ids, valid)
    return in_lanes(_first_of, Source(sizes), to_lanes(own))


def _first_of(source: Source, own: tuple[Scenario, Set, Array, Array]) -> Words:
    return source._first(*own)


def id_of_key(key: Array) -> Array:
    """uint32[2, ...] -> int32[...]: a label for a scenario that no list holds."""
    return (word_at(key, 0) >> 1).astype(np.int32)


def source_of(given: Env | Pool | Sequence[Env]) -> Source:
    """Several environments must be entries of scenario files, as `fleet.alike` gives them."""
    if isinstance(given, Pool):
        return _table(given)
    envs = [given] if isinstance(given, Env) else list(given)
    first, sizes = envs[0], Sizes.of(envs[0].config)
    # Built at once even under `jit`, since none of this is traced.
    with jax.ensure_compile_time_eval():
        if all(type(env).generate is ScenarioEnv.generate for env in envs):
            return _systems(sizes, envs)
        if type(first).generate is Env.generate:
            return Generator(sizes, Raveled.of(first._knobs))
        scenario_checks.checked(
            first.generate(jnp.zeros(2, np.uint32)), sizes, "generate: scenario"
        )
    return Custom(sizes, first.generate)


def _systems(sizes: Sizes, envs: list[Any]) -> Systems:
    entries = [Raveled.of((env.template, _true_reach(env.template.given))) for env in envs]
    return Systems(sizes, jax.tree.map(lambda *rows: np.stack(rows), *entries))


_true_reach = jax.jit(true_reach)


@jax.jit
def _table(pool: Pool) -> Table:
    sizes, scenarios = Sizes.of(pool.env.config), pool.scenarios
    valid = scenario_checks.is_valid(scenarios, sizes)
    fixed = started_on(scenarios, jnp.arange(len(valid), dtype=np.int32), valid, sizes).fixed.T

    weights = jnp.where(valid & jnp.isfinite(pool.weights) & (pool.weights > 0), pool.weights, 0)
    weights = jnp.minimum(weights, _LARGEST_WEIGHT)
    weights = jnp.where(weights.max() > 0, weights / weights.max(), valid)
    units = jnp.ceil(weights / jnp.maximum(weights.sum(), 1) * float(_WEIGHT_UNITS))
    ends = jnp.cumsum(units.astype(np.uint32), dtype=np.uint32)
    return Table(sizes, fixed, ends, jnp.asarray(pool.fresh_noise))
