"""The families and splits, and their levels from `minigrid`. It loads without that package."""

import io
import os
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Any, Literal

from bdr_jax.errors import InputError, install_hint

Level = Any  # A `RoomGridLevel`, which says too little about its types to be checked.
Split = Literal["train", "eval", "all"]

FAMILIES = (
    *("GoToRedBallGrey", "GoToRedBall", "GoToRedBallNoDists", "GoToObjS6", "GoToLocalS8N7"),
    *("GoToObjMazeS7", "GoToImpUnlock", "GoToSeqS5R2", "GoToRedBlueBall", "GoToDoor"),
    *("GoToObjDoor", "Open", "OpenRedDoor", "OpenDoorLoc", "OpenRedBlueDoorsDebug"),
    *("OpenDoorsOrderN4Debug", "Pickup", "UnblockPickup", "PickupLoc", "PickupDistDebug"),
    *("PickupAbove", "Unlock", "UnlockLocalDist", "UnlockPickupDist", "BlockedUnlockPickup"),
    *("UnlockToUnlock", "FindObjS7", "KeyCorridorS6R3"),
)
BASE_SEED, MAX_TURNS = 1234, 20

_AT_VERSION_1 = {"GoToObjS6", "GoToImpUnlock", "OpenDoorsOrderN4Debug", "Unlock"}
_SEED_OFFSETS = {"train": (0, 1, 2), "eval": (3,), "all": (0, 1, 2, 3)}


def episodes_of(split: Split, base_seed: int = BASE_SEED) -> list[tuple[str, int]]:
    """Families and seeds, with the families taking turns."""
    return [(family, base_seed + offset) for offset in _SEED_OFFSETS[split] for family in FAMILIES]


def check_minigrid() -> None:
    if find_spec("minigrid") is None:
        raise InputError(f"babyai-text needs minigrid: {install_hint('babyai')}")
    if os.environ.get("BABYAI_DONE_ACTIONS"):
        raise InputError("BABYAI_DONE_ACTIONS: unset it; it makes minigrid judge by other rules")


def make_level(family: str, seed: int) -> Level:
    import gymnasium

    name = f"minigrid:BabyAI-{family}-v{int(family in _AT_VERSION_1)}"
    level: Level = gymnasium.make(name, disable_env_checker=True).unwrapped
    with redirect_stdout(io.StringIO()):  # The generator prints each draw that it rejects.
        level.reset(seed=seed)
    # Only turns are limited. Past its own limit on steps, minigrid pays less than 0 for a success.
    level.max_steps = sys.maxsize
    return level
