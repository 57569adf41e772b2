"""The flat action space: its layout and its names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.tables import ActiveSensors, Verb


@dataclass(frozen=True)
class ActionSpace:
    """One block of actions per `Verb`, in order, with one action per argument."""

    num_components: int
    num_branches: int
    num_strategies: int
    sensors: ActiveSensors

    @staticmethod
    def of(config: Config) -> "ActionSpace":
        sizes = config.num_components, len(config.branches), len(config.strategies)
        return ActionSpace(*sizes, config.sensors.in_use)

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """By `Verb`; 0 for a sensor that is left out."""
        wide = {verb: self.num_components for verb in Verb if verb.takes_component}
        wide |= {Verb.SELECT_BRANCH: self.num_branches, Verb.SELECT_STRATEGY: self.num_strategies}
        return tuple(wide.get(verb, 1) * (verb in self.sensors.verbs) for verb in Verb)

    @cached_property
    def verbs(self) -> np.ndarray:
        """int32[A]."""
        return np.repeat(np.arange(len(Verb), dtype=np.int32), self.widths)

    @cached_property
    def arguments(self) -> np.ndarray:
        """int32[A]; 0 for a verb that takes none."""
        return np.concatenate([np.arange(width, dtype=np.int32) for width in self.widths])

    @property
    def size(self) -> int:
        return sum(self.widths)

    def start(self, verb: Verb) -> int:
        """The first action of a verb; its argument adds to this."""
        return sum(self.widths[:verb])


def action_names(config: Config) -> tuple[str, ...]:
    components = list(map(str, range(config.num_components)))
    arguments = {verb: components for verb in Verb if verb.takes_component}
    arguments[Verb.SELECT_BRANCH] = [branch.name for branch in config.branches]
    arguments[Verb.SELECT_STRATEGY] = [strategy.name for strategy in config.strategies]
    space = ActionSpace.of(config)
    return tuple(
        f"{verb.label}({arguments[verb][argument]})" if verb in arguments else verb.label
        for verb, argument in zip(map(Verb, space.verbs), space.arguments, strict=True)
    )
