"""The flat action space as a list of verbs with their arguments."""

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
        self.meanings: list[tuple[Verb, int]] = []
        for verb in Verb:
            if verb in COMPONENT_VERBS:
                self.meanings += [(verb, c) for c in range(num_components)]
            elif verb == Verb.SELECT_BRANCH:
                self.meanings += [(verb, b) for b in range(num_branches)]
            elif verb == Verb.SELECT_STRATEGY:
                self.meanings += [(verb, s) for s in range(num_strategies)]
            else:
                self.meanings.append((verb, NONE))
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
