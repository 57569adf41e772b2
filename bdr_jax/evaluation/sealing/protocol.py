"""The messages between a sweep and an agent in another process. `docs/sealing.md` specifies them.

Each is one line of JSON, and a step's line is followed by its arrays as raw bytes.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import jax
import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, TimeStep, as_actions
from bdr_jax.core.observation import Ledger, Observation
from bdr_jax.core.scenario import Terms
from bdr_jax.core.state import Changes, Failures, Plan
from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.files import parse_json
from bdr_jax.versions import AGENT_PROTOCOL

Arrays = dict[str, np.ndarray]  # By name, each with the episodes on its first axis.

LONGEST_TEXT = 500  # Characters of an agent's own words that are kept.
_RECORDS = {"plan": Plan, "changes": Changes, "failures": Failures, "ledger": Ledger}


class Forfeit(Exception):
    """The agent broke the protocol, and loses the episodes that it was playing."""

    def __init__(self, mode: FailureMode, cause: str) -> None:
        super().__init__(cause)
        self.mode = mode


class Refusal(Forfeit):
    """The agent says that it cannot play this game."""

    def __init__(self, cause: str) -> None:
        super().__init__(FailureMode.AGENT_CRASHED, cause)


def line(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def longest_answer(episodes: int) -> int:
    """In bytes."""
    return 65_536 + 32 * episodes


def game_message(env: Env) -> bytes:
    game = {"config": env.config.to_dict(), "observation": env.observation_mode}
    return line(
        {"type": "game", "version": AGENT_PROTOCOL.current, **game, "actions": env.action_names}
    )


def step_message(tick: int, arrays: Arrays) -> bytes:
    layout = [{"name": name, "type": a.dtype.name, "shape": a.shape} for name, a in arrays.items()]
    blocks = [np.ascontiguousarray(a, a.dtype.newbyteorder("<")).data for a in arrays.values()]
    sizes = {"episodes": len(arrays["done"]), "bytes": sum(block.nbytes for block in blocks)}
    return b"".join([line({"type": "step", "tick": tick, **sizes, "arrays": layout}), *blocks])


def shown(seen: TimeStep, keys: np.ndarray, count: int) -> Arrays:
    """All that the agent gets. Rows after the first `count` hide their scenarios, and are done."""
    leaves = jax.tree.leaves_with_path(seen.observation)
    given = {
        "done": np.asarray(seen.terminated) | np.asarray(seen.truncated),
        "action_mask": seen.action_mask,
        "key": keys,
        **{jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves},
    }
    arrays = {name: np.asarray(array) for name, array in given.items()}
    if count < len(keys):
        is_filler = np.arange(len(keys)) >= count
        rows = np.where(is_filler, 0, np.arange(len(keys)))
        arrays = {name: array.take(rows, axis=0) for name, array in arrays.items()}
        arrays["done"] |= is_filler
    return arrays


def read_arrays(message: Mapping[str, Any], stream: BinaryIO) -> Arrays:
    """Those that follow the line of a step."""
    data, start, arrays = stream.read(message["bytes"]), 0, {}
    for entry in message["arrays"]:
        dtype, shape = np.dtype(entry["type"]).newbyteorder("<"), entry["shape"]
        array = np.frombuffer(data, dtype, math.prod(shape), start)
        arrays[entry["name"]], start = array.reshape(shape), start + array.nbytes
    return arrays


def timestep_of(arrays: Mapping[str, Any], config: Config) -> TimeStep:
    """The inverse of `shown`. It has no reward, since agents never get one in a sweep."""
    groups: dict[str, dict[str, Any]] = {}
    for name in arrays.keys() - {"done", "action_mask", "key"}:
        group, _, field = name.rpartition(".")
        groups.setdefault(group, {})[field] = arrays[name]
    fields = groups[""] | {name: record(**groups[name]) for name, record in _RECORDS.items()}
    terms = Terms(**groups["terms"], sensors=config.sensors.in_use)
    done = arrays["done"]
    return TimeStep(
        observation=Observation(**fields, terms=terms, truth=None),
        action_mask=arrays["action_mask"],
        reward=done * np.float32(0),
        terminated=done,
        truncated=done & False,
    )


def check_greeting(answer: bytes) -> None:
    found = _parsed(answer)
    if not isinstance(found, dict) or type(found.get("version")) is not int:
        raise _junk(f'{{"version": {AGENT_PROTOCOL.current}}}', answer)
    if found["version"] != AGENT_PROTOCOL.current:
        raise Refusal(
            f"it speaks version {found['version']!s:.20} of {AGENT_PROTOCOL.name}, and this "
            f"release speaks {AGENT_PROTOCOL.current}"
        )
    if found.get("refusal"):
        raise Refusal(str(found["refusal"])[:LONGEST_TEXT])


def checked_actions(answer: bytes, episodes: int) -> np.ndarray:
    """int32[B]. One that is out of range is no junk: it loses its tick, as in any sweep."""
    found = _parsed(answer)
    if not isinstance(found, list) or len(found) != episodes or set(map(type, found)) != {int}:
        raise _junk(f"a list of {episodes} integers", answer)
    try:
        return np.array(found, np.int32)
    except OverflowError:
        return np.array([as_actions(action) for action in found])


def _parsed(answer: bytes) -> Any:
    try:
        return parse_json(answer, "answer")
    except InputError:
        return None


def _junk(expected: str, answer: bytes) -> Forfeit:
    start = answer[:60].decode(errors="replace")
    return Forfeit(FailureMode.AGENT_SENT_JUNK, f"expected {expected}, got {start!r}")
