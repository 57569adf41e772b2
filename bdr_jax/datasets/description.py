"""`dataset.json`: it says how a data set was made, and marks its folder as one of ours."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bdr_agents.ppo.settings import labels_of
from bdr_jax.core.env import Env
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.datasets.for_minari import DATA
from bdr_jax.errors import InputError
from bdr_jax.evaluation.players import Entrant
from bdr_jax.files import read_json
from bdr_jax.versions import DATASET, GENERATOR, RULES, stored_config

DESCRIPTION = "dataset.json"

_FORMAT = "bdr-dataset"


def described(entrant: Entrant, envs: Sequence[Env], **settings: Any) -> dict[str, Any]:
    env = envs[0]
    reads_the_truth = {
        "oracle": entrant.name == "oracle",
        "training": bool(entrant.aids),
        "guided_reward": env.reward_mode == "guided",
        "full_observation": env.observation_mode == "full",
    }
    return {
        "format": _FORMAT,
        "format_version": DATASET.current,
        "rules_version": RULES.current,
        "generator_version": GENERATOR.current,
        "agent": entrant.name,
        **labels_of(entrant.aids),
        "privileged": [reason for reason, holds in reads_the_truth.items() if holds],
        **settings,
        "observation": env.observation_mode,
        "reward": env.reward_mode,
        "discount": env.discount,
        "scenario_ids": [each.scenario_id for each in envs if isinstance(each, ScenarioEnv)],
        "action_names": env.action_names,
        "config": stored_config(env.config),
    }


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Only a data set is ever replaced, and only while its folder holds nothing else."""
    if not os.path.lexists(path):
        return
    about = read_json(path / DESCRIPTION) if (path / DESCRIPTION).is_file() else None
    if not (isinstance(about, dict) and about.get("format") == _FORMAT):
        raise InputError(f"{path}: this exists and is no data set of ours; choose a new name")
    if not overwrite:
        raise InputError(f"{path}: this data set exists; choose another name, or pass --overwrite")
    DATASET.check(f"{path / DESCRIPTION}: format_version", about.get("format_version"))
    listed = about["arrays"] if isinstance(about.get("arrays"), dict) else ()
    ours = {DESCRIPTION, f"{DATA}/metadata.json", f"{DATA}/main_data.hdf5"}
    ours |= {f"{name}.npy" for name in listed}
    for file in path.rglob("*"):
        if not file.is_dir() and file.relative_to(path).as_posix() not in ours:
            raise InputError(f"{file}: this is no part of the data set; move it before overwriting")
