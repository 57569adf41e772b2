"""The baseline's advice. It is one text for all scenarios, so it can hold no answer."""

PLAYBOOK = """\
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
6. A mask looks like a cure. Use query_validation, and wait until the change's longest delay has \
passed.
7. After a relapse, try another kind or a service further upstream. After a new fault, diagnose \
again, downstream of the last cure.
8. Call final_verify once nothing more can land and the board is quiet, and before the deadline."""
