"""From the content of a file to environments. `options` are those of `make`."""

from collections.abc import Mapping
from typing import Any

from bdr_jax.core.config import LIMITS, Config
from bdr_jax.core.env import Env, make
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError
from bdr_jax.limits import check_names
from bdr_jax.scenarios.files.configs import changed_config, fitted_config
from bdr_jax.scenarios.files.models import ConfigFile
from bdr_jax.scenarios.files.places import within
from bdr_jax.scenarios.files.reading import Listing
from bdr_jax.scenarios.files.solvability import check_solvable
from bdr_jax.scenarios.files.templates import generated_template, system_template

MAX_LOADED = 1000  # Each takes about 20 ms, and a file has room for 200,000.
_MODES = ("observation", "reward", "discount", "max_steps")


def config_env(document: ConfigFile, origin: str, options: Mapping[str, Any]) -> Env:
    modes, knobs = _split(options)
    with within(f"{origin}: "):
        config = changed_config(document, knobs)
    return make(config, **modes)


def scenario_envs(
    listings: Mapping[str, Listing], origin: str, options: Mapping[str, Any]
) -> dict[str, ScenarioEnv]:
    if len(listings) > MAX_LOADED:
        raise InputError(
            f"{origin}: scenarios: at most {MAX_LOADED} can be loaded at once, got "
            f"{len(listings)}; split the file, or pick one with {origin}#ID"
        )
    return {name: scenario_env(listing, options) for name, listing in listings.items()}


def scenario_env(listing: Listing, options: Mapping[str, Any]) -> ScenarioEnv:
    place, entry, system = listing
    modes, knobs = _split(options)
    with within(place):
        if system is None:
            config = changed_config(entry, knobs)
            template = generated_template(entry, config)
            names = generated_names(config)
        else:
            config, allowance = fitted_config(entry, system, knobs)
            template = system_template(entry, system, config, allowance)
            check_solvable(config, system, template.given)
            names = system.names
    plain = make(config, **modes)
    return ScenarioEnv(
        config=config,
        observation_mode=plain.observation_mode,
        reward_mode=plain.reward_mode,
        discount=plain.discount,
        max_steps=plain.max_steps,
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
    return tuple(f"component_{index:02}" for index in range(config.num_components))


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The modes of the environment, and the changes to its config."""
    knobs = {name: value for name, value in options.items() if name not in _MODES}
    check_names(knobs, LIMITS)
    return {name: options[name] for name in _MODES if name in options}, knobs
