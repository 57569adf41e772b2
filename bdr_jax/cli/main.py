"""The entry point. Commands import JAX only when they run, so `--help` is quick."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from bdr_jax.cli import bench, dataset, play, scenarios, train, trajectories, validity
from bdr_jax.cli.output import say
from bdr_jax.cli.scoring import report, serve, sweep
from bdr_jax.errors import Disagreement, Diverged, HostLost, InputError
from bdr_jax.versions import __version__

app = typer.Typer(
    help="Branching Decision & Recovery: train and sweep agents, and check the benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(sweep.sweep)
app.command()(report.report)
app.command()(serve.serve)
app.command()(train.train)
app.command()(dataset.dataset)
app.command()(play.play)
app.command()(validity.parity)
app.command()(bench.bench)
app.command()(validity.audit)
app.command()(bench.accelerator)
app.command()(trajectories.replay)
app.command()(trajectories.verify)
app.add_typer(scenarios.app, name="scenarios")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"bdr_jax {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Print the release.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exits with 1 when a check fails or training diverges, and with 2 on bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # By default, collections take a quarter of the time of tracing.
    try:
        app()
    except HostLost as error:
        say(f"error: {error}. With a journal, --resume goes on from here.", stderr=True)
        os._exit(1)  # At a normal exit, JAX would wait for that host.
    except (InputError, OSError) as error:
        say(f"error: {error}", stderr=True)
        sys.exit(2)
    except (Disagreement, Diverged) as error:
        say(f"error: {error}", stderr=True)
        sys.exit(1)
