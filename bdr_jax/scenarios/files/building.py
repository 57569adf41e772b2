"""From files to environments. `modes` are those of `make`, and `knobs` change the config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, make
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import advice
from bdr_jax.scenarios.files.configs import changed_config, fitted_config
from bdr_jax.scenarios.files.reading import Listing, check_number, read, read_scenarios
from bdr_jax.scenarios.files.solvability import check_solvable
from bdr_jax.scenarios.files.templates import generated_template, system_template
from bdr_jax.scenarios.files.traits import check_switched_on

MAX_LOADED = 1000  # Each takes about 20 ms, and a file has room for 200,000.

Options = Mapping[str, Any]


def file_envs(
    path: str, scenario_id: str | None, single: bool, modes: Options, knobs: Options
) -> Mapping[str, Env]:
    """With `single`, it refuses a file of several scenarios unless the id picks one."""
    content = read(path, MAX_LOADED) if scenario_id is None else read_scenarios(path)
    if not isinstance(content, dict):
        with within(f"{path}: "):
            config = changed_config(content, knobs)
        return {Path(path).stem: make(config, **modes)}
    if scenario_id is not None:
        if scenario_id not in content:
            hint = advice(scenario_id, content)
            raise InputError(f"tier: {path} has no scenario {scenario_id!r}; {hint}")
        content = {scenario_id: content[scenario_id]}
    if single and len(content) > 1:
        raise InputError(
            f"tier: {path} holds {len(content)} scenarios; pick one, as in "
            f"{path}#{next(iter(content))}, or use bdr_jax.load_scenarios"
        )
    with jax.ensure_compile_time_eval():  # Reading a file draws, even under `jit`.
        return scenario_envs(content, path, modes, knobs)


def scenario_envs(
    listings: Mapping[str, Listing], origin: str, modes: Options, knobs: Options
) -> dict[str, ScenarioEnv]:
    check_number(len(listings), MAX_LOADED, origin)
    return {name: _scenario_env(listing, modes, knobs) for name, listing in listings.items()}


def _scenario_env(listing: Listing, modes: Options, knobs: Options) -> ScenarioEnv:
    place, entry, system = listing
    with within(place):
        if system is None:
            config = changed_config(entry, knobs)
            template = generated_template(entry, config)
            names = generated_names(config)
        else:
            config, allowance = fitted_config(entry, system, knobs)
            template = system_template(entry, system, config, allowance)
            check_solvable(config, system, template)
            names = system.names
        check_switched_on(entry, config, knobs)
    return ScenarioEnv(
        **vars(make(config, **modes)),
        scenario_id=entry.scenario_id,
        title=entry.title or "",
        description=entry.description or "",
        component_names=names,
        seed=entry.seed,
        chance=None if entry.chance is None else tuple(entry.chance),
        template=template,
        entry=entry.model_dump(mode="json", by_alias=True, exclude_unset=True),
    )


def generated_names(config: Config) -> tuple[str, ...]:
    """Padded, so that the order of the names is the order of the numbers."""
    digits = max(len(str(config.num_components - 1)), 2)
    return tuple(f"component_{index:0{digits}}" for index in range(config.num_components))
