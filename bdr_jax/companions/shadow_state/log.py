"""Writes the log, and beside each line the state that a perfect notebook holds after it."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from bdr_jax.text.notebook import written

VARIABLES = tuple(f"var_{number:02}" for number in range(48))
RULES = tuple(f"rule_{number:02}" for number in range(16))
# With less room than the longest entry, a write could turn into an expiry of nothing.
LEAST_CHARS = len(written({RULES[0]: f"{VARIABLES[0]} + {VARIABLES[1]}"}))

_KINDS, _PERCENTS = ("SET", "DEFINE", "EXPIRE"), (60, 15, 25)
_MENTION_CHANCE = 0.3
_CHATTER = (
    "INFO heartbeat {number} acknowledged",
    "INFO rotated the log file after {number} lines",
    "DEBUG the worker pool was idle for {number} ms",
    "DEBUG flushed {number} bytes to disk",
    "WARN request {number} was slow, and will be retried",
)
_MENTIONS = (
    "INFO client {number} read {key}",
    "DEBUG cache hit for {key} after {number} us",
    "WARN a request to set {key} = {number} was denied",
    "INFO audit {number} found no reason to expire {key}",
)


class Line(NamedTuple):
    text: str
    oracle: dict[str, str]  # The live keys. Lines share it until it changes, so do not edit it.


def log_lines(seed: int, episode: int, noise_ratio: float, max_chars: int) -> Iterator[Line]:
    """Without end, and the same whatever the player does."""
    chance, line = random.Random(f"shadow-state {seed} {episode}"), Line("", {})
    while True:
        if chance.random() < noise_ratio:
            line = Line(_noise(chance, line.oracle), line.oracle)
        else:
            line = _signal(chance, line.oracle, max_chars)
        yield line


def _noise(chance: random.Random, oracle: dict[str, str]) -> str:
    number = chance.randrange(10_000)
    if oracle and chance.random() < _MENTION_CHANCE:
        return chance.choice(_MENTIONS).format(number=number, key=chance.choice(sorted(oracle)))
    return chance.choice(_CHATTER).format(number=number)


def _signal(chance: random.Random, oracle: dict[str, str], max_chars: int) -> Line:
    [kind] = chance.choices(_KINDS, _PERCENTS)
    if kind == "EXPIRE" and not oracle:
        [kind] = chance.choices(_KINDS[:2], _PERCENTS[:2])
    if kind != "EXPIRE":
        key, value = _entry(chance, kind)
        after = oracle | {key: value}
        if len(written(after)) <= max_chars:
            return Line(f"{kind} {key} = {value}", after)
    expired = chance.choice(sorted(oracle))
    return Line(f"EXPIRE {expired}", {key: oracle[key] for key in oracle if key != expired})


def _entry(chance: random.Random, kind: str) -> tuple[str, str]:
    if kind == "SET":
        return chance.choice(VARIABLES), str(chance.randrange(10_000))
    return chance.choice(RULES), " + ".join(chance.sample(VARIABLES, 2))
