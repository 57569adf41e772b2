"""An episode whose story is known, in a system with names that look like markup."""

import json

import bdr_jax
from scenario_samples import load, shop

SCRIPT = "<script>"
IMAGE = "</script><img src=x onerror=alert(1)>"


def episode_with_a_relapse(folder):
    """It masks the fault at step 5, recovers from the relapse, finds the edge, and gives up."""
    text = json.dumps(shop()).replace('"queue"', f'"{SCRIPT}"').replace('"api"', f'"{IMAGE}"')
    env = load(folder, json.loads(text))
    site, dependant = map(env.component_names.index, (SCRIPT, IMAGE))
    names = [
        "inspect_system",
        f"inspect_history({dependant})",
        f"form_hypothesis({dependant})",
        "select_branch(rollback)",
        "select_strategy(direct)",
        "execute",
    ]

    def recorded(names):
        actions = [env.action_names.index(name) for name in names]
        return bdr_jax.record(env, env.scenario, actions, labels={"agent": "<b>$policy</b>"})

    landing = recorded(names + ["wait"] * 30).consequences[0]["tick"]
    names += ["wait"] * (landing - len(names))
    return recorded([*names, "recover", "replan", f"inspect_dependency({site})", "final_verify"])
