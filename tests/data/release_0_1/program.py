"""A user's program for release 0.1. It uses only what the manual documents. Never edit it.

Each of `PARTS` gives plain data. Integers are digested with their types and shapes. Floats are
summed with fixed signs, so that they can be compared to a tolerance on any CPU.
"""

import hashlib
import json
from collections import defaultdict
from operator import attrgetter
from pathlib import Path

import jax
import numpy as np

import bdr_agents
import bdr_jax

HERE = Path(__file__).parent

TERMS = """budget deadline sensor_price sensor_error probe_kind_error false_alarm neighbour_alarm
    vague_kind branch_cures branch_requires branch_strategies branch_cost branch_risk
    branch_min_delay branch_max_delay branch_wide_spill branch_recovery strategy_requires
    strategy_cost strategy_risk strategy_delay strategy_recovery surcharge recovery_base
    damage_price spill_penalty"""
SCENARIO = {
    "public": "dependants tolerance_hint",
    "public.terms": TERMS,
    "hidden": "undocumented fault_site fault_kind tolerance chance",
    "labels": "family topology symptom_profile",
}
OBSERVATION = {
    "": "graph tolerance_hint tick budget_left last_action receipt",
    "ledger": "answers tally fresh validation validation_fresh",
    "plan": "suspect branch strategy",
    "changes": "count component branch strategy tick",
    "failures": "active count last_tick replan_owed",
    "terms": TERMS,
}
TRUTH = {
    "truth": """fault_site fault_kind cured live tolerance degraded masked damaged queue_due
        queue_type"""
}
REPORT = """status planning_depth information_queries branch_decisions wrong_decisions
    delayed_failures recoveries replans redundant_actions invalid_actions total_cost final_reward
    terminal success"""
FLAGS = {"": "action_mask reward terminated truncated"}
DICT_OBSERVATION = {
    group: [f"{group}_{name}".lstrip("_") for name in names.split()]
    for group, names in (OBSERVATION | {"": OBSERVATION[""] + " action_mask"}).items()
}

# How much the player likes each verb. It gets as far as changes, failures and recoveries.
LIKING = {
    "inspect_system": 2,
    "query_validation": 3,
    "form_hypothesis": 3,
    "select_branch": 30,
    "select_strategy": 200,
    "execute": 2000,
    "wait": 12,
    "recover": 100,
    "replan": 3,
    "final_verify": 1,
}


class Player:
    """Chooses by the mask alone, and one time in 32 ignores it."""

    def __init__(self, names):
        self.liking = np.array([LIKING.get(name.partition("(")[0], 2) for name in names])
        self.chance = np.random.RandomState(0)  # Unlike a `Generator`, its stream is frozen.

    def __call__(self, mask):
        rows = np.shape(mask)[:-1]
        careless = self.chance.randint(32, size=(*rows, 1)) == 0
        bounds = np.cumsum(np.where(careless, 1, self.liking * (np.asarray(mask) != 0)), axis=-1)
        drawn = self.chance.randint(2**30, size=(*rows, 1)) % bounds[..., -1:]
        return np.sum(bounds <= drawn, axis=-1, dtype=np.int32)


class Log:
    """Sums up all that was added under each name."""

    def __init__(self):
        self.digests, self.sums = defaultdict(hashlib.sha256), defaultdict(float)
        self.counts = defaultdict(int)
        self.signs = np.random.RandomState(1)

    def add(self, name, *values):
        for array in map(np.asarray, values):
            self.digests[name].update(f"{array.dtype.name}{array.shape}".encode())
            if array.dtype.kind == "f":
                signs = self.signs.randint(2, size=array.shape) * 2 - 1
                self.sums[f"{name} (floats)"] += float(np.sum(array.astype(np.float64) * signs))
            else:
                self.digests[name].update(json.dumps(array.tolist()).encode())

    def fields(self, name, value, groups):
        for group, names in groups.items():
            part = attrgetter(group)(value) if group else value
            self.add(f"{name}.{group}".strip("."), *(getattr(part, n) for n in names.split()))

    def entries(self, name, observation):
        for group, names in DICT_OBSERVATION.items():
            self.add(f"{name}.{group}".strip("."), *(observation[n] for n in names))

    def report(self, report):
        self.fields("report", report, {"": REPORT})
        for name in ("terminal", "success", "delayed_failures", "recoveries", "invalid_actions"):
            self.counts[f"total {name}"] += int(np.sum(np.asarray(getattr(report, name))))

    def result(self):
        digests = {name: digest.hexdigest()[:16] for name, digest in self.digests.items()}
        return digests | {name: round(x, 5) for name, x in self.sums.items()} | self.counts


def observed(mode):
    return OBSERVATION | (TRUTH if mode == "full" else {})


def drawn(env, count):
    log = Log()
    for seed in range(count):
        log.fields("", env.generate(jax.random.key(seed)), SCENARIO)
    return log.result()


def generated():
    found = {
        tier: drawn(bdr_jax.make(tier), 64) for tier in ("easy", "medium", "hard", "very_hard")
    }
    found["keywords"] = drawn(bdr_jax.make("hard", budget=120, sensors={"probe_price": 5}), 8)
    found["config file"] = drawn(bdr_jax.make(str(HERE / "config.json")), 8)
    return found


def scenario_files():
    envs = {name: bdr_jax.make(name) for name in ("nginx_crash", "online_store", "retail_bank")}
    for name in ("exported.json", "written.json"):
        envs |= {f"{name}#{id}": env for id, env in bdr_jax.load_scenarios(HERE / name).items()}
    found = {}
    for name, env in envs.items():
        exact = Log()
        exact.fields("", env.scenario, SCENARIO)
        names = " ".join(env.component_names)
        found[name] = {"components": names, "exact": exact.result(), "repeats": drawn(env, 16)}
    return found


def episodes(tier, count, observation="ledger", **options):
    env = bdr_jax.make(tier, observation=observation, **options)
    player, log = Player(env.action_names), Log()
    log.add("action_names", env.action_names)
    for seed in range(count):
        scenario = env.generate(jax.random.key(seed))
        (state, ts), actions = env.reset(scenario), []
        while True:
            log.fields("flags", ts, FLAGS)
            log.fields("observation", ts.observation, observed(observation))
            if ts.terminated or ts.truncated:
                break
            actions.append(int(player(ts.action_mask)))
            state, ts = env.step(state, actions[-1])
        log.report(env.report(state))
        log.add("flat", jax.jit(env.flatten)(ts.observation))
        log.add("verdict", sorted(bdr_jax.verify(env, scenario, actions).failed) or [""])
        log.fields("after the end", env.step(state, 0)[1], FLAGS)
    return log.result()


def wins():
    found = {}
    for reward in ("sparse", "progress", "guided"):
        env, log = bdr_jax.make("easy", reward=reward), Log()
        for episode in bdr_jax.read_trajectories(HERE / "trajectories.jsonl"):
            state, _ = env.reset(episode.scenario)
            for action in episode.actions:
                state, ts = env.step(state, action)
                log.fields("flags", ts, FLAGS)
            log.report(env.report(state))
        found[reward] = log.result()
    return found


def batch(tier, num_envs, steps, observation="ledger", **options):
    envs = bdr_jax.make_batched(tier, num_envs=num_envs, observation=observation, **options)
    player, log = Player(envs.env.action_names), Log()
    unpack = jax.jit(envs.unpack) if options.get("packed") else lambda whole: whole
    state, ts = envs.reset(jax.random.key(7))
    for _ in range(steps):
        log.fields("flags", ts, FLAGS)
        log.fields("observation", unpack(ts.observation), observed(observation))
        log.fields("final_observation", unpack(ts.final_observation), observed(observation))
        log.report(ts.report)
        log.counts["total truncated"] += int(np.sum(np.asarray(ts.truncated)))
        state, ts = envs.step(state, player(ts.action_mask))
    return log.result()


def gymnax_rows():
    import gymnax

    import bdr_jax.adapters.gymnax  # noqa: F401

    env, params = gymnax.make("BDR-v1", tier="easy")
    params = params.replace(max_steps_in_episode=40)
    player, log = Player(env.game.action_names), Log()
    keys = jax.random.split(jax.random.key(3), (121, 16))
    obs, state = jax.jit(jax.vmap(env.reset, (0, None)))(keys[0], params)
    step = jax.jit(jax.vmap(env.step, (0, 0, 0, None)))
    for key in keys[1:]:
        log.entries("observation", obs)
        obs, state, *flags, info = step(key, state, player(obs["action_mask"]), params)
        log.add("flags", *flags, state.time)
        log.add("info", info["terminated"], info["truncated"], info["discount"])
        log.entries("final_observation", info["final_observation"])
        log.report(info["report"])
    return log.result()


def gymnax_five_values():
    import gymnax

    import bdr_jax.adapters.gymnax  # noqa: F401

    env, params = gymnax.make("BDR-five-v1", tier="easy")
    player, log = Player(env.game.action_names), Log()
    obs, state = env.reset_to(env.game.generate(jax.random.key(4)), params)
    for key in jax.random.split(jax.random.key(5), 200):
        log.add("observation", obs)
        mask = np.asarray(obs)[-env.game.num_actions :]
        obs, state, reward, done, info = env.step(key, state, player(mask), params)
        log.add("flags", reward, done)
        log.report(info["report"])
    return log.result()


def gymnasium_single():
    import gymnasium

    env = gymnasium.make("bdr_jax.adapters.gymnasium:BDR-v1", tier="easy", render_mode="ansi")
    player, log = Player(env.unwrapped.game.action_names), Log()
    for start in ({"seed": 11}, {}, {}, {"options": {"split": "test", "index": 7}}, {}):
        obs, info = env.reset(**start)
        while "report" not in info:
            log.entries("observation", obs)
            log.add("mask", info["action_mask"], env.unwrapped.action_masks())
            obs, *flags, info = env.step(int(player(info["action_mask"])))
            log.add("flags", *flags)
        log.add("report", *(info["report"][name] for name in REPORT.split()))
        log.add("render", env.render())
    return log.result()


def gymnasium_vector(mode):
    import gymnasium

    envs = gymnasium.make_vec(
        "bdr_jax.adapters.gymnasium:BDR-v1",
        num_envs=8,
        tier="easy",
        autoreset_mode=gymnasium.vector.AutoresetMode[mode],
    )
    player, log = Player(envs.unwrapped.game.action_names), Log()
    obs, info = envs.reset(seed=12)
    for _ in range(200):
        log.entries("observation", obs)
        obs, reward, terminated, truncated, info = envs.step(player(info["action_mask"]))
        log.add("flags", reward, terminated, truncated, info["action_mask"])
        for row in np.flatnonzero(terminated):
            report = info.get("final_info", info)["report"]
            log.add("report", *(report[name][row] for name in REPORT.split()))
            log.counts["total terminal"] += 1
            if mode == "SAME_STEP":
                log.entries("final_observation", info["final_obs"][row])
    return log.result()


def text():
    found = {}
    for tier, mode, notebook in [("nginx_crash", "ledger", None), ("easy", "stream", 256)]:
        env = bdr_jax.make(tier, observation=mode)
        game = bdr_jax.TextGame(env, env.generate(jax.random.key(2)), notebook=notebook)
        log = Log()
        log.add("rules", game.rules)
        log.add("briefing", game.briefing)
        note = '{"op": "WRITE", "key": "seen", "value": "alarms"}\n' if notebook else ""
        replies = """inspect_system inspect_component(1) probe_state(1) inspect_history(1) execute
            inspect_dependency(1) what? form_hypothesis(1) select_branch(redeploy)
            select_strategy(staged) execute query_validation"""
        for reply in [*replies.split(), *["wait"] * 14, "recover", "replan", "final_verify"]:
            log.add("observations", game.step(f"{note}Action: {reply}"))
        ending = {"actions": str(game.actions), "failed": sorted(game.verdict().failed)}
        found[tier] = log.result() | ending
    return found


def stored_policy():
    policy = bdr_agents.load_policy(HERE / "run" / "policy-seed1.npz")
    env, log, actions = bdr_jax.make(policy.config, observation=policy.observation), Log(), []
    log.add("weights", *jax.tree.leaves(policy.weights))
    act = jax.jit(policy.agent.act)
    for seed in range(4):
        state, ts = env.reset(env.generate(jax.random.key(seed)))
        memory = policy.agent.init(ts.observation)
        while not ts.terminated:
            key = jax.random.key(len(actions))
            memory, action = act(memory, ts.observation, ts.action_mask, key)
            actions.append(int(action))
            state, ts = env.step(state, actions[-1])
    return log.result() | {"actions": str(actions), "command": policy.about["command"]}


def sweep(agents, split, **options):
    result = bdr_jax.sweep(agents, "easy", split=split, episodes=42, regret=0, **options)
    figures = "agent value wins mean_cost mean_return mean_steps progress_rate failure_modes"
    return {
        "secret_fingerprint": result["secret_fingerprint"],
        "results": [{name: each[name] for name in figures.split()} for each in result["results"]],
    }


PARTS = {
    "generated": generated,
    "scenario files": scenario_files,
    "episodes of easy": lambda: episodes("easy", 12),
    "episodes of hard, full": lambda: episodes("hard", 6, "full", reward="guided", max_steps=40),
    "wins": wins,
    "batch of hard": lambda: batch("hard", 48, 200),
    # All the rows end together at first, and more thinly later.
    "batch of easy, stream, packed": lambda: batch(
        "easy", 150, 100, "stream", reward="sparse", max_steps=30, packed=True
    ),
    "batch of very_hard, full": lambda: batch(
        "very_hard", 12, 300, "full", reward="guided", discount=0.9
    ),
    "gymnax": gymnax_rows,
    "gymnax, five values": gymnax_five_values,
    "gymnasium": gymnasium_single,
    "gymnasium, next step": lambda: gymnasium_vector("NEXT_STEP"),
    "gymnasium, same step": lambda: gymnasium_vector("SAME_STEP"),
    "text": text,
    "stored policy": stored_policy,
    "sweep of test": lambda: sweep(["random", "script", "oracle"], "test"),
    "sweep of train": lambda: sweep("script", "train", seed=5, vary="noise", values=[0, 2]),
    "sweep of hidden": lambda: sweep("script", "hidden", secret_file=HERE / "secret"),
}
