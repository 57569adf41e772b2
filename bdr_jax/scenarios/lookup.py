"""All that can stand where a tier is asked for: a tier, a config, a file or a public scenario.

`options` are those of `make`. The readers of files are imported only for a file, since they need
pydantic.
"""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from bdr_jax.core import sources
from bdr_jax.core.config import TIERS, Config
from bdr_jax.core.env import Env, has_own_rules, make
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError
from bdr_jax.limits import advice
from bdr_jax.scenarios.files.public import GROUPS, public_paths
from bdr_jax.scenarios.splits import check_split

if TYPE_CHECKING:
    from bdr_jax.scenarios.files.models import ConfigFile
    from bdr_jax.scenarios.files.reading import Listing

Source = str | Path | Config

_MODES = {
    "observation": "observation_mode",
    "reward": "reward_mode",
    "discount": "discount",
    "max_steps": "max_steps",
}


class _File(NamedTuple):
    path: str
    content: ConfigFile | dict[str, Listing]


def environments(tier: Source, **options: Any) -> dict[str, Env]:
    """The environments that `tier` stands for, by name.

    A tier, a `Config` (named `custom`) or a config file (named by its stem) gives one `Env`. A
    scenario file gives a `ScenarioEnv` for each id; `FILE#ID` or a public id gives just that one.
    The name of a group gives its public scenarios.
    """
    if isinstance(tier, str) and tier.lower() in GROUPS:
        return {name: single_environment(name, **options) for name in GROUPS[tier.lower()]}
    return _built(_resolved(tier), options)


def single_environment(tier: Source, **options: Any) -> Env:
    """Refuses a file of several scenarios."""
    source = _resolved(tier)
    if isinstance(source, _File) and isinstance(source.content, dict) and len(source.content) > 1:
        raise InputError(
            f"tier: {source.path} holds {len(source.content)} scenarios; pick one, as in "
            f"{source.path}#{next(iter(source.content))}, or use bdr_jax.load_scenarios"
        )
    (env,) = _built(source, options).values()
    return env


def batch_environments(tier: Source | Env, **options: Any) -> list[Env]:
    """Those that one batch draws from: an environment, or each entry of a scenario file."""
    if not isinstance(tier, Env):
        return list(environments(tier, **options).values())
    if has_own_rules(tier):
        raise InputError(
            f"tier: {type(tier).__name__} overrides reset or step, which a batch would not call; "
            "only generate may be overridden"
        )
    for name in options.keys() - _MODES.keys():
        raise InputError(f"{name}: the environment is already made; give this to its make")
    modes = {_MODES[name]: value for name, value in options.items()}
    return [dataclasses.replace(tier, **modes) if modes else tier]


def batch_source(tier: Source | Env | Pool, **options: Any) -> tuple[Env, sources.Source]:
    """The environment of a batch, and what it draws its scenarios from."""
    if isinstance(tier, Pool):
        return batch_environments(tier.env, **options)[0], sources.source_of(tier)
    envs = batch_environments(tier, **options)
    return envs[0], sources.source_of(envs)


def load_scenarios(path: str | Path, **options: Any) -> dict[str, ScenarioEnv]:
    """An environment for each scenario of a scenario file, by `scenario_id`."""
    from bdr_jax.scenarios.files import building, reading

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path: expected the path of a scenario file, got {path!r}")
    return building.scenario_envs(reading.read_scenarios(path), str(path), options)


def stored_systems(entries: Any) -> tuple[ScenarioEnv, ...]:
    """From a list of what `ScenarioEnv.entry` holds."""
    from bdr_jax.scenarios.files import building, reading

    return tuple(building.scenario_envs(reading.listings_of(entries), "", {}).values())


def public_environments(**options: Any) -> dict[str, ScenarioEnv]:
    return {name: load_scenarios(path, **options)[name] for name, path in public_paths().items()}


def split_environments(tier: Source | None, split: str, observation: str) -> list[Env]:
    """All that a scored split is played in."""
    check_split(split)
    if observation == "full":
        raise InputError("observation: full shows the hidden half, so it is never scored")
    if split != "public":
        return list(environments(tier or "hard", observation=observation).values())
    envs: list[Env] = list(public_environments(observation=observation).values())
    if tier is not None:
        size = Config.for_tier(str(tier)).num_components
        envs = [env for env in envs if env.config.num_components == size]
    if not envs:
        raise InputError(f"tier: no public scenario has the size of {tier}")
    return envs


def _resolved(tier: Source) -> tuple[str, Config] | _File:
    """A name wins over a file of that name, which `./name` still reaches."""
    if isinstance(tier, Config):
        return "custom", tier
    if isinstance(tier, str):
        name = tier.lower()
        if name in TIERS:
            return name, TIERS[name]
        if name in GROUPS:
            raise InputError(f"tier: {name} is a group; pick one of {', '.join(GROUPS[name])}")
        if name in public_paths():
            return _read(str(public_paths()[name]))
    if isinstance(tier, str | os.PathLike):
        text = os.fspath(tier)
        if _is_file(text):
            return _read(text)
        path, _, scenario_id = text.rpartition("#")
        if _is_file(path):
            return _read(path, scenario_id)
        tier = text
    raise InputError(
        f"tier: unknown tier {tier!r}, and no such file; choose from {', '.join(TIERS)}, "
        "the path of a config file or a scenario file (FILE or FILE#ID), "
        f"or a public scenario: {', '.join(public_paths())}"
    )


def _is_file(path: str) -> bool:
    return os.path.exists(path) and not os.path.isdir(path)  # A pipe will do.


def _read(path: str, scenario_id: str | None = None) -> _File:
    from bdr_jax.scenarios.files import reading

    if scenario_id is None:
        return _File(path, reading.read(path))
    listings = reading.read_scenarios(path)
    if scenario_id not in listings:
        hint = advice(scenario_id, listings)
        raise InputError(f"tier: {path} has no scenario {scenario_id!r}; {hint}")
    return _File(path, {scenario_id: listings[scenario_id]})


def _built(source: tuple[str, Config] | _File, options: dict[str, Any]) -> dict[str, Env]:
    if not isinstance(source, _File):
        return {source[0]: make(source[1], **options)}
    from bdr_jax.scenarios.files import building

    path, content = source
    if isinstance(content, dict):
        with jax.ensure_compile_time_eval():  # Reading a file draws, even under `jit`.
            return {**building.scenario_envs(content, path, options)}
    return {Path(path).stem: building.config_env(content, path, options)}
