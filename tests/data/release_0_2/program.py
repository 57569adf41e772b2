"""A user's program for what release 0.2 added. It uses only what the manual documents.

Never edit it. It borrows its helpers from the program for release 0.1.
"""

import re
import runpy
import shlex
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import bdr_jax

HERE = Path(__file__).parent
EARLIER = runpy.run_path(str(HERE.with_name("release_0_1") / "program.py"))
Log, Player, drawn, episodes, sweep = map(
    EARLIER.get, ["Log", "Player", "drawn", "episodes", "sweep"]
)

MECHANISMS = {
    "public.terms": """surge_penalty component_class trait_risk stopgaps min_fuse max_fuse
        seed_penalty""",
    "hidden": "lies risky",
}


def generated():
    found = {}
    for tier in ("frontier_small", "frontier_medium", "frontier", HERE / "config.json"):
        env, log = bdr_jax.make(tier), Log()
        fields = EARLIER["SCENARIO"]
        if env.config.num_components > 32:
            fields = {g: re.sub("dependants|undocumented", "", n) for g, n in fields.items()}
            fields |= dict.fromkeys(("public.dependants", "hidden.undocumented"), "source target")
        for seed in range(16):
            scenario = env.generate(jax.random.key(seed))
            log.fields("", scenario, fields)
            log.fields("mechanisms", scenario, MECHANISMS if env.config.neglect else {})
        found[Path(tier).name] = log.result()
    return found


def text():
    env, log = bdr_jax.make("frontier_small"), Log()
    game = bdr_jax.TextGame(env, env.generate(jax.random.key(2)))
    log.add("rules", game.rules)
    log.add("briefing", game.briefing)
    replies = """inspect_system inspect_component(1) probe_state(1) inspect_history(1) what?
        inspect_dependency(1) form_hypothesis(1) select_branch(redeploy) select_strategy(staged)
        execute query_validation"""
    for reply in [*replies.split(), *["wait"] * 60, "recover", "replan", "final_verify"]:
        log.add("observations", game.step(f"Action: {reply}"))
    return log.result() | {"actions": str(game.actions), "failed": sorted(game.verdict().failed)}


def pool():
    env, log = bdr_jax.make("easy"), Log()
    keys = jax.random.split(jax.random.key(0), 4)
    scenarios = jax.vmap(env.mutate)(keys, jax.vmap(env.generate)(keys))
    log.add("valid", jax.vmap(env.is_valid)(scenarios))
    source = bdr_jax.Pool(env, scenarios)
    batch, player = bdr_jax.make_batched(source, num_envs=16), Player(env.action_names)
    state, ts = batch.reset(jax.random.key(1))
    state = batch.with_source(state, source.replace(weights=jnp.array([0.0, 1.0, 3.0, 0.0])))
    for _ in range(100):
        state, ts = batch.step(state, player(ts.action_mask))
        log.fields("flags", ts, {"": "action_mask reward terminated scenario_id"})
    targets = jax.vmap(bdr_jax.privileged_targets)(batch.episodes(state))
    log.add("targets", targets.sites, targets.kinds)
    return log.result()


def imported():
    system = bdr_jax.import_system(HERE / "edges.csv")
    with tempfile.TemporaryDirectory() as scratch:
        system.save(Path(scratch) / "system.json", tier="easy")
        env = bdr_jax.make(Path(scratch) / "system.json")
    return {"edges": [list(edge) for edge in system.edges], "repeats": drawn(env, 16)}


def dataset():
    log = Log()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        bdr_jax.write_dataset(folder, "oracle", "easy", episodes=8, reward="evidence")
        names = """observations action_masks observation_rows actions rewards terminations
            truncations episodes/first_step episodes/steps episodes/success episodes/index"""
        for name in names.split():
            log.add(name, np.load(folder / f"{name}.npy"))
    return log.result()


def command():
    result = sweep([], "test", agent_command=shlex.join([sys.executable, str(HERE / "agent.py")]))
    return {name: value for name, value in result["results"][0].items() if name != "agent"}


def seeds():
    over = bdr_jax.over_seeds([0.5, 0.7, 0.6, 0.9], baseline=[0.4, 0.7, 0.4, 0.5])
    return {name: np.asarray(over[name]).tolist() for name in ("mean", "mean_interval", "iqm")}


PARTS = {
    "generated with mechanisms": generated,
    "episodes of frontier_small": lambda: episodes("frontier_small", 4, reward="evidence"),
    "text of frontier_small": text,
    "pool": pool,
    "imported system": imported,
    "data set": dataset,
    "agent command": command,
    "over seeds": seeds,
}
