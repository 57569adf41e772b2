"""The environments that the parity check plays, each fed by one kind of source."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.ops.chance import next_keys
from bdr_jax.core.ops.trees import row
from bdr_jax.core.runner import Runner, first_keys
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources import Source, source_of
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.tables import OBSERVATION_MODES, REWARD_MODES
from bdr_jax.scenarios.lookup import stored_systems
from bdr_jax.scenarios.splits import is_from_file

ROWS = 32
ROUNDS = 2  # Episodes in each row, so that the later ones begin by an auto-reset.
EPISODES = ROWS * ROUNDS
SOURCES = ("generator", "pool", "systems")
_SYSTEMS = 8

_VARIED = Config(topology_weights=(1, 1, 1, 1, 1, 3), cycle_chance=15, max_undocumented_edges=3)
# Either side of the width of a word, and the largest. Each padded one draws every size from 4 up.
_SIZES = {
    "4": _VARIED.replace(num_components=4, cycle_chance=50),
    "4 to 32": _VARIED.replace(num_components=32, min_components=4),
    "33": _VARIED.replace(
        num_components=33, concurrent_faults=2, max_faults=4, budget=180, deadline=110
    ),
    "4 to 70": _VARIED.replace(num_components=70, min_components=4),
    "256": _VARIED.replace(num_components=256, max_undocumented_edges=1),
    "4 to 256": _VARIED.replace(num_components=256, min_components=4),
}
# So few slots that the densest graphs fill them.
SIZES = {
    name: config.replace(max_documented_edges=3 * config.num_components)
    for name, config in _SIZES.items()
}


@dataclass(frozen=True, eq=False)
class Case:
    tier: str
    env: Env
    kind: str  # One of `SOURCES`.

    @functools.cached_property
    def batch(self) -> BatchedEnv:
        return BatchedEnv(self.env, ROWS, False, self._source)

    def scenarios(self, key: Array) -> tuple[Scenario, np.ndarray]:
        """Those that the batch should play after `reset(key)`, row by row, and their ids.

        The engine only says which entry it chose. The scenario is drawn apart from it.
        """
        keys = [np.asarray(first_keys(key, ROWS))]
        while len(keys) < ROUNDS:
            keys.append(next_keys(keys[-1], np.ones(ROWS, bool)))
        in_order = jnp.asarray(np.stack(keys, axis=1).reshape(EPISODES, 2))
        ids = np.asarray(_ids(Runner.of(self.env), self._source, in_order))
        if self.kind == "pool":
            chosen = row(self._pool.scenarios, ids)
            return jax.device_get(jax.vmap(self.env.with_fresh_noise)(in_order, chosen)), ids
        each = [jax.vmap(env.generate)(in_order) for env in self._envs]
        entry = ids if self.kind == "systems" else 0
        return jax.tree.map(lambda *x: np.stack(x)[entry, np.arange(EPISODES)], *each), ids

    @functools.cached_property
    def _source(self) -> Source:
        return source_of(self._pool if self.kind == "pool" else self._envs)

    @functools.cached_property
    def _pool(self) -> Pool:
        keys = jax.random.key_data(jax.random.split(jax.random.key(0), EPISODES))
        scenarios = jax.device_get(jax.vmap(self.env.generate)(keys))
        return Pool(self.env, scenarios, weights=np.arange(EPISODES) % 8)

    @functools.cached_property
    def _envs(self) -> tuple[Env, ...]:
        if self.kind == "generator" or is_from_file(self.env):
            return (self.env,)
        config = json.loads(json.dumps(self.env.config.to_dict()))
        entries = [{"scenario_id": f"s{n}", "seed": n, "config": config} for n in range(_SYSTEMS)]
        return stored_systems(entries)


def cases(named: Mapping[str, Env], halved: bool = False) -> Iterator[Case]:
    """Four for each tier, since each costs compiles. The last of them has a cap on its steps.

    A tier meets every mode and every kind of source, and four tiers meet every pair of modes.
    With `halved`, neighbours share the four between them.
    """
    for shift, (tier, env) in enumerate(named.items()):
        for i in range(len(REWARD_MODES))[slice(shift % 2, None, 2) if halved else slice(None)]:
            modes = dataclasses.replace(
                env,
                observation_mode=OBSERVATION_MODES[(i + 1) % len(OBSERVATION_MODES)],
                reward_mode=REWARD_MODES[(i + shift) % len(REWARD_MODES)],
                max_steps=env.config.deadline // 2 if i == len(REWARD_MODES) - 1 else None,
            )
            kind = SOURCES[(i + shift) % len(SOURCES)]
            yield Case(tier, modes, "systems" if is_from_file(env) and kind != "pool" else kind)


@jax.jit
def _ids(runner: Runner, source: Source, keys: Array) -> Array:
    return runner.timestep(runner.start(source, keys)).scenario_id
