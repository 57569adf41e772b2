"""Finds the trained policies that a path stands for, and checks that they fit a game."""

import os
from pathlib import Path

import jax
from flax.errors import FlaxError

from bdr_agents.ppo.policy import Policy
from bdr_agents.ppo.storage import load_policy
from bdr_jax.core.config import tier_name
from bdr_jax.core.env import Env
from bdr_jax.errors import InputError

_PREFIX, _SUFFIX = "policy-seed", ".npz"


def policy_path(folder: Path, seed: int) -> Path:
    return folder / f"{_PREFIX}{seed}{_SUFFIX}"


def looks_like_path(name: str) -> bool:
    return os.path.exists(name) or name.endswith(_SUFFIX) or os.sep in name


def policies_at(place: str) -> dict[str, Policy]:
    """By name: a policy file's own, or one for each seed in the folder of a run."""
    if not os.path.isdir(place):
        return {place: load_policy(place)}
    paths = sorted(Path(place).glob(f"{_PREFIX}*{_SUFFIX}"), key=lambda p: (len(p.name), p.name))
    if not paths:
        raise InputError(
            f"agent: {place} holds no policy; `bdr train` writes one with each checkpoint"
        )
    if len(paths) == 1:
        return {place: load_policy(paths[0])}
    return {str(path): load_policy(path) for path in paths}


def check_fits(name: str, policy: Policy, env: Env) -> None:
    if policy.observation == "full":
        raise InputError(f"agent: {name} was trained on the hidden half, so it is never scored")

    def first_move(key: jax.Array) -> object:
        _, seen = env.reset(env.generate(key))
        agent = policy.agent
        return agent.act(agent.init(seen.observation), seen.observation, seen.action_mask, key)

    try:
        jax.eval_shape(first_move, jax.random.key(0))
    except FlaxError as error:
        cause = f"its weights are not those of its network: {str(error).partition(' (http')[0]}"
        if policy.architecture.network == "mlp" and env.config != policy.config:
            cause = (
                f"an mlp fits only the sizes that it was trained on ({tier_name(policy.config)})"
            )
        raise InputError(f"agent: {name} cannot play this game: {cause}") from None
