"""Reads an endpoint's answer: a completion, or why there is none."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from bdr_jax.text.replies import UNFINISHED

LONGEST_WAIT = 600.0  # Seconds. An endpoint that asks for more has hit an hourly or daily limit.
_PASSING = {"timeout", "connection", "malformed", "provider", "http_408", "http_409", "http_429"}
# OpenAI's words for why a reply ended, by those of other endpoints.
_FINISH_REASONS = {
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
    **dict.fromkeys(("safety", "sensitive", "refusal", "recitation", "spii"), "content_filter"),
    **dict.fromkeys(("content_filtered", "prohibited_content", "blocklist"), "content_filter"),
    "guardrail_intervened": "content_filter",
    **dict.fromkeys(("end_turn", "eos", "eos_token", "stop_sequence", "complete"), "stop"),
    **dict.fromkeys(("abort", "insufficient_system_resource"), "error"),
}

Message = dict[str, Any]
Hide = Callable[[str], str]  # Takes the key out of a text.


class Completion(NamedTuple):
    message: Message  # As the endpoint gave it.
    text: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int


class EndpointError(Exception):
    """A request gave no completion, which says nothing about the model's skill."""

    def __init__(self, kind: str, detail: str = "", pause: float = 0.0) -> None:
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind, self.pause = kind, pause

    @property
    def may_pass(self) -> bool:
        is_passing = self.kind in _PASSING or self.kind.startswith("http_5") or self.pause > 0
        return is_passing and self.pause <= LONGEST_WAIT


def completion(body: bytes, hide: Hide) -> Completion:
    """From a body with the status 200, which may still tell of a failure."""
    try:
        answer = json.loads(body)
        if answer.get("error"):
            raise _failed(answer["error"], hide)
        choice = answer["choices"][0]
        reason = excerpt(str(choice.get("finish_reason") or ""), hide).lower().partition(":")[0]
        reason = _FINISH_REASONS.get(reason, reason)
        if choice.get("error") or reason == "error":
            raise _failed(choice.get("error") or choice, hide)
        message = (choice.get("message") or {}) if reason in UNFINISHED else choice["message"]
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if message.get("refusal") and not content:
            content, reason = str(message["refusal"]), "content_filter"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise EndpointError("malformed", excerpt(body.decode(errors="replace"), hide)) from None
    usage = answer["usage"] if isinstance(answer.get("usage"), dict) else {}
    counts = (usage.get(name) for name in ("prompt_tokens", "completion_tokens"))
    tokens = (count if type(count) is int and count > 0 else 0 for count in counts)
    # JSON can hold half of a surrogate pair, which nothing could send on or store.
    return Completion(message, hide(content).encode(errors="replace").decode(), reason, *tokens)


def refusal(status: int, headers: Mapping[str, str], body: bytes, hide: Hide) -> EndpointError:
    """From an answer with another status."""
    detail = excerpt(body.decode(errors="replace"), hide)
    if b"insufficient_quota" in body:  # OpenAI sends it as a 429, but no pause will help.
        return EndpointError("quota", detail)
    pause = _asked_pause(headers) if status in (402, 429) or status >= 500 else 0.0
    if pause > LONGEST_WAIT:
        detail = f"it asks for a pause of {pause:,.0f} s; {detail}"
    return EndpointError(f"http_{status}", detail, pause)


def excerpt(text: str, hide: Hide) -> str:
    return ascii(" ".join(hide(text).split())[:400])[1:-1]


def _failed(error: Any, hide: Hide) -> EndpointError:
    """A gateway gives the status of the provider behind it as `code`."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    is_status = len(code) == 3 and code.isascii() and code.isdecimal() and code[0] in "45"
    kind = f"http_{code}" if is_status else "provider"
    return EndpointError(kind, excerpt(json.dumps(error), hide))


def _asked_pause(headers: Mapping[str, str]) -> float:
    """Seconds. A date counts from the endpoint's own clock, which may differ from ours."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (asked := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(asked) * unit
    until, now = (parsedate_tz(headers.get(name)) for name in ("retry-after", "date"))
    with suppress(ValueError, OverflowError):
        if until:
            return max(mktime_tz(until) - (mktime_tz(now) if now else time.time()), 0.0)
    return 0.0
