"""A client for OpenAI-compatible chat endpoints, whose messages never hold the key."""

import asyncio
import ipaddress
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
import tenacity

from bdr_jax.errors import InputError

MAX_BODY = 16 * 2**20
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_PASSING = {"timeout", "connection", "malformed", "http_408", "http_409", "http_429"}

Message = dict[str, Any]


class Completion(NamedTuple):
    message: Message  # As the endpoint gave it.
    text: str
    prompt_tokens: int
    completion_tokens: int


class EndpointError(Exception):
    """A request gave no completion, which says nothing about the model's skill."""

    def __init__(self, kind: str, detail: str = "", pause: float = 0.0) -> None:
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind, self.pause = kind, pause

    @property
    def may_pass(self) -> bool:
        return self.kind in _PASSING or self.kind.startswith("http_5")


def checked_url(base_url: str) -> httpx.URL:
    """No message repeats the URL, since people put keys in it."""
    with suppress(httpx.InvalidURL, TypeError, UnicodeError):
        url = httpx.URL(base_url)
        if url.userinfo:
            raise InputError("base_url: put the key in an environment variable, not in the URL")
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16:
            return url
    raise InputError("base_url: expected an http or https URL, such as http://127.0.0.1:8000/v1")


class Endpoint:
    """Use it in `async with`. `timeout` is in seconds, for the whole of one request."""

    def __init__(
        self, base_url: str, key: str, timeout: float | None, retries: int, any_size: bool = False
    ) -> None:
        url = checked_url(base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self._url = url.copy_with(path=f"{path}/chat/completions")
        self._key, self._timeout, self._retries = key, timeout, retries
        self._any_size = any_size
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=None,
            limits=httpx.Limits(max_connections=None),
            trust_env=not _is_loopback(url.host),  # A proxy would take local traffic elsewhere.
            verify=url.scheme == "https",  # Loading certificates is slow, and http has no use.
        )

    async def __aenter__(self) -> "Endpoint":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._client.aclose()

    async def complete(
        self, request: dict[str, Any], on_failure: Callable[[EndpointError], None] | None = None
    ) -> Completion:
        """Tries again after a failure that may pass. `on_failure` hears of every one."""

        async def once() -> Completion:
            try:
                return self._completion(await self._post(request))
            except EndpointError as error:
                if on_failure:
                    on_failure(error)
                raise

        retrying = tenacity.AsyncRetrying(
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=_pause,
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, EndpointError) and error.may_pass
            ),
            reraise=True,
        )
        return await retrying(once)

    async def _post(self, request: dict[str, Any]) -> bytes:
        body = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._client.stream("POST", self._url, json=request) as response,
            ):
                async for piece in response.aiter_bytes():
                    body += piece
                    if len(body) > MAX_BODY and not self._any_size:
                        raise EndpointError("oversized", f"the body is over {MAX_BODY >> 20} MB")
        except TimeoutError:
            raise EndpointError("timeout") from None
        except httpx.HTTPError as error:
            raise EndpointError("connection", self._excerpt(str(error))) from None
        if response.status_code != httpx.codes.OK:
            asked = response.headers.get("Retry-After", "")
            pause = float(asked) if asked.replace(".", "", 1).isdecimal() else 0.0
            detail = self._excerpt(body.decode(errors="replace"))
            raise EndpointError(f"http_{response.status_code}", detail, pause)
        return bytes(body)

    def _completion(self, body: bytes) -> Completion:
        try:
            answer = json.loads(body)
            message = answer["choices"][0]["message"]
            content = message.get("content") or ""
            if not isinstance(content, str):
                content = "".join(part["text"] for part in content if part["type"] == "text")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise EndpointError("malformed", self._excerpt(body.decode(errors="replace"))) from None
        usage = answer["usage"] if isinstance(answer.get("usage"), dict) else {}
        counts = (usage.get(name) for name in ("prompt_tokens", "completion_tokens"))
        tokens = (count if type(count) is int and count > 0 else 0 for count in counts)
        # JSON can hold half of a surrogate pair, which nothing could send on or store.
        text = self._without_key(content).encode(errors="replace").decode()
        return Completion(message, text, *tokens)

    def _without_key(self, text: str) -> str:
        # A placeholder such as "x" or "EMPTY" is no secret, and hiding it would garble replies.
        if len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", "\\/"), "[key]")

    def _excerpt(self, text: str) -> str:
        return ascii(" ".join(self._without_key(text).split())[:200])[1:-1]


def _pause(state: tenacity.RetryCallState) -> float:
    """Doubles with each try, with jitter, unless the endpoint asks for longer."""
    doubling = tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE)
    jitter = tenacity.wait_random(0, FIRST_PAUSE)
    asked = getattr(state.outcome and state.outcome.exception(), "pause", 0.0)
    return max(doubling(state) + jitter(state), min(asked, LONGEST_PAUSE))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
