"""Opens checkpoints of version 1. Arrays go by their names in a checkpoint.

That version held episodes in narrow types, without the terms that a config fixes, with the tally
as one run, and with some arrays that only served the display.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bdr_jax.core.config import Config
from bdr_jax.core.generator.knobs import knobs_of
from bdr_jax.core.sources import id_of_key

_KEYS, _IDS = "players-game-keys", "players-game-scenario_ids"
_EPISODES = "players-game-episodes-"
_TERMS = _EPISODES + "scenario-public-terms-"
_TALLY, _OLD_TALLY = _EPISODES + "evidence-tally", _EPISODES + "display-tally"


def arrays_of_version_1(wanted: dict[str, Any], stored: Any) -> dict[str, Any]:
    """What to read, given today's shapes and the checkpoint's own account of its arrays."""
    rows = wanted[_KEYS]
    others = {name: leaf for name, leaf in wanted.items() if not name.startswith((_EPISODES, _IDS))}
    return others | {
        name: jax.ShapeDtypeStruct(
            wanted[name].shape if name in wanted else (*rows.shape[:2], *stored[name].shape[2:]),
            stored[name].dtype,
            sharding=rows.sharding,
        )
        for name in stored.keys()  # noqa: SIM118
        if name.startswith(_EPISODES)
    }


def from_version_1(found: dict[str, Array], wanted: dict[str, Any], config: Config) -> Any:
    terms = {_TERMS + name: value for name, value in vars(knobs_of(config).terms).items()}

    def migrated(found: dict[str, Array]) -> dict[str, Array]:
        added = {
            _TALLY: found[_OLD_TALLY].reshape(wanted[_TALLY].shape),
            _IDS: id_of_key(jnp.moveaxis(found[_KEYS], -1, 0)),
        }
        arrays = terms | found | added
        return {
            name: jnp.broadcast_to(arrays[name], leaf.shape).astype(leaf.dtype)
            for name, leaf in wanted.items()
        }

    shardings = {name: leaf.sharding for name, leaf in wanted.items()}
    return jax.jit(migrated, out_shardings=shardings)(found)
