"""All that can stand where a tier is asked for: a tier, a config, a file or a public scenario.

`options` are those of `make`. The readers of files are imported only for a file, since they need
pydantic.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any

from bdr_jax.core import sources
from bdr_jax.core.config import LIMITS, TIERS, Config
from bdr_jax.core.env import Env, has_own_rules, make
from bdr_jax.core.sources import fleet
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError
from bdr_jax.limits import check_names
from bdr_jax.scenarios.files import GROUPS, public_paths
from bdr_jax.scenarios.splits import check_split

TierLike = str | Path | Config

_MODES = {
    "observation": "observation_mode",
    "reward": "reward_mode",
    "discount": "discount",
    "max_steps": "max_steps",
}


def environments(tier: TierLike, **options: Any) -> dict[str, Env]:
    """The environments that `tier` stands for, by name.

    A tier, a `Config` (named `custom`) or a config file (named by its stem) gives one `Env`. A
    scenario file or a folder of them gives a `ScenarioEnv` for each id; `FILE#ID` or a public id
    gives just that one. The name of a group gives its public scenarios.
    """
    if isinstance(tier, str) and tier.lower() in GROUPS:
        return {name: single_environment(name, **options) for name in GROUPS[tier.lower()]}
    return _built(tier, options, single=False)


def single_environment(tier: TierLike, **options: Any) -> Env:
    """Refuses a file of several scenarios."""
    (env,) = _built(tier, options, single=True).values()
    return env


def batch_environments(tier: TierLike | Env, **options: Any) -> list[Env]:
    """Those that one batch draws from: an environment, or each entry of a file, padded alike."""
    if not isinstance(tier, Env):
        envs: list[Any] = list(environments(tier, **options).values())
        return envs if len(envs) == 1 else list(fleet.alike(envs))
    if has_own_rules(tier):
        raise InputError(
            f"tier: {type(tier).__name__} overrides reset or step, which a batch would not call; "
            "only generate may be overridden"
        )
    for name in options.keys() - _MODES.keys():
        raise InputError(f"{name}: the environment is already made; give this to its make")
    modes = {_MODES[name]: value for name, value in options.items()}
    return [dataclasses.replace(tier, **modes) if modes else tier]


def batch_source(tier: TierLike | Env | Pool, **options: Any) -> tuple[list[Env], sources.Source]:
    """The environments of a batch, of which the first stands for it, and its scenarios' source."""
    envs = batch_environments(tier.env if isinstance(tier, Pool) else tier, **options)
    return envs, sources.source_of(tier if isinstance(tier, Pool) else envs)


def load_scenarios(path: str | Path, **options: Any) -> dict[str, ScenarioEnv]:
    """An environment for each scenario of a scenario file, by `scenario_id`."""
    from bdr_jax.scenarios.files import building, reading

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path: expected the path of a scenario file, got {path!r}")
    listings = reading.read_scenarios(path, building.MAX_LOADED)
    return building.scenario_envs(listings, str(path), *_split(options))


def stored_systems(entries: Any) -> tuple[ScenarioEnv, ...]:
    """From a list of what `ScenarioEnv.entry` holds."""
    from bdr_jax.scenarios.files import building, reading

    return tuple(building.scenario_envs(reading.listings_of(entries), "", {}, {}).values())


def public_environments(**options: Any) -> dict[str, ScenarioEnv]:
    return {name: load_scenarios(path, **options)[name] for name, path in public_paths().items()}


def split_environments(tier: TierLike | None, split: str, observation: str) -> list[Env]:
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


def file_behind(tier: TierLike | None) -> str | None:
    """The path of the file that `tier` is read from, if there is one."""
    if tier is None or isinstance(tier, Config):
        return None
    return None if isinstance(tier, str) and tier.lower() in TIERS | GROUPS else _file_of(tier)[0]


def _built(tier: TierLike, options: dict[str, Any], single: bool) -> dict[str, Env]:
    """A name wins over a file of that name, which `./name` still reaches."""
    if isinstance(tier, Config):
        return {"custom": make(tier, **options)}
    if isinstance(tier, str) and tier.lower() in TIERS:
        return {tier.lower(): make(tier, **options)}
    path, scenario_id = _file_of(tier)
    from bdr_jax.scenarios.files.building import file_envs

    return dict(file_envs(path, scenario_id, single, *_split(options)))


def _file_of(tier: str | Path) -> tuple[str, str | None]:
    """Its path, and the id after a `#`."""
    if isinstance(tier, str):
        name = tier.lower()
        if name in GROUPS:
            raise InputError(f"tier: {name} is a group; pick one of {', '.join(GROUPS[name])}")
        if name in public_paths():
            return str(public_paths()[name]), None
    if isinstance(tier, str | os.PathLike):
        tier = os.fspath(tier)
        if os.path.exists(tier):
            return tier, None
        path, _, scenario_id = tier.rpartition("#")
        if os.path.exists(path):
            return path, scenario_id
    raise InputError(
        f"tier: unknown tier {tier!r}, and no such file; choose from {', '.join(TIERS)}, "
        "the path of a config file, a scenario file (FILE or FILE#ID) or a folder of those, "
        f"or a public scenario: {', '.join(public_paths())}"
    )


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The modes of the environment, and the changes to its config."""
    knobs = {name: value for name, value in options.items() if name not in _MODES}
    check_names(knobs, LIMITS)
    return {name: options[name] for name in _MODES if name in options}, knobs
