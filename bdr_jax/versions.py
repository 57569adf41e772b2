"""The version of everything that users store, and the one check that each stored version passes.

Every version from 1 up to the current one opens. A later version of the rules or the generator
only adds what a config or a system must ask for, so it plays an earlier file's episodes unchanged.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bdr_jax.errors import InputError

__version__ = "0.2.0"

Data = TypeVar("Data")


@dataclass(frozen=True)
class Versioned:
    name: str
    current: int

    def check(self, place: str, found: Any) -> int:
        """`place` names the file and the field that holds the version."""
        if type(found) not in (int, float) or found % 1 or found < 1:  # Some tools write 1 as 1.0.
            raise InputError(
                f"{place}: expected a version from 1 to {self.current}, got {found!r:.80}"
            )
        if found > self.current:
            raise InputError(
                f"{place}: this is version {found} of {self.name}, and this release reads up to "
                f"{self.current}; upgrade bdr-jax"
            )
        return int(found)

    def migrated(
        self, place: str, found: Any, data: Data, steps: Sequence[Callable[[Data], Data]]
    ) -> Data:
        """`data` in the current version. The first step turns version 1 into 2, and so on."""
        assert len(steps) == self.current - 1, f"{self.name} needs a step for each new version"
        for step in steps[self.check(place, found) - 1 :]:
            data = step(data)
        return data


RULES = Versioned("the rules", 2)
GENERATOR = Versioned("the generator", 2)
TEXT = Versioned("the text", 2)

SCENARIO_FILE = Versioned("the scenario and config file format", 1)
TRAJECTORIES = Versioned("the trajectory format", 1)
DATASET = Versioned("the data set format", 1)
RESULTS = Versioned("the results format", 1)
JOURNAL = Versioned("the journal format", 2)
SWEEP_JOURNAL = Versioned("the format of a sweep's journal", 1)
RUN = Versioned("the run format", 2)
CHECKPOINT = Versioned("the checkpoint format", 2)
METRICS = Versioned("the metrics format", 1)
POLICY = Versioned("the policy format", 1)
ACCELERATOR_REPORT = Versioned("the accelerator report", 1)
AGENT_PROTOCOL = Versioned("the agent protocol", 1)

RULES_VERSION = RULES.current

_MECHANISM_FIELDS = (
    *("order", "order_depth", "surge_penalty"),
    *("traits", "trait_chance", "second_trait_chance", "trait_risk"),
    *("stopgaps", "neglect", "fuse", "seed_penalty"),
)


def stored_config(config: Any) -> dict[str, Any]:
    """A `Config` as a file holds it.

    One that leaves the mechanisms alone has none of their fields, so release 0.1 can read it too.
    """
    fields = json.loads(json.dumps(config.to_dict()))  # Lists for tuples.
    if any(getattr(config, name) != getattr(type(config), name) for name in _MECHANISM_FIELDS):
        return fields
    return {name: value for name, value in fields.items() if name not in _MECHANISM_FIELDS}
