"""What every command shares in how it talks: tables on stdout, progress and errors on stderr."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any, TextIO

import typer
from rich import box
from rich.console import Console
from rich.progress import Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from bdr_jax.printing import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]


def console(stderr: bool = False) -> Console:
    """Markup is off, so that text from a user's file is never read as formatting."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 160  # A pipe or a log has no edge to wrap at.
    return made


def say(text: object = "", stderr: bool = False) -> None:
    console(stderr).print(printable(text), soft_wrap=True)


def command_line(*words: str) -> str:
    """Quoted, so that it can be pasted into this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def print_table(
    title: str, columns: list[str], rows: Sequence[Sequence[object]], left: int = 1
) -> None:
    """The first `left` columns are text, and the rest line up on the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(columns):
        column = "\n".join(map(printable, column.split("\n")))
        table.add_column(column, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_as_printed, row))
    if title:
        say(title)
    console().print(table)


def _as_printed(cell: object) -> str:
    """With the escapes that stdout would add, so that columns line up."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(cell).encode(encoding, "backslashreplace").decode(encoding)


def rule(width: int) -> str:
    """As under the head of a table."""
    return ("-" if console().options.ascii_only else box.SIMPLE_HEAD.head_row_horizontal) * width


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.1f}%"


def percent_range(interval: tuple[float, float]) -> str:
    return f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}"


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


@dataclass(frozen=True)
class Bar:
    """Call it with an amount to move it on."""

    progress: Progress
    task: TaskID
    stdout: TextIO

    def __call__(self, amount: float) -> None:
        self.progress.advance(self.task, amount)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Takes the bar off the screen and gives stdout back, to print a part of the result."""
        shown = not self.progress.disable
        if shown:
            self.progress.stop()
        with redirect_stdout(self.stdout):
            yield
        if shown:
            self.progress.start()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Bar]:
    """The bar shows only in a terminal."""
    errors, stdout = console(stderr=True), sys.stdout
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    hidden = not errors.is_terminal
    # What a user's agent prints goes to stderr meanwhile, so that stdout holds the result alone.
    with (
        redirect_stdout(sys.stderr),
        Progress(*columns, console=errors, transient=True, disable=hidden) as progress,
    ):
        yield Bar(progress, progress.add_task(label, total=total), stdout)


@contextmanager
def status_bar(label: str, status: str, hidden: bool) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share done and a status. A log gets a line each tenth."""
    errors, tenths = console(stderr=True), -1
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[status]}", markup=False))
    with Progress(
        *columns, console=errors, transient=True, disable=hidden or not errors.is_terminal
    ) as progress:
        task = progress.add_task(label, total=1, status=status)

        def show(share: float, status: str) -> None:
            nonlocal tenths
            progress.update(task, completed=share, status=status)
            if not hidden and not errors.is_terminal and int(10 * share) > tenths:
                tenths = int(10 * share)
                say(f"{label} {share:.0%}, {status}", stderr=True)

        yield show
