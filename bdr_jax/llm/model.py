"""The settings of the language-model baseline."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError, install_hint
from bdr_jax.evaluation.external_agents import Attempts, Cases, OutsideAgent
from bdr_jax.limits import check_count
from bdr_jax.text.rules import TEXT_VERSION

PLAIN, GUARDED = "llm", "llm+guardrail"
DEFAULT_KEY_VAR = "BDR_API_KEY"


@dataclass(frozen=True)
class LanguageModel(OutsideAgent):
    """A model behind an OpenAI-compatible endpoint, to pass to `bdr_jax.sweep` as an agent.

    The fields are the options of `bdr sweep --agent llm`: see `docs/language_models.md`.
    """

    model: str
    base_url: str = field(repr=False)  # People put keys in it.
    _: KW_ONLY
    api_key_var: str = field(default=DEFAULT_KEY_VAR, repr=False)
    attempts: int = 1
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4
    max_tokens: int | None = None
    temperature: float | None = None
    history: int | None = None
    notebook: int | None = None
    guardrail: bool = False
    max_interventions: int = 64
    journal: str | Path | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        for package in ("httpx", "tenacity"):
            if find_spec(package) is None:
                raise InputError(f"a language model needs {package}: {install_hint('llm')}")
        from bdr_jax.llm.endpoint import checked_url

        if not isinstance(self.model, str) or not self.model.isprintable() or not self.model:
            raise InputError("model: give the name that the endpoint knows the model by")
        checked_url(self.base_url)
        for name in ("attempts", "concurrency"):
            check_count(name, getattr(self, name))
        for name in ("retries", "max_interventions"):
            check_count(name, getattr(self, name), least=0)
        for name, least in (("max_tokens", 1), ("history", 0), ("notebook", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least=least)
        if self.notebook and self.history:
            raise InputError("history: with a notebook, the model is shown no earlier turn")
        if not _is_amount(self.timeout) or not self.timeout:
            raise InputError(f"timeout: expected seconds above 0, got {self.timeout!r}")
        if self.temperature is not None and not _is_amount(self.temperature):
            raise InputError(f"temperature: expected 0 or more, got {self.temperature!r}")
        if self.resume and self.journal is None:
            raise InputError("resume: name the journal to go on from")

    def _arms(self) -> tuple[str, ...]:
        return (PLAIN, GUARDED) if self.guardrail else (PLAIN,)

    def _settings(self) -> dict[str, Any]:
        names = ("model", "max_tokens", "temperature", "history", "notebook", "max_interventions")
        return {"text_version": TEXT_VERSION, **{name: getattr(self, name) for name in names}}

    def _play(
        self,
        cases: Cases,
        about: dict[str, Any],
        overwrite: bool,
        on_attempt: Callable[[], None],
    ) -> Attempts:
        from bdr_jax.llm.attempts import play_cases

        if self.guardrail and about["observation"] != "ledger":
            raise InputError("guardrail: it needs the ledger observation")
        return play_cases(self, cases, about, overwrite, on_attempt)

    def _key(self) -> str:
        """No message repeats the variable's name either, in case it is the key by mistake."""
        if self.api_key_var != DEFAULT_KEY_VAR and not os.environ.get(str(self.api_key_var)):
            raise InputError("api_key_var: it must name an environment variable that is set")
        key = os.environ.get(self.api_key_var, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError("api_key_var: the key holds a space or a character outside ASCII")
        return key


def _is_amount(value: object) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf  # type: ignore[operator]
