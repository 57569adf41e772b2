"""A trained actor, the agent that plays it, and its file.

The file is an `.npz` archive of float32 arrays and a JSON header. Nothing is pickled.
"""

import dataclasses
import functools
import json
import zipfile
import zlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import IO, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.ppo.masking import masked_log_probs, sample
from bdr_agents.ppo.networks import actor_for, empty_memory, features_of
from bdr_agents.ppo.settings import Architecture
from bdr_agents.protocol import Agent
from bdr_jax.core.config import Config, nearest_tier
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import OBSERVATION_MODE
from bdr_jax.errors import InputError
from bdr_jax.versions import POLICY, RULES

_FORMAT = "bdr-policy"
_HEADER = "header"
_MOST_BYTES = 2**31
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, MemoryError),
    *(ValueError, KeyError, TypeError),
)


@dataclass(frozen=True, eq=False)
class Policy:
    architecture: Architecture
    weights: dict[str, Any]  # Of the actor alone.
    config: Config  # What it was last trained on.
    observation: str  # Likewise.
    about: dict[str, Any]  # Plain data on how it was made.

    @property
    def agent(self) -> Agent:
        """It samples its actions, as it did in training."""
        init, act = _functions(self.architecture)
        return Agent(Partial(act, self.weights), init)

    def check_sensors(self, name: str, config: Config) -> None:
        """The graph network can do without a default sensor. No other difference fits."""
        ours, theirs = self.config.sensors.in_use, config.sensors.in_use
        if ours.added != theirs.added or (self.architecture.network == "mlp" and ours != theirs):
            raise InputError(
                f"agent: {name} cannot play this game, since it was trained with other sensors "
                f"({', '.join(ours)}); name other agents, or train one on this config"
            )


@functools.cache
def _functions(architecture: Architecture) -> tuple[Any, Any]:
    """The same two objects for all weights of one shape, so that they share a compile."""
    return (
        lambda observation: empty_memory(architecture, observation),
        lambda *arguments: _act(architecture, *arguments),
    )


def _act(
    architecture: Architecture,
    weights: dict[str, Any],
    memory: Array,
    observation: Observation,
    mask: Array,
    key: Array,
) -> tuple[Array, Array]:
    # In float32 on every device, unlike training, so that a score does not depend on the device.
    with jax.default_matmul_precision("highest"):
        features = features_of(architecture, observation)
        one = jax.tree.map(lambda leaf: leaf[None], (memory, features))
        applied: Any = actor_for(architecture, moves.space_of(observation)).apply(
            {"params": weights}, *one, np.zeros((1, 1), bool)
        )
    memories, output = applied
    log_probs = masked_log_probs(output.logits[0], mask)
    return memories[0], sample(log_probs, jax.random.uniform(key, dtype=jnp.float32))


def ppo_agent(config: Config) -> Agent:
    """The shipped policy of the tier that is nearest in size."""
    shipped = resources.files("bdr_agents.ppo") / "policies" / f"{nearest_tier(config)}.npz"
    with resources.as_file(shipped) as path:
        policy = load_policy(path)
    policy.check_sensors("ppo", config)
    return policy.agent


def write_policy(file: IO[bytes], policy: Policy) -> None:
    header = {
        "format": _FORMAT,
        "version": POLICY.current,
        "rules_version": RULES.current,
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
    POLICY.check("version", header["version"])
    RULES.check("rules_version", header["rules_version"])
    for name, array in arrays.items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise InputError(f"the weights {name!r} are not all finite float32 numbers")
    return Policy(
        architecture=Architecture(**header["architecture"]),
        weights=unflatten_dict(arrays, sep="/"),
        config=Config().replace(**header["config"]),
        observation=OBSERVATION_MODE.check("observation", header["observation"]),
        about=dict(header["about"]),
    )
