"""Why the mask ruled an action out, in words. The game has already decided that it did."""

from bdr_jax.core.tables import NONE, Verb
from bdr_jax.reference.world import members
from bdr_jax.text.briefing import Seen, evidence_needed
from bdr_jax.text.names import Names

_TOO_DEAR = "the budget left does not cover it"


def refusal(before: Seen, names: Names, action: int) -> str:
    verb, argument = names.space.meanings[action]
    failures = before["failures"]
    if verb == Verb.QUERY_VALIDATION and not before["changes"]["count"]:
        return "no change has been made"
    if verb.is_query:
        return _TOO_DEAR
    if verb == Verb.RECOVER:
        return "no failure is active"
    if any(failures["active"]):
        return "a failure is active; recover first"
    if failures["replan_owed"]:
        return "a replan is owed; replan first"
    return _planning(before, names, verb, argument)


def _planning(before: Seen, names: Names, verb: Verb, argument: int) -> str:
    plan, terms, changes = before["plan"], before["terms"], before["changes"]
    if plan["suspect"] == NONE:
        return "there is no suspect; form_hypothesis first"
    on_suspect = f"on {names.component(plan['suspect'])} first"
    if verb == Verb.SELECT_BRANCH:
        return f"it needs {evidence_needed(terms['branch_requires'][argument])} {on_suspect}"
    if plan["branch"] == NONE:
        return "no branch is selected"
    if verb == Verb.SELECT_STRATEGY:
        if argument not in members(terms["branch_strategies"][plan["branch"]]):
            return f"{names.branches[plan['branch']]} does not allow it"
        return f"it needs {evidence_needed(terms['strategy_requires'][argument])} {on_suspect}"
    if plan["strategy"] == NONE:
        return "no strategy is selected"
    return "no change is left" if changes["count"] == len(changes["tick"]) else _TOO_DEAR
