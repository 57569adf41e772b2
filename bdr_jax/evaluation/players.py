"""Turns an agent, or its name or path, into a function that plays a batch of scenarios."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from flax.errors import FlaxError

from bdr_agents import Agent, bayes_agent, ppo_agent, script_agent, search_agent
from bdr_agents.bayes.planner import planner_agent
from bdr_agents.bayes.settings import Abilities
from bdr_agents.ppo.policy import SHIPPED, Policy, load_policy, shipped_policy
from bdr_agents.ppo.settings import OwnNetwork
from bdr_agents.script import agent_of
from bdr_agents.script_0_1 import ReleasedScript
from bdr_agents.search.planner import DEFAULT_SIMULATIONS, MOST_SIMULATIONS
from bdr_agents.simple import alarm_agent, random_agent
from bdr_jax.core.config import Config, tier_name
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import InputError
from bdr_jax.evaluation.blind import blind_plan
from bdr_jax.evaluation.rollout import Episodes, joined, padded_actions, play, replay
from bdr_jax.evaluation.user_agents.imports import Imported, imported, is_import
from bdr_jax.evaluation.user_agents.playing import UserPlayer, blamed, made
from bdr_jax.files import within
from bdr_jax.limits import check_count
from bdr_jax.reference import oracle

# What a sweep plays unless it is told otherwise. `search` would take longer than all of these.
LADDER = (
    "random",
    "blind",
    "alarm",
    "script",
    "no-recovery",
    "ppo-unaided",
    "ppo",
    "bayes",
    "oracle",
)
_SEARCH = re.compile("search(?:-([0-9]{1,12}))?")
POLICY_FILE = "policy-seed{}.npz"  # In the folder of a run.
SMALL_BATCH = 64  # Per CPU device: the posterior's tables for this many episodes stay in its cache.

Player = Callable[[Scenario, np.ndarray], Episodes]  # From scenarios and the agent's keys.
AgentLike = str | Path | Agent | Callable[[Config], Agent]


@dataclass(frozen=True)
class Entrant:
    name: str
    player_for: Callable[[Env], Player]
    is_thread_safe: bool = True
    policy: Policy | None = None  # If it came from a file.
    files: tuple[Path, ...] = ()  # That of the policy, or those of the user's code.
    seed: tuple[str, int] | None = None  # A run's folder, and which of its seeds this is.
    aids: tuple[str, ...] | None = None  # Of its training, if that is known.
    is_slow: bool = False  # A chunk takes it many seconds.
    is_planner: bool = False  # On a CPU it is quickest in batches of `SMALL_BATCH`.
    is_users: bool = False
    agent_for: Callable[[Env], Agent] | None = None  # None for those that read no observation.


def entrants_of(agent: AgentLike, networks: Sequence[OwnNetwork] = ()) -> list[Entrant]:
    """As `entrant_of`, or from a policy file or a run. A name in `LADDER` wins over a path."""
    if not isinstance(agent, Path) and not (isinstance(agent, str) and _is_path(agent)):
        return [entrant_of(agent)]
    if Path(agent).suffix == ".py" and not os.path.isdir(agent):
        raise InputError(f"agent: add the name of the agent in that file, as in {agent}:agent")
    with within("agent: "):
        paths = policy_files(agent)
    run = str(agent) if os.path.isdir(agent) else None
    return [_trained(str(p if len(paths) > 1 else agent), p, networks, run) for p in paths]


def names_code(agent: AgentLike) -> bool:
    """Whether `entrants_of` would import it."""
    return isinstance(agent, str) and ":" in agent and not _is_path(agent)


def policy_files(path: str | Path) -> list[Path]:
    """The file itself, or a run's in the order of their seeds."""
    if not os.path.isdir(path):
        return [Path(path)]
    paths = sorted(Path(path).glob(POLICY_FILE.format("*")), key=lambda p: (len(p.name), p.name))
    if not paths:
        raise InputError(f"{path} holds no policy; `bdr train` writes one with each checkpoint")
    return paths


def entrant_of(agent: str | Agent | Callable[[Config], Agent]) -> Entrant:
    """From a built-in name, `module:name`, an `Agent`, or a function from a config to one."""
    if not isinstance(agent, str):
        return _custom(getattr(agent, "__name__", "custom"), Imported(agent))
    if ":" in agent:
        return _custom(agent, imported(agent))
    name = _built_in_name(agent)
    if name == "llm":
        raise InputError("agent: for a language model, pass a bdr_jax.LanguageModel")
    if budget := _SEARCH.fullmatch(name):
        given = int(budget[1] or DEFAULT_SIMULATIONS)
        simulations = check_count("agent: simulations", given, 0, MOST_SIMULATIONS)
        return Entrant(
            name,
            lambda env: search_player(env, simulations),
            aids=(),
            is_slow=True,
            is_planner=True,
            agent_for=lambda env: search_agent(env.config, simulations),
        )
    if name not in _BUILT_IN:
        choices = ", ".join(_BUILT_IN)
        raise InputError(
            f"agent: unknown agent {agent!r}; choose from {choices}, search, search-N, llm, "
            "or give module:name, FILE.py:name, a policy file or the folder of a run"
        )
    aids = shipped_policy(name, Config()).aids if name in SHIPPED else None
    return Entrant(
        name, _BUILT_IN[name], aids=aids, is_planner=name in _PLANNERS, agent_for=_AGENTS.get(name)
    )


def as_agent(folder: str) -> str:
    """How to name a run, even in a folder such as `ppo`."""
    is_taken = is_built_in(folder) or _built_in_name(folder) == "llm"
    return os.path.join(os.curdir, folder) if is_taken else folder


def _built_in_name(agent: str) -> str:
    return agent.lower().replace("_", "-")


def is_built_in(agent: str) -> bool:
    name = _built_in_name(agent)
    return name in _BUILT_IN or bool(_SEARCH.fullmatch(name))


def _is_path(agent: str) -> bool:
    if is_built_in(agent) and _built_in_name(agent) not in LADDER:
        # Release 0.1 had no such agent, so a run that it left in a folder of that name still wins.
        return any(Path(agent).glob(POLICY_FILE.format("*")))
    looks_like_one = os.path.exists(agent) or agent.endswith(".npz") or os.sep in agent
    return looks_like_one and not is_import(agent) and not is_built_in(agent)


def _trained(name: str, path: Path, networks: Sequence[OwnNetwork], run: str | None) -> Entrant:
    policy = load_policy(path, list(networks))

    def agent_for(env: Env) -> Agent:
        _check_fits(name, policy, env)
        return policy.agent

    number = policy.about.get("seed")
    return Entrant(
        name,
        lambda env: agent_player(env, agent_for(env)),
        policy=policy,
        files=(path,),
        seed=(run, number) if run and isinstance(number, int) else None,
        aids=policy.aids,
        is_users=True,
        agent_for=agent_for,
    )


def _check_fits(name: str, policy: Policy, env: Env) -> None:
    if policy.observation == "full":
        raise InputError(f"agent: {name} was trained on the hidden half, so it is never scored")
    policy.check_sensors(name, env.config)

    def first_move(key: jax.Array) -> object:
        _, seen = env.reset(env.generate(key))
        agent = policy.agent
        return agent.act(agent.init(seen.observation), seen.observation, seen.action_mask, key)

    if policy.architecture.own:
        with blamed(f"{name} cannot play this game"):
            jax.eval_shape(first_move, jax.random.key(0))
        return
    try:
        jax.eval_shape(first_move, jax.random.key(0))
    except FlaxError as error:
        cause = f"its weights are not those of its network: {str(error).partition(' (http')[0]}"
        if policy.architecture.network == "mlp" and env.config != policy.config:
            cause = (
                f"an mlp fits only the sizes that it was trained on ({tier_name(policy.config)})"
            )
        raise InputError(f"agent: {name} cannot play this game: {cause}") from None


def agent_player(env: Env, agent: Agent) -> Player:
    return functools.partial(play, env, agent)


def planner_player(env: Env, abilities: Abilities) -> Player:
    return _in_small_batches(agent_player(env, planner_agent(env.config, abilities)))


def search_player(env: Env, simulations: int) -> Player:
    return _in_small_batches(agent_player(env, search_agent(env.config, simulations)))


def list_player(env: Env, actions: list[int]) -> Player:
    return lambda scenarios, keys: replay(env, scenarios, np.tile(actions, (len(keys), 1)))


def _oracle_player(env: Env) -> Player:
    def play_plans(scenarios: Scenario, keys: np.ndarray) -> Episodes:
        on_host = jax.device_get(scenarios)
        plans = [oracle.plan(env, row(on_host, index)) for index in range(len(keys))]
        return replay(env, scenarios, padded_actions(plans))

    return play_plans


def _in_small_batches(player: Player) -> Player:
    def play_each(scenarios: Scenario, keys: np.ndarray) -> Episodes:
        size = SMALL_BATCH * jax.local_device_count()
        if len(keys) <= size or len(keys) % size or jax.default_backend() != "cpu":
            return player(scenarios, keys)
        on_host = jax.device_get((scenarios, keys))
        return joined(
            [player(*row(on_host, slice(i, i + size))) for i in range(0, len(keys), size)]
        )

    return play_each


def _built_in_player(name: str, env: Env) -> Player:
    player = agent_player(env, _AGENTS[name](env))
    return _in_small_batches(player) if name in _PLANNERS else player


_AGENTS: dict[str, Callable[[Env], Agent]] = {
    "random": lambda env: random_agent(),
    "alarm": lambda env: alarm_agent(),
    "script": lambda env: script_agent(),
    "script-0.1": lambda env: agent_of(ReleasedScript()),
    "no-recovery": lambda env: planner_agent(env.config, Abilities(recovers=False)),
    "ppo-unaided": lambda env: ppo_agent(env.config, privileged=False),
    "ppo": lambda env: ppo_agent(env.config),
    "bayes": lambda env: bayes_agent(env.config),
}
_PLANNERS = ("no-recovery", "bayes")
_BUILT_IN: dict[str, Callable[[Env], Player]] = {
    **{name: functools.partial(_built_in_player, name) for name in _AGENTS},
    "blind": lambda env: list_player(env, blind_plan(env)),
    "oracle": _oracle_player,
}


def _custom(name: str, found: Imported) -> Entrant:
    source = found.value

    def agent_for(env: Env) -> Agent:
        found.enter()
        return source if isinstance(source, Agent) else made(name, source, env.config)

    return Entrant(
        name,
        lambda env: UserPlayer(name, env, agent_for(env), found.enter),
        is_thread_safe=isinstance(source, Agent) and source.jittable,
        files=(Path(found.file),) if found.file else (),
        is_users=True,
        agent_for=agent_for,
    )
