"""The language-model baseline. Modules that need the `llm` extra are imported on use."""

import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from bdr_jax.errors import InputError, install_hint
from bdr_jax.evaluation.external_agents import Attempts, Case, Cases, OutsideAgent
from bdr_jax.limits import Real, Whole, check_fields
from bdr_jax.llm.conversation import GUARDED, PLAIN, Conversation
from bdr_jax.llm.guardrail.loops import Guardrail
from bdr_jax.outputs import Paths
from bdr_jax.text.game import TextEpisode
from bdr_jax.versions import TEXT

DEFAULT_KEY_VAR = "BDR_API_KEY"
_SAMPLING = ("model", "max_tokens", "temperature")
_OWN_FIELDS = ("model", "messages", "stream", "n", "tools")  # Of a request.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LanguageModel(OutsideAgent):
    """A model behind an OpenAI-compatible endpoint, to pass to `bdr_jax.sweep` as an agent.

    The fields are the options of `bdr sweep --agent llm`: see `docs/language_models.md`.
    """

    model: str
    base_url: str = field(repr=False)  # People put keys in it.
    _: KW_ONLY
    api_key_var: str = field(default=DEFAULT_KEY_VAR, repr=False)
    attempts: Annotated[int, Whole(1)] = 1
    concurrency: Annotated[int, Whole(1)] = 8
    timeout: Annotated[float, Real(positive=True)] = 600.0
    retries: Annotated[int, Whole(0)] = 4
    max_tokens: Annotated[int | None, Whole(1)] = None
    temperature: Annotated[float | None, Real()] = None
    history: Annotated[int | None, Whole(0)] = None
    notebook: Annotated[int | None, Whole(1)] = None
    guardrail: bool = False
    max_interventions: Annotated[int, Whole(0)] = 64
    journal: str | Path | None = None
    resume: bool = False
    extra_body: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for package in ("httpx", "tenacity"):
            if find_spec(package) is None:
                raise InputError(f"a language model needs {package}: {install_hint('llm')}")
        from bdr_jax.llm.endpoint import checked_url

        if not isinstance(self.model, str) or not self.model.isprintable() or not self.model:
            raise InputError("model: give the name that the endpoint knows the model by")
        checked_url(self.base_url)
        check_fields(self)
        vars(self)["extra_body"] = self._checked_extra_body()
        if self.notebook and self.history:
            raise InputError("history: with a notebook, the model is shown no earlier turn")
        if self.resume and self.journal is None:
            raise InputError("resume: name the journal to go on from")

    def _arms(self) -> tuple[str, ...]:
        return (PLAIN, GUARDED) if self.guardrail else (PLAIN,)

    def _files(self) -> Paths:
        return {"the journal": self.journal}

    def _settings(self) -> dict[str, Any]:
        names = (*_SAMPLING, "extra_body", "history", "notebook", "max_interventions")
        return {"text_version": TEXT.current, **{name: getattr(self, name) for name in names}}

    def _play(
        self, cases: Cases, about: dict[str, Any], overwrite: bool, on_attempt: Callable[[], None]
    ) -> tuple[Attempts, dict[str, Any]]:
        from bdr_jax.llm.attempts import Caller, Journal, Who
        from bdr_jax.llm.endpoint import Endpoint

        if self.guardrail and about["observation"] != "ledger":
            raise InputError("guardrail: it needs the ledger observation")

        def start(who: Who, text_version: int) -> Conversation:
            env, scenario = cases[Case(who.scenario_id, who.episode, who.value)]
            episode = TextEpisode.of(env, scenario, self.notebook)
            episode.version = text_version
            guardrail = Guardrail(self.max_interventions, episode.names.sensors)
            return Conversation(episode, self.history, guardrail if who.agent == GUARDED else None)

        endpoint = Endpoint(self.base_url, self._key(), self.timeout, self.retries)
        given = {name: getattr(self, name) for name in _SAMPLING}
        request = {name: value for name, value in given.items() if value is not None}
        request |= self.extra_body or {}
        caller = Caller(endpoint, request, self.concurrency, start, Journal(), on_attempt)
        arms, numbers = self._arms(), range(self.attempts)
        with ExitStack() as stack:
            if self.journal is not None:
                from bdr_jax.llm.journal import open_journal  # It needs pydantic.

                settings = about | self._settings()
                opened = open_journal(self.journal, settings, self.resume, overwrite)
                caller.journal = stack.enter_context(opened)
            if (version := caller.journal.text_version) < TEXT.current:
                _log.warning(
                    "warning: this journal goes on in version %d of the text, whose scores cannot "
                    "be compared with those of a new sweep.",
                    version,
                )
            played = caller.play(
                [Who(arm, *case, n) for n in numbers for case in cases for arm in arms]
            )
        attempts = {
            (arm, case): [played[Who(arm, *case, n)] for n in numbers]
            for arm in arms
            for case in cases
        }
        return attempts, self._settings() | {"text_version": version}

    def _checked_extra_body(self) -> dict[str, Any] | None:
        """A copy, as a journal will give it back."""
        if self.extra_body is None:
            return None
        try:
            fields = json.loads(
                json.dumps({**self.extra_body}, allow_nan=False, default=lambda a: a.tolist())
            )
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"extra_body: expected a dict that JSON can hold: {error}") from None
        for name in fields:
            option = "max_tokens" if name == "max_completion_tokens" else name
            if name in _OWN_FIELDS or (option in _SAMPLING and getattr(self, option) is not None):
                raise InputError(f"extra_body: the sweep sets {option} itself; leave {name} out")
        return fields or None

    def _key(self) -> str:
        """No message repeats the variable's name either, in case it is the key by mistake."""
        if self.api_key_var != DEFAULT_KEY_VAR and not os.environ.get(str(self.api_key_var)):
            raise InputError("api_key_var: it must name an environment variable that is set")
        key = os.environ.get(self.api_key_var, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError("api_key_var: the key holds a space or a character outside ASCII")
        return key
