"""What a run starts from besides plain settings: a user's network, and a policy to go on with."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import jax
from flax.traverse_util import flatten_dict

from bdr_agents.ppo.networks.own import built, has_memory
from bdr_agents.ppo.policy import SHIPPED, Policy, load_policy, shipped_policy
from bdr_agents.ppo.settings import OwnNetwork
from bdr_jax.core.actions import ActionSpace
from bdr_jax.errors import InputError
from bdr_jax.evaluation.players import policy_files
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.evaluation.user_agents.playing import blamed
from bdr_jax.files import within
from bdr_jax.limits import refuse
from bdr_jax.scenarios.lookup import TierLike
from bdr_jax.training.plan import Plan, plan_for
from bdr_jax.training.stages import StageProgram


def new_plan(tier: TierLike, settings: Mapping[str, Any]) -> tuple[Plan, Any]:
    """The plan, and the actor's first weights if it has a warm start."""
    settings = dict(settings)
    if own := own_network(settings.get("network")):
        settings["network"] = own
        space = ActionSpace.of(plan_for(tier, settings).config)
        with blamed(f"{own.name} failed", "network"):
            remembers = has_memory(built(own.given, space))
        if settings.setdefault("recurrent", remembers) != remembers:
            raise InputError("recurrent: your own network is so if it has `initial_memory`")
    if settings.get("warm_start") is None:
        plan = plan_for(tier, settings)
        check_network(plan)
        return plan, None

    if not isinstance(settings["warm_start"], str | os.PathLike):
        refuse(
            "warm_start",
            "a policy file, a run's folder or a shipped policy",
            settings["warm_start"],
        )
    settings["warm_start"] = os.fspath(settings["warm_start"])
    policy = _warm_policy(str(settings["warm_start"]), plan_for(tier, {}), own)
    inherited = policy.architecture.settings | {"observation": policy.observation}
    plan = plan_for(tier, inherited | settings)
    plan = dataclasses.replace(plan, starts_privileged=policy.aids != ())
    check_network(plan)
    return plan, _fitting(policy, plan)


def first_weights(plan: Plan) -> Any:
    """Those of the plan's warm start, if it has one."""
    if plan.warm_start is None:
        return None
    policy = _warm_policy(plan.warm_start, plan, plan.architecture.own)
    if policy.aids != () and not plan.starts_privileged:
        raise InputError(f"warm_start: {plan.warm_start} is no longer the unaided policy it was")
    return _fitting(policy, plan)


def check_network(plan: Plan) -> None:
    """Traces a user's network, so that its faults are named before a folder is made."""
    if plan.architecture.own:
        with blamed(f"{plan.architecture.network} failed", "network"):
            first, *later = (_actor_shapes(plan, stage) for stage in plan.stages)
        if any(shapes != first for shapes in later):
            raise InputError("curriculum: the shapes of this network's weights depend on the tier")
        if "header" in first:  # A policy file has its own.
            raise InputError("network: none of its own parameters may be named header")


def _warm_policy(name: str, plan: Plan, own: OwnNetwork | None) -> Policy:
    if (shipped := name.lower().replace("_", "-")) in SHIPPED:
        return shipped_policy(shipped, plan.config)
    with within("warm_start: "):
        paths = policy_files(name)
        if len(paths) > 1:
            raise InputError(f"{name} holds several seeds; name one file, such as {paths[0]}")
        return load_policy(paths[0], own)


def _fitting(policy: Policy, plan: Plan) -> Any:
    ours, theirs = _actor_shapes(plan, plan.stages[0]), _shapes(policy.weights)
    for name in sorted(ours | theirs):
        if ours.get(name) != theirs.get(name):
            raise InputError(
                f"warm_start: its network is not this run's: the weights {name} have the shape "
                f"{theirs.get(name)} there and {ours.get(name)} here"
            )
    return policy.weights


def _actor_shapes(plan: Plan, stage: Any) -> dict[str, tuple[int, ...]]:
    program = StageProgram(plan, stage)
    state = jax.eval_shape(lambda key: program.enter(key, None), jax.random.key(0))
    return _shapes(state.learning.params["actor"])


def _shapes(weights: Any) -> dict[str, tuple[int, ...]]:
    return {name: leaf.shape for name, leaf in flatten_dict(weights, sep="/").items()}
