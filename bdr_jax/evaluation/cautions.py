"""Says when a score tells of a broken agent or a broken setting, and not of skill."""

from collections.abc import Iterator
from typing import Any

from bdr_jax.evaluation.outcomes import FailureMode

MANY_INVALID = 0.25

_OF_A_MODEL = {
    "endpoint_errors": "attempts were cut off by the endpoint. They count as not won, and under no "
    "cause of loss; with a journal, --resume plays them on",
    "cut_replies": "replies reached the token limit, and each lost its tick; raise --max-tokens, "
    "or the endpoint's context",
    "filtered_replies": "replies were stopped by the endpoint's content filter, and each lost its "
    "tick",
    "stalled_prompts": "prompts counted hardly more tokens than an earlier, shorter one, so the "
    "endpoint seems to drop turns; raise its context, or set --history",
}


def cautions(entry: dict[str, Any]) -> Iterator[str]:
    """`entry` is one of a sweep's results."""
    who = entry["agent"] if entry["value"] is None else f"{entry['agent']} at {entry['value']:g}"
    for field, meaning in _OF_A_MODEL.items():
        if entry.get(field):
            yield f"{who}: {entry[field]:,} of its {meaning}."
    if first := entry.get("first_fault"):
        modes = entry["failure_modes"]
        lost = ", ".join(f"{modes[m]:,} as {m}" for m in FailureMode.forfeits() if m in modes)
        yield f"{who}: it forfeited episodes ({lost}). The first time, {first}."
    invalid = entry["invalid_action_rate"] or 0
    if invalid >= MANY_INVALID and entry["agent"] != "blind":  # It never sees the mask.
        cause = "unclear or not allowed" if "attempts" in entry else "masked or out of range"
        yield f"{who}: {invalid:.1%} of its actions were {cause}, and each lost its tick."


def unsealed_on_hidden(name: str) -> str:
    return (
        f"{name}: it was not sealed, so nothing in this sweep kept it from the secret or the "
        "hidden state. Pass --sealed for a score that others can trust."
    )
