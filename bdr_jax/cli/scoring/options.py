"""The options that several of these commands have."""

import signal
from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _apart(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Agents in another process")


Network = Annotated[
    list[str] | None, Option(help="Your own network, as module:name, if a run trained it.")
]
SecretFile = Annotated[Path | None, Option(help="The secret of the hidden split.")]
Sealed = Annotated[
    bool, _apart("Run each agent under bubblewrap, where it gets only observations.", "--sealed")
]
Share = Annotated[
    list[Path] | None, _apart("A file or folder that a sealed agent may read. Repeat it for more.")
]
AgentCommand = Annotated[
    list[str] | None, _apart("An agent as a command that speaks the agent protocol.")
]
AgentTimeout = Annotated[float, _apart("Seconds for one answer, which is for a whole batch.")]


def stop_others_on_sigterm() -> None:
    """As on Ctrl-C. An agent's command would outlive us, and on several hosts JAX ignores it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
