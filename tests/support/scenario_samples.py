"""A small scenario file whose costs, risks and delays are all spelled out."""

import copy
import json

import jax
import numpy as np

import bdr_jax
import handmade

# The decision graph of `handmade`, with one chain of up to two faults.
CONFIG = json.loads(
    json.dumps(handmade.CONFIG.replace(concurrent_faults=1, max_faults=2).to_dict())
) | {"max_undocumented_edges": 1}
del CONFIG["num_components"]

# The game's order is db, api, queue, web, so the undocumented edge runs from 2 back to 1.
SHOP = {
    "scenario_id": "shop",
    "config": CONFIG,
    "components": [
        {"name": "web", "depends_on": ["api"], "tolerance": 9, "tolerance_hint": 8},
        {"name": "api", "depends_on": ["db"], "undocumented_depends_on": ["queue"], "tolerance": 7},
        {"name": "db", "tolerance_hint": 7},
        {"name": "queue", "tolerance": 6, "tolerance_hint": 6},
    ],
    "faults": [
        {
            "site": "queue",
            "kind": "bad_release",
            "follow_ups": [{"site": "web", "kind": "broken_link"}],
        }
    ],
}


def shop(config=(), **changes):
    """A copy of the entry; `config` adds to its config, and a field set to None is left out."""
    entry = copy.deepcopy(SHOP) | changes
    entry["config"].update(config)
    return {field: value for field, value in entry.items() if value is not None}


def write(folder, *entries, **header):
    path = folder / "file.json"
    path.write_text(json.dumps({"version": 1, "scenarios": entries, **header}))
    return path


def load(folder, entry, **options):
    return bdr_jax.make(write(folder, entry), **options)


def repeats(env):
    keys = jax.random.split(jax.random.key(0), 200)
    return jax.device_get(jax.vmap(env.generate)(keys))


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for (path, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(a, b, err_msg=jax.tree_util.keystr(path), strict=True)
