"""An episode in which every mechanism bites, with exact sensors and delays that are known.

    a (database) -> b (cache) -> c (queue) -> d (service)

A bad release at a buries a broken link at b. History lies about a database, and `direct` is risky
on a cache. The branches are those of `handmade`, and a stopgap whose lift lasts 20 ticks.
"""

import functools

import bdr_jax
from bdr_jax.scenarios.lookup import stored_systems
from handmade import change
from scenario_samples import shop

A, B, C, D = range(4)
FUSE = 30


@functools.cache
def eventful_env():
    entry = shop(dict.fromkeys(("order", "traits", "stopgaps", "neglect"), True))
    config = entry["config"]
    config |= {"budget": 900, "deadline": 200, "fuse": [FUSE, FUSE], "trait_risk": 5}
    config["max_changes"] = 8
    config["sensors"] |= {name: 0 for name in config["sensors"] if "error" in name}
    config["branches"][2]["strategies"] = ["direct", "canary"]
    stopgap = {"name": "throttle", "cures": [], "requires": [], "delay": [18, 18]}
    config["branches"].append(stopgap | {"strategies": ["direct"]})
    classes = {"a": "database", "b": "cache", "c": "queue", "d": "service"}
    entry["components"] = [
        {"name": name, "depends_on": needs, "class": classes[name], "tolerance": 8}
        for name, needs in zip(classes, ([], ["a"], ["b"], ["c"]), strict=True)
    ]
    entry["faults"] = [{"site": "a", "kind": "bad_release"}, {"site": "b", "kind": "broken_link"}]
    entry["traits"] = {name: {} for name in classes.values()}
    entry["traits"] |= {"database": {"lies": ["history"]}, "cache": {"risky": ["direct"]}}
    return stored_systems([entry])[0]


def recorded(*script):
    """A number in the script is a tick to wait for."""
    env, names = eventful_env(), []
    for item in script:
        names += ["wait"] * (item - len(names)) if isinstance(item, int) else [item]
    return bdr_jax.record(env, env.scenario, [env.action_names.index(name) for name in names])


def eventful_episode():
    return recorded(
        f"inspect_history({A})",
        f"probe_state({B})",
        *change(B, "reroute", "direct"),  # Step 5: the right fix, but buried, and risky.
        *(11, "recover", "replan"),
        *change(A, "throttle", "direct"),  # Step 16: a lift, which puts the fuse of a out.
        *(31, "recover", "replan"),  # The fuse of b has burnt down.
        *(37, "recover", "replan"),  # The fault at a is back.
        *change(A, "rollback", "direct"),  # Step 42: a cure that surges onto the seed.
        *(48, "recover", "replan", "final_verify"),
    )
