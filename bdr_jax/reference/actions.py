"""The flat action space as a list of verbs with their arguments."""

from collections.abc import Sequence
from functools import cache

from bdr_jax.core.tables import DEFAULT_SENSORS, NONE, ActiveSensors, Verb


class ActionSpace:
    """`meanings[action]` is a verb and its argument, which is -1 for a verb that takes none."""

    def __init__(
        self,
        components: int,
        branches: int,
        strategies: int,
        sensors: ActiveSensors = DEFAULT_SENSORS,
    ) -> None:
        self.blocks: dict[Verb, Sequence[int]] = {
            verb: range(components) if verb.takes_component else [NONE] for verb in sensors.verbs
        }
        self.blocks[Verb.SELECT_BRANCH] = range(branches)
        self.blocks[Verb.SELECT_STRATEGY] = range(strategies)
        self.meanings = [(verb, each) for verb, block in self.blocks.items() for each in block]
        self._numbers = {meaning: action for action, meaning in enumerate(self.meanings)}

    def __len__(self) -> int:
        return len(self.meanings)

    def number(self, verb: Verb, argument: int = NONE) -> int:
        return self._numbers[verb, argument]

    def asking(self, sensor: int, component: int) -> int:
        """The query of a sensor, which has the number of its verb and of its row in the ledger."""
        verb = Verb(sensor)
        return self.number(verb, component if verb.takes_component else NONE)


action_space = cache(ActionSpace)  # One for all games of a size, since a sweep plays thousands.
