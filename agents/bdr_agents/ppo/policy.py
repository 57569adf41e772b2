"""A trained actor, the agent that plays it, and its file.

The file is an `.npz` archive of float32 arrays and a JSON header. Nothing is pickled.
"""

import dataclasses
import functools
import json
import re
import zipfile
import zlib
from dataclasses import dataclass, replace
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
from bdr_agents.ppo.padding import padded
from bdr_agents.ppo.settings import AIDS, NETWORKS, Architecture, OwnNetwork, aids_of
from bdr_agents.ppo.tracking.features import tracked
from bdr_agents.ppo.tracking.shortlist import listed_mask, real_action
from bdr_agents.protocol import Agent
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.columns import to_columns, to_rows
from bdr_jax.core.config import Config, nearest_tier
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.batching import rowwise
from bdr_jax.core.tables import OBSERVATION_MODE
from bdr_jax.errors import InputError
from bdr_jax.limits import Flag
from bdr_jax.versions import POLICY, RULES

SHIPPED = {"ppo": "{}.npz", "ppo-unaided": "{}-unaided.npz"}  # For each classic tier.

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
        # Some networks ignore padding. Any other may need the sizes that it was trained on.
        is_padded = self.config.min_components and not self.architecture.fits_any_size
        init, act = _functions(self.architecture, self.config.num_components if is_padded else None)
        return Agent(Partial(act, self.weights), init)

    @property
    def aids(self) -> tuple[str, ...] | None:
        """The ways in which its training read the hidden half, or None if it does not say."""
        if isinstance(listed := self.about.get("aids"), list):
            return tuple(listed) if all(aid in tuple(AIDS) for aid in listed) else None
        # The first release lists none, but its command spells out every setting.
        settings = dict(re.findall(r"--set (\w+)=(\S+)", str(self.about.get("command"))))
        typed = ("cure_bonus", "critic_sees_truth", "belief_weight")
        try:
            return aids_of(settings | {name: json.loads(settings[name]) for name in typed})
        except (KeyError, ValueError):
            return None

    def check_sensors(self, name: str, config: Config) -> None:
        """A network for any size can do without a default sensor. No other difference fits."""
        ours, theirs = self.config.sensors.in_use, config.sensors.in_use
        if ours.added != theirs.added or (not self.architecture.fits_any_size and ours != theirs):
            raise InputError(
                f"agent: {name} cannot play this game, since it was trained with other sensors "
                f"({', '.join(ours)}); name other agents, or train one on this config"
            )


@functools.cache
def _functions(architecture: Architecture, padded_size: int | None) -> tuple[Any, Any]:
    """The same two objects for all weights of one shape, so that they share a compile."""

    def init(observation: Observation) -> Array:
        space = moves.space_of(observation)
        size = max(space.num_components, padded_size or 0)
        return empty_memory(architecture, replace(space, num_components=size))

    def act(weights: Any, memory: Array, seen: Observation, mask: Array, key: Array) -> Any:
        if padded_size is None:
            return _act(architecture, weights, memory, seen, mask, key)
        seen, mask, numbers = padded(seen, mask, padded_size)
        memory, action = _act(architecture, weights, memory, seen, mask, key)
        return memory, numbers[action]

    return init, act


def _act(
    architecture: Architecture,
    weights: dict[str, Any],
    memory: Any,
    observation: Observation,
    mask: Array,
    key: Array,
) -> tuple[Any, Array]:
    space, uniform = moves.space_of(observation), jax.random.uniform(key, dtype=jnp.float32)
    # In float32 on every device, unlike training, so that a score does not depend on the device.
    with jax.default_matmul_precision("highest"):
        if architecture.takes_notes:
            own = memory, observation, bits.pack(observation.graph != 0), mask, uniform
            return rowwise(functools.partial(_track, architecture, space), weights, own)
        features = features_of(architecture, observation)
        one = jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], (memory, features))
        applied: Any = actor_for(architecture, space).apply(
            {"params": weights}, *one, np.zeros((1, 1), bool)
        )
    memory, logits = jax.tree.map(lambda leaf: leaf[..., 0], (applied[0], applied[1].logits))
    return memory, sample(masked_log_probs(logits, mask), uniform)


def _track(
    architecture: Architecture, space: ActionSpace, weights: dict[str, Any], rows: Any
) -> tuple[Any, Array]:
    """A `tracker` plays a whole batch in columns, as in training, which is many times faster."""
    memory, observation, dependants, mask, uniform = to_columns(rows)
    notes, seen = tracked(memory.notes, observation, dependants)
    memory, output = actor_for(architecture, space).apply(
        {"params": weights}, memory.replace(notes=notes), seen, np.zeros((1, len(uniform)), bool)
    )
    log_probs = masked_log_probs(output.logits, listed_mask(space, mask, seen.present))
    return to_rows(memory), real_action(space, seen.listed, sample(log_probs, uniform))


def ppo_agent(config: Config, privileged: bool = True) -> Agent:
    """The shipped policy of the classic tier that is nearest in size, by how it was trained.

    With all four mechanisms on, the privileged one is that of `frontier`.
    """
    name = "ppo" if Flag().check("privileged", privileged) else "ppo-unaided"
    return shipped_policy(name, config).agent


def shipped_policy(name: str, config: Config) -> Policy:
    is_frontier = name == "ppo" and all(config.mechanisms)
    file = SHIPPED[name].format("frontier" if is_frontier else nearest_tier(config, classic=True))
    with resources.as_file(resources.files("bdr_agents.ppo") / "policies" / file) as path:
        policy = load_policy(path)
    policy.check_sensors(name, config)
    return policy


def write_policy(file: IO[bytes], policy: Policy) -> None:
    header = {
        "format": _FORMAT,
        "version": POLICY.current,
        "rules_version": RULES.current,
        "architecture": policy.architecture.settings,
        "config": policy.config.to_dict(),
        "observation": policy.observation,
        "about": policy.about,
    }
    arrays = {name: np.asarray(a) for name, a in flatten_dict(policy.weights, sep="/").items()}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, allow_pickle=False, **arrays)


def load_policy(path: str | Path, network: Any = None) -> Policy:
    """Reads a file that `bdr train` wrote. If it trained your own network, pass that again."""
    if isinstance(network, str):
        raise InputError("network: import it, and pass the class or the module itself")
    try:
        with open(path, "rb") as file:
            return _policy_of(_arrays_in(file), network)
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


def _policy_of(arrays: dict[str, np.ndarray], network: Any) -> Policy:
    header: Any = json.loads(arrays.pop(_HEADER).tobytes())
    if header["format"] != _FORMAT:
        raise InputError("this is no policy file")
    POLICY.check("version", header["version"])
    RULES.check("rules_version", header["rules_version"])
    for name, array in arrays.items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise InputError(f"the weights {name!r} are not all finite float32 numbers")
    architecture = Architecture(**header["architecture"], own=None)
    if architecture.network not in NETWORKS:
        own = OwnNetwork.standing_for(architecture.network, network)
        architecture = dataclasses.replace(architecture, own=own)
    return Policy(
        architecture=architecture,
        weights=unflatten_dict(arrays, sep="/"),
        config=Config().replace(**header["config"]),
        observation=OBSERVATION_MODE.check("observation", header["observation"]),
        about=dict(header["about"]),
    )
