"""Gives the systems of several scenario entries the same arrays, so that they can share a batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from bdr_jax.core import padding
from bdr_jax.core.config import Config
from bdr_jax.core.fields import Sizes
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError


def alike(envs: Sequence[ScenarioEnv]) -> list[ScenarioEnv]:
    """Each padded to the largest, if they differ. A key then draws what it drew before."""
    _check_same_game(envs)
    if len({(Sizes.of(env.config), env.config.max_undocumented_edges) for env in envs}) == 1:
        return list(envs)
    configs = [env.config for env in envs]
    counts = [padding.edge_count(env.template.given.public.dependants) for env in envs]
    room = {
        "num_components": max(config.num_components for config in configs),
        "min_components": min(c.min_components or c.num_components for c in configs),
        "max_documented_edges": max(1, *counts, *(c.max_documented_edges or 0 for c in configs)),
        "max_undocumented_edges": max(config.max_undocumented_edges for config in configs),
        # So that any one of the configs bounds the length of every episode.
        "deadline": max(config.deadline for config in configs),
    }
    # Edges that a file gives are not drawn, so they need no draws of their own.
    drawing = [env.template.knobs for env in envs if not env.template.keeps_graph]
    drawn = max((knobs.max_undocumented_edges for knobs in drawing), default=0)
    with jax.ensure_compile_time_eval():
        return [_padded(env, env.config.replace(**room), drawn) for env in envs]


def _check_same_game(envs: Sequence[ScenarioEnv]) -> None:
    def parts(config: Config) -> dict[str, Any]:
        return {
            "numbers of faults or changes": (
                config.concurrent_faults,
                config.chain_length,
                config.max_changes,
            ),
            "mechanisms": config.mechanisms,
            "actions": (
                config.sensors.active,
                [branch.name for branch in config.branches],
                [strategy.name for strategy in config.strategies],
            ),
            "reward weights": (config.cost_weight, config.tick_weight, config.invalid_weight),
            "numbers of symptom profiles": len(config.symptom_profiles),
        }

    wanted = parts(envs[0].config)
    for env in envs:
        for name, part in parts(env.config).items():
            if part != wanted[name]:
                raise InputError(
                    f"tier: the scenarios {envs[0].scenario_id} and {env.scenario_id} differ in "
                    f"their {name}, so they cannot share a batch; pick one, as in "
                    f"FILE#{env.scenario_id}"
                )


def _padded(env: ScenarioEnv, config: Config, drawn_edges: int) -> ScenarioEnv:
    template, size = env.template, config.num_components
    knobs = template.knobs.replace(
        num_components=size,
        max_undocumented_edges=drawn_edges,
        edge_slots=config.edge_slots,
        own_edges=np.int32(template.knobs.max_undocumented_edges),
    )
    template = template.replace(
        knobs=knobs,
        given=padding.padded(template.given, Sizes.of(config)),
        widening_sites=padding.padded_set(template.widening_sites, env.config.num_components, size),
    )
    return dataclasses.replace(env, config=config, template=jax.device_get(template))
