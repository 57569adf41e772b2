"""Writes an agent's episodes as a data set, a batch at a time, in constant memory."""

import dataclasses
import functools
import json
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from bdr_jax.core.config import Config, tier_name
from bdr_jax.core.env import Env
from bdr_jax.core.sources import fleet
from bdr_jax.datasets.arrays import ArrayFolder
from bdr_jax.datasets.causes import cause_arrays
from bdr_jax.datasets.description import DESCRIPTION, check_replaceable, described
from bdr_jax.datasets.for_minari import MinariWriter, minari_id
from bdr_jax.datasets.recording import Recording, recordings
from bdr_jax.errors import InputError
from bdr_jax.evaluation.cautions import cautions
from bdr_jax.evaluation.external_agents import OutsideAgent
from bdr_jax.evaluation.players import AgentLike, Entrant, entrants_of
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.limits import Flag, OneOf, check_count, check_kind
from bdr_jax.outputs import atomic_folder
from bdr_jax.printing import printable
from bdr_jax.scenarios import lookup
from bdr_jax.scenarios.splits import MAX_SEED, SPLITS

_FORMAT = OneOf(("arrays", "minari"), "format")
_SPLIT = OneOf(tuple(split for split in SPLITS if split != "hidden"), "split")

_log = logging.getLogger(__name__)


def write_dataset(
    path: str | Path,
    agent: AgentLike,
    tier: str | Path | Config | None = None,
    *,
    format: str = "arrays",
    episodes: int = 1000,
    split: str = "train",
    seed: int = 0,
    observation: str | None = None,
    reward: str = "progress",
    discount: float = 0.99,
    flat: bool = True,
    causes: bool = False,
    network: Any = None,
    overwrite: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Writes the agent's episodes into the new folder `path`, and returns their description.

    The arguments are those of `bdr dataset`; `docs/datasets.md` explains them and the files.
    `on_progress` is given each further share of the work, and the shares sum to 1.
    """
    check_kind("path", path, str | Path, "the path of a new folder")
    if split == "hidden":
        raise InputError("split: a data set of hidden would give away the secret's scenarios")
    path, split = Path(path), _SPLIT.check("split", split)
    episodes = check_count("episodes", episodes)
    seed = check_count("seed", seed, least=0, most=MAX_SEED)
    flat, causes = Flag().check("flat", flat), Flag().check("causes", causes)
    name = minari_id(path) if _FORMAT.check("format", format) == "minari" else None
    entrant = _entrant(agent, network)
    if entrant.policy:
        observation = observation or entrant.policy.observation
        tier = tier or (None if split == "public" else entrant.policy.config)
    envs = _environments(tier, split, observation or "ledger", reward, discount)
    tier = tier or ("all" if split == "public" else "hard")
    shown_tier = tier_name(tier) if isinstance(tier, Config) else str(tier)
    settings = {"split": split, "seed": seed, "flat": flat, "causes": causes}
    about = described(entrant, envs, tier=shown_tier, **settings, minari_id=name)

    with atomic_folder(path, functools.partial(check_replaceable, overwrite=overwrite)) as folder:
        arrays, totals = ArrayFolder(folder), Counter[str]()
        minari = MinariWriter(folder, envs, about) if name else None
        for system, env in enumerate(envs[:episodes]):
            share = len(range(system, episodes, len(envs)))
            with closing(recordings(entrant, env, split, share, seed, flat, causes)) as recorded:
                for recording in recorded:
                    if minari:
                        minari.append(recording)
                    else:
                        arrays.append(_step_arrays(recording, totals))
                    arrays.append(_episode_arrays(recording, totals, system))
                    if recording.truths is not None:
                        first, mechanisms = totals["episodes"], env.config.mechanisms
                        arrays.append(cause_arrays(recording.truths, first, mechanisms))
                    totals.update(_counts(recording))
                    if on_progress:
                        on_progress(len(recording.first_steps) / episodes)
        text = json.dumps({**about, **totals, "arrays": arrays.listing}, indent=1)
        (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")

    invalid = totals["invalid_actions"] / totals["steps"]
    for warning in cautions({"agent": entrant.name, "value": None, "invalid_action_rate": invalid}):
        _log.warning("warning: %s", printable(warning))
    return json.loads(text)


def _entrant(agent: Any, network: Any) -> Entrant:
    if isinstance(agent, OutsideAgent) or (isinstance(agent, str) and agent.lower() == "llm"):
        raise InputError(
            "agent: a language model reads text, not these observations; keep its episodes with "
            "`bdr sweep --agent llm` and --journal or --trajectories"
        )
    if isinstance(agent, list | tuple):
        raise InputError("agent: a data set has one agent; write one for each")
    own = own_network(network)
    entrant, *others = entrants_of(agent, [own] if own else [])
    if others:
        raise InputError(f"agent: {agent} has several seeds; name one, such as {entrant.files[0]}")
    if network is not None and not (entrant.policy and entrant.policy.architecture.own):
        raise InputError("network: it is for a policy of your own network, and the agent is none")
    return entrant


def _environments(
    tier: str | Path | Config | None, split: str, observation: str, reward: str, discount: float
) -> list[Env]:
    """Padded alike, since a data set has one shape of observation."""
    # Unlike a score, a data set may have `full` observations, so the modes are set afterwards.
    envs: list[Any] = [
        dataclasses.replace(
            env, observation_mode=observation, reward_mode=reward, discount=discount
        )
        for env in lookup.split_environments(tier, split, "ledger")
    ]
    return envs if len(envs) == 1 else list(fleet.alike(envs))


def _step_arrays(recording: Recording, before: Counter[str]) -> dict[str, np.ndarray]:
    seen, steps = recording.observations, recording.rows["steps"]
    named = {f"observations/{k}": v for k, v in seen.items()} if isinstance(seen, dict) else None
    # Each earlier episode has one more observation than it has steps.
    earlier = before["episodes"] + np.repeat(np.arange(len(steps), dtype=np.int64), steps)
    return {
        **(named or {"observations": seen}),
        "action_masks": recording.action_masks,
        "observation_rows": before["steps"] + np.arange(len(earlier)) + earlier,
        "actions": recording.actions,
        "rewards": recording.rewards,
        "terminations": recording.terminations,
        "truncations": recording.truncations,
    }


def _episode_arrays(
    recording: Recording, before: Counter[str], system: int
) -> dict[str, np.ndarray]:
    rows = recording.rows
    return {
        "episodes/first_step": before["steps"] + recording.first_steps,
        "episodes/steps": rows["steps"],
        "episodes/success": rows["success"],
        "episodes/index": rows["episode"].astype(np.int64),
        "episodes/system": np.full(len(rows["steps"]), system, np.int32),
    }


def _counts(recording: Recording) -> dict[str, int]:
    rows = recording.rows
    summed = {"steps": "steps", "wins": "success", "invalid_actions": "invalid_actions"}
    return {"episodes": len(rows["steps"])} | {k: int(rows[v].sum()) for k, v in summed.items()}
