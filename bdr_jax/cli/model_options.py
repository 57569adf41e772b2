"""The options of `bdr sweep --agent llm`. One that is left out keeps `LanguageModel`'s default."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from bdr_jax.errors import InputError


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="For --agent llm")


Model = Annotated[str | None, _option("The name that the endpoint knows the model by.")]
BaseUrl = Annotated[str | None, _option("An OpenAI-compatible endpoint; most end in /v1.")]
ApiKeyVar = Annotated[str | None, _option("The variable that holds the key. Default: BDR_API_KEY.")]
Attempts = Annotated[int | None, _option("Plays of each scenario, for pass^k. Default: 1.")]
Concurrency = Annotated[int | None, _option("Requests at once. Default: 8.")]
Timeout = Annotated[float | None, _option("Seconds for one request. Default: 120.")]
Retries = Annotated[int | None, _option("Further tries of a failed request. Default: 4.")]
MaxTokens = Annotated[int | None, _option("Of one reply. Default: the endpoint's.")]
Temperature = Annotated[float | None, _option("Default: the endpoint's.")]
History = Annotated[int | None, _option("Earlier turns that the model is shown. Default: all.")]
Notebook = Annotated[
    int | None, _option("Give the model a notebook of so many characters, and no earlier turn.")
]
Guardrail = Annotated[bool | None, _option("Play again with the guardrail.", "--guardrail")]
MaxInterventions = Annotated[int | None, _option("Of the guardrail, per episode. Default: 64.")]
Journal = Annotated[Path | None, _option("Keep every reply in this file as it arrives.")]
Resume = Annotated[bool | None, _option("Go on from the journal.", "--resume")]


def with_model(agents: Sequence[str], **options: Any) -> list[Any]:
    """The agents, with a `LanguageModel` in the place of `llm`."""
    given = {name: value for name, value in options.items() if value is not None}
    if "llm" not in map(str.lower, agents):
        if given:
            raise InputError(f"{_flag(next(iter(given)))}: this option needs --agent llm")
        return list(agents)
    for name in ("model", "base_url"):
        if name not in given:
            raise InputError(f"agent: llm needs {_flag(name)}")

    from bdr_jax.llm.model import LanguageModel

    return [LanguageModel(**given) if agent.lower() == "llm" else agent for agent in agents]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
