"""Spreads a batch of episodes over the local devices."""

from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")


def spread(batch: Tree) -> Tree:
    """Shards every leaf by its leading axis; on one device if their number does not divide it."""
    devices = jax.local_devices()
    if len(devices) == 1 or len(jax.tree.leaves(batch)[0]) % len(devices):
        return jax.device_put(batch, devices[0])
    mesh = Mesh(np.array(devices), ("episodes",))
    return jax.device_put(batch, NamedSharding(mesh, PartitionSpec("episodes")))
