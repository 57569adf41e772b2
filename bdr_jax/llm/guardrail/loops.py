"""Steps in when a model loops. It sees what the model sees, and nothing else."""

from collections import deque

from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, Verb
from bdr_jax.llm.guardrail.casebook import Casebook, Seen
from bdr_jax.llm.guardrail.runbook import Step, next_step

REPEATS, WINDOW = 3, 8  # A loop is the same proposal so many times in so many turns.

Proposal = tuple[Verb, int] | None  # None for an unclear reply.


class Guardrail:
    def __init__(self, max_interventions: int, sensors: ActiveSensors = DEFAULT_SENSORS) -> None:
        self.casebook = Casebook(sensors)
        self.interventions = 0
        self._most = max_interventions
        self._recent: deque[Proposal] = deque(maxlen=WINDOW)

    def review(self, seen: Seen, proposal: Proposal, allowed: bool) -> Step | None:
        """Call it on every turn. It gives the step to take in place of the proposal, if any."""
        self.casebook.watch(seen)
        self._recent.append(proposal)
        if self._recent.count(proposal) < REPEATS or self.interventions >= self._most:
            return None
        if proposal is not None and allowed and self._helps(seen, *proposal):
            return None
        step = next_step(seen, self.casebook)
        if step is None or (step.verb, step.argument) == proposal:
            return None
        self.interventions += 1
        return step

    def _helps(self, seen: Seen, verb: Verb, argument: int) -> bool:
        """Repeating a question is no loop if there is a new answer to be had."""
        if seen["failures"]["replan_owed"] or not verb.is_query:
            return False
        if verb == Verb.QUERY_VALIDATION:
            return not seen["ledger"]["validation_fresh"]
        return not seen["ledger"]["fresh"][verb, max(argument, 0)]
