"""Counts the scenarios that two splits share, by content rather than by key."""

import itertools
from collections.abc import Iterator

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.scenarios.splits import drawer
from bdr_jax.validity.audit.finding import Finding

COMPARED = ("train", "validation", "test", "shifted")


def overlap(env: Env, episodes: int, batch: int) -> Iterator[Finding]:
    contents = {split: _contents(env, split, episodes, batch) for split in COMPARED}
    shared = {
        f"{first} and {second}": len(contents[first] & contents[second])
        for first, second in itertools.combinations(COMPARED, 2)
    }
    details = {"scenarios_per_split": episodes, **shared}
    yield Finding(
        "scenarios in two splits", sum(shared.values()), at_most=0, is_rate=False, details=details
    )


def _contents(env: Env, split: str, episodes: int, batch: int) -> set[bytes]:
    """The same system and faults count as the same scenario, whatever the noise."""
    draw, contents = drawer(env, split), set[bytes]()
    for indices in np.arange(episodes).reshape(-1, batch):
        scenarios = jax.device_get(draw(indices).scenarios)
        leaves = jax.tree.leaves((scenarios.public, scenarios.hidden.replace(chance=None)))
        table = np.concatenate(
            [leaf.reshape(batch, -1).astype(np.uint32) for leaf in leaves], axis=1
        )
        contents.update(line.tobytes() for line in table)
    return contents
