"""Policy files: an `.npz` archive of float32 arrays and a JSON header. Nothing is pickled."""

import dataclasses
import json
import zipfile
import zlib
from importlib import resources
from pathlib import Path
from typing import IO, Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from bdr_agents.ppo.policy import Policy
from bdr_agents.ppo.settings import Architecture
from bdr_agents.protocol import Agent
from bdr_jax.core.config import Config, nearest_tier
from bdr_jax.core.tables import OBSERVATION_MODE
from bdr_jax.errors import InputError
from bdr_jax.versions import RULES_VERSION

POLICY_VERSION = 1
_FORMAT = "bdr-policy"
_HEADER = "header"
_MOST_BYTES = 2**31
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, MemoryError),
    *(ValueError, KeyError, TypeError),
)


def ppo_agent(config: Config) -> Agent:
    """The shipped policy of the tier that is nearest in size."""
    shipped = resources.files("bdr_agents.ppo") / "policies" / f"{nearest_tier(config)}.npz"
    with resources.as_file(shipped) as path:
        return load_policy(path).agent


def write_policy(file: IO[bytes], policy: Policy) -> None:
    header = {
        "format": _FORMAT,
        "version": POLICY_VERSION,
        "rules_version": RULES_VERSION,
        "architecture": dataclasses.asdict(policy.architecture),
        "config": policy.config.to_dict(),
        "observation": policy.observation,
        "about": policy.about,
    }
    arrays = {name: np.asarray(a) for name, a in flatten_dict(policy.weights, sep="/").items()}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, allow_pickle=False, **arrays)


def load_policy(path: str | Path) -> Policy:
    """Reads a file that `bdr train` wrote."""
    try:
        with open(path, "rb") as file:
            return _policy_of(_arrays_in(file))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{path}: this is no policy file, or a damaged one ({cause})") from None


def _arrays_in(file: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise InputError(f"it unpacks to over {_MOST_BYTES >> 30} GB")
        if (damaged := archive.testzip()) is not None:
            raise InputError(f"it is damaged: {damaged!r} does not match its checksum")
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        return {name: np.asarray(array) for name, array in arrays.items()}


def _policy_of(arrays: dict[str, np.ndarray]) -> Policy:
    header: Any = json.loads(arrays.pop(_HEADER).tobytes())
    if header["format"] != _FORMAT:
        raise InputError("this is no policy file")
    for field, known in (("version", POLICY_VERSION), ("rules_version", RULES_VERSION)):
        if header[field] != known:
            raise InputError(
                f"its {field} is {header[field]!r}, but this release reads {known}; upgrade bdr-jax"
            )
    for name, array in arrays.items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise InputError(f"the weights {name!r} are not all finite float32 numbers")
    OBSERVATION_MODE.check("observation", header["observation"])
    return Policy(
        architecture=Architecture(**header["architecture"]),
        weights=unflatten_dict(arrays, sep="/"),
        config=Config().replace(**header["config"]),
        observation=header["observation"],
        about=dict(header["about"]),
    )
