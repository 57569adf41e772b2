"""Writes recordings through Minari's storage, with an environment that Minari can recover."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bdr_jax.core.config import TIERS, tier_name
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.datasets.recording import Recording
from bdr_jax.errors import InputError, install_hint
from bdr_jax.versions import SCENARIO_FILE, stored_config

DATA = "data"  # Where Minari looks, within a data set's folder.


def minari_id(path: Path) -> str:
    """The path within Minari's root, or else the folder's name. It checks the extra too."""
    for package in ("minari", "h5py", "PIL"):
        if find_spec(package) is None:
            raise InputError(
                f"format: minari needs {package}: {install_hint('minari')}, or use arrays"
            )
    from minari.dataset.minari_dataset import DATASET_ID_RE

    # Minari's own function for the root would create it.
    root = os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets"))
    folder = path.parent.resolve() / path.name
    is_within = folder.is_relative_to(Path(root).resolve())
    name = folder.relative_to(Path(root).resolve()).as_posix() if is_within else folder.name
    parsed = DATASET_ID_RE.fullmatch(name)
    if not (parsed and parsed["version"]):
        raise InputError(
            f"{path}: Minari would know this folder as {name!r}, but its ids have only letters, "
            "digits, - and _, and end in a version, as bayes-v0 and bdr/bayes-v0 do"
        )
    return name


class MinariWriter:
    """`about` is the data set's description, as far as it is known before any episode."""

    def __init__(self, folder: Path, envs: Sequence[Env], about: dict[str, Any]) -> None:
        import gymnasium
        import minari
        from minari.dataset.minari_storage import MinariStorage

        from bdr_jax.adapters.gymnasium.shared import observation_space

        self._about = about
        self._storage = MinariStorage.new(
            folder / DATA,
            observation_space(envs[0], about["flat"]),
            gymnasium.spaces.Discrete(envs[0].num_actions),
            _env_spec(envs, about["flat"]),
            "hdf5",
            jpeg_encoding=False,
        )
        summary = "Branching Decision & Recovery: {agent} on the {split} split of {tier}."
        if about["privileged"]:
            summary += f" It is privileged: {', '.join(about['privileged'])}."
        self._storage.update_metadata(
            {
                "dataset_id": about["minari_id"],
                "minari_version": minari.__version__,
                "algorithm_name": about["agent"],
                "description": summary.format(**about),
                "bdr": about,
            }
        )

    def append(self, recording: Recording) -> None:
        from minari.data_collector import EpisodeBuffer

        rows, buffers = recording.rows, []
        for i, (first, steps) in enumerate(zip(recording.first_steps, rows["steps"], strict=True)):
            acted, seen = slice(first, first + steps), slice(first + i, first + i + steps + 1)
            by_step = ("actions", "rewards", "terminations", "truncations")
            buffers.append(
                EpisodeBuffer(
                    options=self._options(int(rows["episode"][i]), str(rows["scenario_id"][i])),
                    observations=row(recording.observations, seen),
                    infos={"action_mask": recording.action_masks[seen].astype(np.int8)},
                    **{name: getattr(recording, name)[acted] for name in by_step},
                )
            )
        before = self._storage.total_episodes
        self._storage.update_episodes(buffers)
        self._storage.update_episode_metadata(
            [{"success": won} for won in rows["success"]], range(before, before + len(buffers))
        )

    def _options(self, index: int, scenario_id: str) -> dict[str, Any]:
        """Those of `reset` that play the episode again. `public` has the keys of `test`."""
        split = self._about["split"]
        options = {"split": "test" if split == "public" else split, "index": index}
        if split == "train":
            options["train_seed"] = self._about["seed"]
        return options | ({"scenario_id": scenario_id} if scenario_id else {})


def _env_spec(envs: Sequence[Env], flat: bool) -> Any:
    """It names no file, so that the data set can be moved."""
    import gymnasium

    env, spec = envs[0], gymnasium.spec("BDR-v1")
    modes = {
        "observation": env.observation_mode,
        "reward": env.reward_mode,
        "discount": env.discount,
        "flat": flat,
    }
    if entries := [each.entry for each in envs if isinstance(each, ScenarioEnv)]:
        return dataclasses.replace(
            spec,
            entry_point=f"{__name__}:{stored_environment.__name__}",
            vector_entry_point=None,
            kwargs={"file": {"version": SCENARIO_FILE.current, "scenarios": entries}, **modes},
        )
    tier = tier_name(env.config)
    game = {"tier": tier} if tier in TIERS else stored_config(env.config)
    return dataclasses.replace(spec, kwargs=game | modes)


def stored_environment(file: dict[str, Any], **options: Any) -> Any:
    """From a scenario file's content. Data sets name this function, so it must stay here."""
    from bdr_jax.adapters.gymnasium import GymnasiumEnv

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenarios.json")
        path.write_text(json.dumps(file), encoding="utf-8")
        return GymnasiumEnv(path, **options)
