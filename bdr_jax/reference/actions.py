"""The flat action space as a list of verbs with their arguments."""

from collections.abc import Sequence
from functools import cache

from bdr_jax.core.tables import COMPONENT_VERBS, NONE, Reading, Verb

QUERIES = frozenset(verb for verb in Verb if verb <= Verb.QUERY_VALIDATION)

# The query that fills each row of the ledger.
ASKED_BY: dict[int, Verb] = {
    Reading.ALARM: Verb.INSPECT_SYSTEM,
    Reading.METRICS: Verb.INSPECT_METRICS,
    Reading.COMPONENT: Verb.INSPECT_COMPONENT,
    Reading.HISTORY: Verb.INSPECT_HISTORY,
    Reading.PROBE: Verb.PROBE_STATE,
    Reading.DEPENDENCY: Verb.INSPECT_DEPENDENCY,
    Reading.PROBE_KIND: Verb.PROBE_STATE,
}


class ActionSpace:
    """`meanings[action]` is a verb and its argument, which is -1 for a verb that takes none."""

    def __init__(self, num_components: int, num_branches: int, num_strategies: int) -> None:
        self.blocks: dict[Verb, Sequence[int]] = {verb: [NONE] for verb in Verb}
        for verb in COMPONENT_VERBS:
            self.blocks[verb] = range(num_components)
        self.blocks[Verb.SELECT_BRANCH] = range(num_branches)
        self.blocks[Verb.SELECT_STRATEGY] = range(num_strategies)
        self.meanings = [(verb, argument) for verb in Verb for argument in self.blocks[verb]]
        self._numbers = {meaning: action for action, meaning in enumerate(self.meanings)}

    def __len__(self) -> int:
        return len(self.meanings)

    def number(self, verb: Verb, argument: int = NONE) -> int:
        return self._numbers[verb, argument]

    def asking(self, reading: int, component: int) -> int:
        """The action that asks for one cell of the ledger."""
        verb = ASKED_BY[reading]
        return self.number(verb, component if verb in COMPONENT_VERBS else NONE)


@cache
def action_space(num_components: int, num_branches: int, num_strategies: int) -> ActionSpace:
    """One space for all games of a size, since a sweep plays many thousands."""
    return ActionSpace(num_components, num_branches, num_strategies)
