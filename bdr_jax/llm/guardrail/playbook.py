"""The baseline's advice. It depends only on which mechanisms are on, so it can hold no answer."""

from bdr_jax.core.tables import Mechanisms

_PLAYBOOK = """\
Playbook:
1. If a failure is active, recover at once, and then replan.
2. Read the alarm board. The site is usually the service whose dependants, direct or not, best \
cover the alarms. If no service explains them, look for an undocumented dependency.
3. Check your best candidate, and what it depends on, with more than one sensor. Do not repeat a \
question until something has happened.
4. At the site, read the history and the probe's symptom to learn the kind, and inspect its \
dependencies so that the change cannot spill unseen.
5. Form the hypothesis, select a branch that cures the likely kind, select the cheapest strategy \
that keeps the risk within the tolerance, and execute. If the kind is in doubt, a branch that \
cures two kinds can be cheaper than a relapse.
6. A mask looks like a cure. Use query_validation, and {bide} until the change's longest delay has \
passed.
7. After a relapse{of_a_fix}, try another kind or a service further upstream. After a new fault, \
diagnose again{where}.
8. Call final_verify once nothing more can land and the board is quiet, and before the deadline."""

_FURTHER = {
    "order": "Cure from upstream down. Before a cure, probe the services downstream that may hide "
    "a buried fault, if that costs less than a surge. After it, read the board again.",
    "traits": "Keep track of each class. A relapse after a well-founded fix suggests that one of "
    "its two clues to the kind is inverted, and a spill within the tolerance suggests a risky "
    "strategy. Either holds for every service of that class.",
    "stopgaps": "A stopgap needs no knowledge of the kind, but uses up a change and ends in a "
    "relapse, and you cannot win until its fault has returned and been cured. Use one only if "
    "what you can see or do meanwhile is worth that.",
    "neglect": "Do not leave a fault live for longer than you must. A seed lies downstream of the "
    "fault that was neglected, which was still live when the seed landed.",
}


def playbook(on: Mechanisms) -> str:
    general = _PLAYBOOK.format(
        bide="work on any other fault" if on.neglect else "wait",
        of_a_fix=" that is not a stopgap running out" * on.stopgaps,
        where="" if on.order or on.neglect else ", downstream of the last cure",
    )
    further = (f"{number}. {_FURTHER[name]}" for number, name in enumerate(on.names, 9))
    return "\n".join([general, *further])
