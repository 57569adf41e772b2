"""The entry point. Commands import JAX only when they run, so `--help` is quick."""

import io
import sys

import typer

from bdr_jax.cli import bench, dataset, play, scenarios, sweep, train, trajectories, validity
from bdr_jax.cli.output import say
from bdr_jax.errors import Disagreement, Diverged, InputError

app = typer.Typer(
    help="Branching Decision & Recovery: train and sweep agents, and check the benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(sweep.sweep)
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


def main() -> None:
    """Exits with 1 when a check fails or training diverges, and with 2 on bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        say(f"error: {error}", stderr=True)
        sys.exit(2)
    except (Disagreement, Diverged) as error:
        say(f"error: {error}", stderr=True)
        sys.exit(1)
