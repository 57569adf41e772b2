"""A client for OpenAI-compatible chat endpoints, whose messages never hold the key.

OpenAI's own client would not do: it pauses for 8 s at most unless it is told a time, does not
report the failures that it retries, and sends its `OPENAI_` variables to any endpoint.
"""

import asyncio
import ipaddress
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
import tenacity

from bdr_jax.errors import InputError
from bdr_jax.llm.answers import Completion, EndpointError, completion, excerpt, refusal

MAX_BODY = 16 * 2**20
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
_GROWTH = 4  # So that four pauses outlast a per-minute limit.
_RETRIES_UNREACHED = 2  # Where nothing has ever answered, the URL is probably wrong.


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
        self.answers = 0
        self._limit_field = "max_tokens"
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

        counted, answers = 0, self.answers

        async def once() -> Completion:
            try:
                return await self._ask(request)
            except EndpointError as error:
                if on_failure:
                    on_failure(error)
                raise

        def is_retried(error: BaseException) -> bool:
            nonlocal counted, answers
            if not (isinstance(error, EndpointError) and error.may_pass):
                return False
            # If others were answered meanwhile, the limit does lift, and this request lost a race.
            has_lost_race = error.kind == "http_429" and self.answers > answers
            counted, answers = (0 if has_lost_race else counted) + 1, self.answers
            if error.kind == "connection" and not self.answers:
                return counted <= min(self._retries, _RETRIES_UNREACHED)
            return counted <= self._retries

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(is_retried), wait=_pause
        )
        return await retrying(once)

    async def _ask(self, request: dict[str, Any]) -> Completion:
        """Ollama reads only `max_tokens`, which OpenAI's reasoning models refuse by its name."""
        sent = {self._limit_field if k == "max_tokens" else k: v for k, v in request.items()}
        response, body = await self._post(sent)
        if response.status_code == httpx.codes.OK:
            answer = completion(body, self._without_key)
            self.answers += 1
            return answer
        is_refused = response.status_code in (400, 422) and b"max_completion_tokens" in body
        if is_refused and "max_tokens" in sent and "max_completion_tokens" not in sent:
            self._limit_field = "max_completion_tokens"
            return await self._ask(request)
        raise refusal(response.status_code, response.headers, body, self._without_key)

    async def _post(self, request: dict[str, Any]) -> tuple[httpx.Response, bytes]:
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
            raise EndpointError("connection", excerpt(str(error), self._without_key)) from None
        return response, bytes(body)

    def _without_key(self, text: str) -> str:
        # A placeholder such as "x" or "EMPTY" is no secret, and hiding it would garble replies.
        if len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", "\\/"), "[key]")


def _pause(state: tenacity.RetryCallState) -> float:
    """Grows with each try, unless the endpoint names a longer one. Jitter parts the waiting."""
    growing = tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE, _GROWTH)(state)
    asked = getattr(state.outcome and state.outcome.exception(), "pause", 0.0)
    return max(growing, asked) + random.uniform(0, FIRST_PAUSE)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
