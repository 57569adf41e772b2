"""What the single and the vector environment have in common, so that they play alike."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bdr_jax.adapters import fields
from bdr_jax.adapters.board import board
from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import training_key
from bdr_jax.errors import InputError, require

_RENDER_MODES = ("ansi", "rgb_array")
METADATA = {"render_modes": list(_RENDER_MODES), "render_fps": 2}


def observation_space(game: Env, flat: bool) -> gymnasium.Space:
    bounds = fields.bounds(game, flat)
    if isinstance(bounds, dict):
        return spaces.Dict({name: _box(each) for name, each in bounds.items()})
    return _box(bounds)


def _box(bounds: fields.Bounds) -> spaces.Box:
    return spaces.Box(bounds.low, bounds.high, bounds.shape, bounds.dtype.type)


def first_key(generator: np.random.Generator) -> np.ndarray:
    """uint32[2]. Later episodes count up from it, so that a batch can restart on the device."""
    return training_key(generator.integers(2**32, size=2, dtype=np.uint32))


def rendered(games: Sequence[Env], seen: Observation, mode: str) -> str | np.ndarray:
    if mode == "ansi":
        return board(games, seen)
    # Only now, since Stable-Baselines3 asks for this mode whether or not it draws.
    require("matplotlib", "plots", "render_mode rgb_array")
    from bdr_jax.adapters.picture import picture

    return picture(games, seen)


def check_render_mode(mode: str | None) -> None:
    if mode not in (None, *_RENDER_MODES):
        raise InputError(f"render_mode: unknown mode {mode!r}; choose ansi, rgb_array or None")


def check_options(options: Mapping[str, Any], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            raise InputError(f"options: unknown option {name!r}; choose from {', '.join(known)}")


def needs_reset() -> Exception:
    return gymnasium.error.ResetNeeded("Call reset() first.")
