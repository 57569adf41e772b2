"""The format of scenario files and config files, version 1."""

import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from bdr_jax import schemas
from bdr_jax.core.config import LIMITS, TIERS
from bdr_jax.core.tables import LIARS, MAX_COMPONENTS, ComponentClass, Family, Kind, Topology
from bdr_jax.printing import JOINERS, is_printable

MAX_FAULTS = LIMITS["max_faults"].most
MAX_HINT = LIMITS["tolerance_hint"].ends.most
MAX_NAME = 253  # As long as a host name can be.
_MAX_TOLERANCE = MAX_HINT + LIMITS["tolerance_noise"].most
_MAX_CHAINS = LIMITS["concurrent_faults"].most
_CONFIG_DEPTH = 5


def _whole(value: Any) -> Any:
    """JSON has one type of number, and some tools write 5 as 5.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _folded_config(value: Any, depth: int = 0) -> Any:
    """Every key and every string of a config is a lower-case name."""
    if depth > _CONFIG_DEPTH:
        raise ValueError("this is nested more deeply than any field of a config")
    if isinstance(value, list):
        return [_folded_config(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return _whole(_folded(value))
    folded = {}
    for key, item in value.items():
        if _folded(key) in folded:
            raise ValueError(f"the key {_folded(key)!r} appears twice, in different letter cases")
        folded[_folded(key)] = _folded_config(item, depth + 1)
    return folded


def _clean_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not name.strip(JOINERS + " ") or not is_printable(name):
        raise ValueError(f"expected a name of printable characters, got {name!r}")
    return name


def _clean_id(name: str) -> str:
    if "#" in name:
        raise ValueError("an id cannot hold '#', which picks a scenario in FILE#ID")
    return _clean_name(name)


def _one_of(names: tuple[str, ...]) -> BeforeValidator:
    def check(value: Any) -> str:
        if _folded(value) not in names:
            raise ValueError(f"unknown name {value!r:.80}; choose from {', '.join(names)}")
        return _folded(value)

    return BeforeValidator(check, json_schema_input_type=Literal[names])


def _by_class(value: Any) -> Any:
    folded = _folded_config(value)
    for name in folded if isinstance(folded, dict) else ():
        if name not in ComponentClass.labels():
            classes = ", ".join(ComponentClass.labels())
            raise ValueError(f"unknown class {name!r:.80}; choose from {classes}")
    return folded


_WHOLE = BeforeValidator(_whole)
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME), AfterValidator(_clean_name)]
Names = Annotated[list[Name], Field(max_length=MAX_COMPONENTS)]
Word = Annotated[int, Field(ge=0, lt=2**32), _WHOLE]
Version = Annotated[int, _WHOLE]
Tier = Annotated[str, _one_of(tuple(TIERS))]
Class = Annotated[str, _one_of(ComponentClass.labels())]
Liar = Annotated[str, _one_of(tuple(row.label for row in LIARS))]
Changes = Annotated[
    dict[str, Any],
    BeforeValidator(_folded_config),
    Field(default_factory=dict, description="Changes to the tier, as `Config.replace` takes them."),
]


class Model(schemas.Model):
    model_config = ConfigDict(use_attribute_docstrings=True)  # For the JSON Schema.


class Component(Model):
    name: Name
    depends_on: Names = Field(default_factory=list)
    """Documented dependencies, which the agent sees."""
    undocumented_depends_on: Names | None = None
    """Dependencies that the agent has to discover."""
    tolerance: Annotated[int, Field(ge=0, le=_MAX_TOLERANCE), _WHOLE] | None = None
    """The highest risk that a change here can take without a spill. Hidden."""
    tolerance_hint: Annotated[int, Field(ge=0, le=MAX_HINT), _WHOLE] | None = None
    """What the agent is told of the tolerance."""
    component_class: Class | None = Field(None, alias="class")
    """With traits: the class whose traits it has. The agent sees it."""


class Traits(Model):
    """What all the components of one class share. Hidden."""

    lies: list[Liar] = Field(default_factory=list, max_length=len(LIARS))
    """The sensors whose answers about them are inverted."""
    risky: list[Name] = Field(default_factory=list, max_length=LIMITS["strategies"].count.most)
    """The strategies that have the config's `trait_risk` more risk on them."""


class Fault(Model):
    site: Name
    kind: Annotated[str, _one_of(Kind.labels())]


class Chain(Fault):
    """A fault that is live at the start."""

    follow_ups: list[Fault] = Field(default_factory=list, max_length=MAX_FAULTS - 1)
    """Dormant faults, each woken by the cure of the one before it."""

    @property
    def faults(self) -> list[Fault]:
        return [self, *self.follow_ups]


class Entry(Model):
    """One scenario. Whatever it leaves out is drawn."""

    scenario_id: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_clean_id)]
    title: Annotated[str, Field(max_length=200)] | None = None
    description: Annotated[str, Field(max_length=10_000)] | None = None
    """An agent may be shown this and the title, so they should not give the fault away."""
    tier: Tier = "hard"
    config: Changes
    seed: Word = 0
    """Fixes all that is drawn."""
    scenario_family: Annotated[str, _one_of(Family.labels())] | None = None
    symptom_profile: Annotated[Name, BeforeValidator(_folded)] | None = None
    """The name of one of the config's symptom profiles."""
    topology: Annotated[str, _one_of(Topology.labels())] | None = None
    """The shape of the graph to draw; beside `components`, only a label."""
    vague_kind: bool | None = None
    """Whether the sensors have the config's `vague_` rates, as in the configuration family."""
    components: list[Component] | None = Field(
        None, min_length=LIMITS["num_components"].least, max_length=MAX_COMPONENTS
    )
    """In any order."""
    faults: list[Chain] | None = Field(None, min_length=1, max_length=_MAX_CHAINS)
    traits: Annotated[dict[Class, Traits], BeforeValidator(_by_class)] | None = None
    """With traits: those of each class. A class that is left out draws them for each repeat."""
    chance: Annotated[list[Word], Field(min_length=2, max_length=2)] | None = None
    """The sensor noise and the delays of the exact scenario. Repeats draw their own."""


class Header(Model):
    schema_path: str | None = Field(None, alias="$schema")
    """For editors."""
    version: Annotated[Literal[1], _WHOLE]
    rules_version: Version | None = None
    """If given, a release with older rules refuses the file."""
    generator_version: Version | None = None
    """If given, a release with an older generator refuses the file."""


class ScenarioFile(Header):
    """Scenarios for Branching Decision & Recovery."""

    scenarios: list[Entry] = Field(min_length=1, fail_fast=True)


class ConfigFile(Header):
    """A distribution of generated scenarios."""

    tier: Tier = "hard"
    config: Changes


def schema() -> dict[str, Any]:
    """The JSON Schema of a scenario file, with fixed names in lower case."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **ScenarioFile.model_json_schema()}
