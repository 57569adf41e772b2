"""`bdr serve`."""

import os
import sys
from typing import Annotated

from typer import Argument

from bdr_jax.cli.scoring.importing import quick_imports
from bdr_jax.cli.scoring.options import Network
from bdr_jax.errors import InputError


def serve(
    agent: Annotated[str, Argument(help="As for `bdr sweep --agent`.")], network: Network = None
) -> None:
    """Answer the agent protocol on standard input and output, as from within a container."""
    if sys.stdin.isatty():
        raise InputError(
            "serve: a sweep talks to this command; give it to bdr sweep --agent-command, and give "
            "a container no terminal"
        )
    # The pipes get other numbers, so that what the agent prints or reads cannot spoil a message.
    with open(os.dup(0), "rb") as questions, open(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        with quick_imports():
            from bdr_jax.evaluation.sealing import serving
        serving.serve(agent, network or [], questions, answers)
