"""The flat action space: its layout and its names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.tables import COMPONENT_VERBS, Verb


@dataclass(frozen=True)
class ActionSpace:
    """One block of actions per `Verb`, in order, with one action per argument."""

    num_components: int
    num_branches: int
    num_strategies: int

    @staticmethod
    def of(config: Config) -> "ActionSpace":
        return ActionSpace(config.num_components, len(config.branches), len(config.strategies))

    @cached_property
    def widths(self) -> tuple[int, ...]:
        wide = dict.fromkeys(COMPONENT_VERBS, self.num_components)
        wide |= {Verb.SELECT_BRANCH: self.num_branches, Verb.SELECT_STRATEGY: self.num_strategies}
        return tuple(wide.get(verb, 1) for verb in Verb)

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
    arguments: dict[Verb, list[str]] = {
        **{verb: [str(c) for c in range(config.num_components)] for verb in COMPONENT_VERBS},
        Verb.SELECT_BRANCH: [branch.name for branch in config.branches],
        Verb.SELECT_STRATEGY: [strategy.name for strategy in config.strategies],
    }
    names: list[str] = []
    for verb in Verb:
        if verb in arguments:
            names += [f"{verb.label}({argument})" for argument in arguments[verb]]
        else:
            names.append(verb.label)
    return tuple(names)
