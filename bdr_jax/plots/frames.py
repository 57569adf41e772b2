"""Sweep results and training metrics as data frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.statistics import Summary
from bdr_jax.files import read_json
from bdr_jax.training.metrics import METRICS_FILE, whole_lines
from bdr_jax.versions import METRICS, RESULTS

_SETTINGS = ("tier", "split", "observation", "knob")
_FIGURES = (
    *("episodes", "wins", "success_rate", "wins_with_recovery", "mean_cost", "mean_return"),
    *("mean_steps", "progress_rate", "hypothesis_accuracy"),
)
_METRICS = ("version", "kind", "seed", "steps")


def results_frame(*sweeps: Mapping[str, Any] | str | Path, by: str | None = None) -> pd.DataFrame:
    """A row for each agent and knob value of what `sweep` returned, or `bdr sweep --json` printed.

    `by` splits each row by `family`, `topology`, `shift` or `scenario_id`.
    """
    if by is not None and by not in Summary.GROUPINGS:
        raise InputError(f"by: unknown grouping {by!r}; choose from {', '.join(Summary.GROUPINGS)}")
    if not sweeps:
        raise InputError("sweeps: give at least one")
    rows: list[dict[str, Any]] = []
    for number, source in enumerate(sweeps):
        if isinstance(source, str | Path):
            place, sweep = str(source), read_json(source)
        else:
            place, sweep = f"sweeps[{number}]", source
        try:
            rows += _rows(sweep, by, place)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"{place}: this is not the result of a sweep: {cause}") from None
    frame = pd.DataFrame(rows)
    for mode in frame.columns.intersection(FailureMode.labels()):  # Not every sweep has each.
        frame[mode] = frame[mode].fillna(0).astype(int)
    return frame


def _rows(sweep: Any, by: str | None, place: str) -> Iterator[dict[str, Any]]:
    if not isinstance(sweep, Mapping):
        raise TypeError(f"it is a {type(sweep).__name__}")
    RESULTS.check(f"{place}: results_version", sweep["results_version"])
    for entry in sweep["results"]:
        head = {"agent": entry["agent"], **{name: sweep[name] for name in _SETTINGS}}
        head |= {"value": entry["value"], "training": entry.get("training")}
        if by is not None and by not in entry["breakdown"]:
            raise InputError(f"by: {place} has no breakdown by {by}; its split is {sweep['split']}")
        for group, figures in (entry["breakdown"][by] if by else {None: entry}).items():
            low, high = figures["success_interval"]
            # Release 0.1 had no score, and that of one episode has no interval.
            score = figures.get("score", math.nan)
            score_low, score_high = figures.get("score_interval") or (score, score)
            yield {
                **head,
                **({by: group} if by else {}),
                **{name: figures[name] for name in _FIGURES},
                "success_low": low,
                "success_high": high,
                **figures["failure_modes"],
                "score": score,
                "score_low": score_low,
                "score_high": score_high,
            }


def metrics_frame(*runs: str | Path) -> pd.DataFrame:
    """The lines of each run's `metrics.jsonl`, with its folder in the column `run`."""
    if not runs:
        raise InputError("runs: give at least one folder")
    return pd.DataFrame(
        [{"run": str(run), **line} for run in runs for line in _lines(Path(run) / METRICS_FILE)]
    )


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    for place, line in whole_lines(path):
        if not isinstance(line, dict) or not all(name in line for name in _METRICS):
            raise InputError(f"{place}: this is not a line of a run's metrics")
        METRICS.check(f"{place}: version", line["version"])
        yield line


def check_frame(frame: Any, columns: Sequence[str], source: str, argument: str = "frame") -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{argument}: expected a data frame, as from {source}")
    if frame.empty:
        raise InputError(f"{argument}: it has no rows")
    for column in columns:
        if column not in frame:
            raise InputError(f"{argument}: it has no column {column!r}; make it with {source}")


def conditions(frame: pd.DataFrame, ignored: Sequence[str] = ()) -> list[str]:
    """For each row, the settings and groups in which the rows differ: "" if there are none."""
    columns = [
        column
        for column in ("tier", "split", "observation", "value", *Summary.GROUPINGS)
        if column in frame and column not in ignored and frame[column].nunique(dropna=False) > 1
    ]

    def part(row: dict[str, Any], column: str) -> str:
        if column == "value":
            return f"{row.get('knob') or column} {row[column]:g}"
        return str(row[column])

    return [
        ", ".join(part(row, column) for column in columns if pd.notna(row[column]))
        for row in frame.to_dict("records")
    ]


def with_training(frame: pd.DataFrame, column: str) -> list[str]:
    """Each row's name in `column`, marked if its training read the hidden half."""
    return [
        f"{row[column]} (privileged)" if row.get("training") == "privileged" else str(row[column])
        for row in frame.to_dict("records")
    ]


def agent_labels(frame: pd.DataFrame, ignored: Sequence[str] = ()) -> list[str]:
    """Each row's agent, with its conditions."""
    pairs = zip(with_training(frame, "agent"), conditions(frame, ignored), strict=True)
    return [f"{agent}, {condition}" if condition else str(agent) for agent, condition in pairs]


def check_distinct(frame: pd.DataFrame, columns: list[str]) -> None:
    repeated = frame[frame.duplicated(columns)]
    if not repeated.empty:
        agent = repeated["agent"].iloc[0]
        raise InputError(f"frame: {agent} has two rows for the same settings; rename or drop one")
