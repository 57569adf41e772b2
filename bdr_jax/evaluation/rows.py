"""One row per episode, and the Parquet or CSV file that holds them."""

import codecs
import csv
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.tables import Family, Status, Topology
from bdr_jax.errors import InputError, install_hint
from bdr_jax.evaluation.outcomes import FailureMode, Outcome
from bdr_jax.evaluation.statistics import Rows
from bdr_jax.outputs import atomic_file
from bdr_jax.scenarios.shifts import shift_axes
from bdr_jax.scenarios.splits import Draw

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def episode_rows(
    env: Env, draw: Draw, outcome: Outcome, indices: np.ndarray
) -> dict[str, np.ndarray]:
    """The rows of the first `len(indices)` episodes. None holds a key or a fault."""
    labels, report = draw.scenarios.labels, outcome.report
    counted = (f.name for f in dataclasses.fields(report) if f.name not in ("task_id", "status"))
    rows = {
        "episode": indices,
        "scenario_id": np.full(len(indices), getattr(env, "scenario_id", "")),
        "family": _named(Family.labels(), labels.family),
        "topology": _named(Topology.labels(), labels.topology),
        "symptom_profile": _named(
            [p.name for p in env.config.symptom_profiles], labels.symptom_profile
        ),
        "shift": _named(shift_axes(env.config), draw.shift),
        "status": _named(Status.labels(), report.status),
        "failure_mode": _named(FailureMode.labels(), outcome.failure_mode),
        "steps": outcome.steps,
        "faults": outcome.faults,
        "progress": outcome.cured / np.maximum(outcome.faults, 1),
        "changes": outcome.changes,
        "changes_on_site": outcome.changes_on_site,
        **{name: getattr(report, name) for name in counted},
        "score": outcome.score,
    }
    return {name: np.asarray(column)[: len(indices)] for name, column in rows.items()}


def _named(names: Sequence[str], codes: Any) -> np.ndarray:
    """The code -1 becomes the empty string."""
    return np.array([*names, ""])[np.asarray(codes)]


@contextmanager
def row_writer(
    path: Path, overwrite: bool, about: dict[str, Any]
) -> Iterator[Callable[[Rows], None]]:
    """Streams rows to a file. Every row repeats `about`, so that sweeps can be joined."""
    formats = {".csv": _csv_writer, ".parquet": _parquet_writer}
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: the name must end in .parquet or .csv")
    with atomic_file(path, overwrite) as file, ExitStack() as stack:
        write = formats[path.suffix.lower()](file, stack)

        def write_with_context(rows: Rows) -> None:
            count = len(rows["episode"])
            context = {k: np.full(count, "" if v is None else v) for k, v in about.items()}
            write({**rows, **context})

        yield write_with_context


def _csv_writer(file: IO[bytes], stack: ExitStack) -> Callable[[Rows], None]:
    writer = csv.writer(codecs.getwriter("utf-8")(file))

    def write(rows: Rows) -> None:
        if file.tell() == 0:
            writer.writerow(rows)
        writer.writerows(zip(*map(_cells, rows.values()), strict=True))

    return write


def _cells(column: np.ndarray) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running a user's text as a formula."""
    if column.dtype.kind != "U":
        return column.tolist()
    return ["'" + text if text.startswith(_FORMULA_STARTS) else text for text in column.tolist()]


def _parquet_writer(file: IO[bytes], stack: ExitStack) -> Callable[[Rows], None]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"Parquet needs pyarrow: {install_hint('parquet')}, or use .csv") from None
    writer = None

    def write(rows: Rows) -> None:
        nonlocal writer
        table = pyarrow.table(dict(rows))
        if writer is None:
            writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema))
        writer.write_table(table)

    return write
