"""Which scenario stands at each index of a split."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import scenario_checks
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, generate
from bdr_jax.core.fields import Sizes
from bdr_jax.core.generator.knobs import Knobs, knobs_of
from bdr_jax.core.ops.chance import TRAINING_BIT
from bdr_jax.core.ops.devices import spread
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import NONE
from bdr_jax.errors import InputError
from bdr_jax.scenarios.secret import Secret
from bdr_jax.scenarios.shifts import shift_axes, shifted_config

SPLITS = ("train", "validation", "test", "shifted", "hidden", "public")

# A key is (tag, index), so no two splits share one. `jax.random.key(seed)` has the tag 0.
_TAGS = {
    "validation": 0x1000_0000,
    "test": 0x2000_0000,
    "public": 0x2000_0000,
    "shifted": 0x3000_0000,
}
_AGENT_TAG = 0x4000_0000
MAX_SEED = 0x0FFF_FFFF
_BLOCK = 64  # As a small sweep draws them, so that the two share a compile.


class Draw(NamedTuple):
    scenarios: Scenario  # A batch of B.
    shift: np.ndarray  # int[B]: an index into the config's `shift_axes`, or -1


def check_split(split: str) -> None:
    if split not in SPLITS:
        raise InputError(f"split: unknown split {split!r}; choose from {', '.join(SPLITS)}")


def is_from_file(env: Env) -> bool:
    return isinstance(env, ScenarioEnv)


def split_keys(split: str, indices: np.ndarray, seed: int = 0) -> np.ndarray:
    """uint32[B, 2]. Only `train` depends on the seed."""
    return _keys(TRAINING_BIT | seed if split == "train" else _TAGS[split], indices)


def agent_keys(indices: np.ndarray, seed: int = 0) -> np.ndarray:
    """uint32[B, 2]: the agent's own chance, the same in every split."""
    return _keys(_AGENT_TAG | seed, indices)


def _keys(tag: int, indices: np.ndarray) -> np.ndarray:
    return np.stack([np.full(len(indices), tag), indices], axis=1).astype(np.uint32)


def drawer(
    env: Env, split: str, seed: int = 0, secret: Secret | None = None
) -> Callable[[np.ndarray], Draw]:
    """A function from int[B] indices to the split's scenarios at them."""
    if split not in ("shifted", "hidden"):
        return functools.partial(_draw_plain, env, split, seed)
    if is_from_file(env):
        raise InputError(
            f"split: {split} draws new systems, so it cannot be used with a scenario file"
        )
    knobs = _shifted_knobs(env.config)

    def draw(indices: np.ndarray) -> Draw:
        keys = secret.keys(indices) if secret else split_keys(split, indices)
        shift = indices % len(shift_axes(env.config))
        return Draw(_generate_shifted(knobs, *spread((shift, keys))), shift)

    return draw


def scenario_reader(
    env: Env, split: str, seed: int = 0, secret: Secret | None = None
) -> Callable[[int], Scenario]:
    """A function from an index to the split's scenario there, as NumPy arrays."""
    draw, size = drawer(env, split, seed, secret), _BLOCK * jax.local_device_count()

    @functools.lru_cache(maxsize=16)
    def block(number: int) -> Scenario:
        return jax.device_get(draw(np.arange(number * size, (number + 1) * size)).scenarios)

    return lambda index: row(block(index // size), index % size)


def _draw_plain(env: Env, split: str, seed: int, indices: np.ndarray) -> Draw:
    scenarios = jax.vmap(env.generate)(jnp.asarray(spread(split_keys(split, indices, seed))))
    if type(env).generate not in (Env.generate, ScenarioEnv.generate):
        scenario_checks.checked(
            scenarios, Sizes.of(env.config), "generate: scenarios", stacked=True
        )
    if isinstance(env, ScenarioEnv) and split != "train" and indices[0] == 0:
        # The first episode is the file's own; the others repeat it with fresh chance.
        scenarios = jax.tree.map(_with_first_row, jax.device_get(scenarios), env.scenario)
    return Draw(scenarios, np.full(len(indices), NONE))


def _with_first_row(rows: np.ndarray, first: Array) -> np.ndarray:
    return np.concatenate([np.asarray(first)[None], rows[1:]])


def _shifted_knobs(config: Config) -> Knobs:
    each = [knobs_of(shifted_config(config, axis)) for axis in shift_axes(config)]
    return jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves)), *each)


@jax.jit
def _generate_shifted(knobs: Knobs, shift: Array, keys: Array) -> Scenario:
    return jax.vmap(generate)(row(knobs, shift), keys)
