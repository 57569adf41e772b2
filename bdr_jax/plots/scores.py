"""Plots with a row for each agent or axis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bdr_jax.core.config import TIERS
from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.limits import OneOf
from bdr_jax.plots import style
from bdr_jax.plots.frames import (
    agent_labels,
    check_distinct,
    check_frame,
    conditions,
    with_training,
)
from bdr_jax.scenarios.shifts import SHIFT_AXES, shift_axes

SUCCESS = ("agent", "success_rate", "success_low", "success_high")
_MEASURES = {"success": SUCCESS[1:], "score": ("score", "score_low", "score_high")}


def ladder(frame: pd.DataFrame, *, measure: str = "success", ax: Axes | None = None) -> Axes:
    """Each agent's `success` or `score` with its 95% interval, the best on top.

    Where the rows differ in tier, split, knob value or group, each of those is a series.
    """
    check_frame(frame, SUCCESS, "results_frame")
    dots = _measured(frame, measure).assign(
        row=with_training(frame, "agent"), series=conditions(frame)
    )
    written = "{:.1%}" if measure == "success" else "{:.3f}"
    agents = list(dots.groupby("row")["x"].mean().sort_values(ascending=False, kind="stable").index)
    with style.drawing_on(ax, _height(agents, list(dots["series"].unique()))) as ax:
        _draw_dots(ax, dots, agents)
        if dots["series"].nunique() == 1:
            rates = dots.set_index("row")["x"][agents]
            figures = ax.secondary_yaxis("right")
            figures.set_yticks(range(len(agents)), list(map(written.format, rates)))
            figures.tick_params(length=0)
            figures.spines["right"].set_visible(False)
        ax.set(xlim=(-0.02, 1.02), xlabel=f"{measure}, with its 95% interval")
        if measure == "success":
            ax.xaxis.set_major_formatter(style.as_percent())
    return ax


def generalisation_gap(
    reference: pd.DataFrame,
    shifted: pd.DataFrame,
    *,
    measure: str = "success",
    ax: Axes | None = None,
) -> Axes:
    """How each agent's `success` or `score` moves along each axis, with Newcombe's 95% interval.

    `reference` has one row for each agent, as from `test`. `shifted` is split with `by="shift"`.
    """
    check_frame(reference, SUCCESS, "results_frame", "reference")
    check_frame(shifted, [*SUCCESS, "shift"], 'results_frame(..., by="shift")', "shifted")
    for agent in shifted["agent"].unique():
        if (rows := (reference["agent"] == agent).sum()) != 1:
            raise InputError(f"reference: expected one row for {agent}, found {rows}")
    before = _measured(reference, measure, "reference").set_index("agent")
    before = before.loc[shifted["agent"]].reset_index()
    after = _measured(shifted, measure, "shifted").reset_index(drop=True)
    (below, above), (was_below, was_above) = _margins(after), _margins(before)
    gap = after["x"] - before["x"]
    dots = after.assign(row=after["shift"], series=agent_labels(after, ["shift"]), x=gap)
    dots["low"], dots["high"] = gap - np.hypot(below, was_above), gap + np.hypot(above, was_below)
    change = "change in score"
    if measure == "success":
        dots[["x", "low", "high"]] *= 100
        change = "change in success, in points"
    present = list(dots["row"].unique())
    known = [*SHIFT_AXES[:-1], *shift_axes(TIERS["frontier"])]
    axes = [axis for axis in dict.fromkeys([*known, *present]) if axis in present]
    with style.drawing_on(ax, _height(axes, list(dots["series"].unique()))) as ax:
        ax.axvline(0, color=style.INK, linewidth=1)
        _draw_dots(ax, dots, axes)
        ax.set(xlabel=f"{change}, with its 95% interval", ylabel="shifted axis")
    return ax


def failure_modes(frame: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The share of each row's episodes that were lost, by cause."""
    check_frame(frame, ["agent", "episodes", *FailureMode.possible(order=False)], "results_frame")
    modes = [mode for mode in FailureMode.possible(order=True) if mode in frame]
    if forfeits := [mode for mode in FailureMode.forfeits() if mode in frame]:
        frame, modes = frame.assign(forfeited=frame[forfeits].sum(axis=1)), [*modes, "forfeited"]
    labels, names = agent_labels(frame), [mode.replace("_", " ") for mode in modes]
    with style.drawing_on(ax, max(_height(labels, [""]), style.legend_height(names))) as ax:
        lost, bars = np.zeros(len(frame)), []
        for mode, colour in zip(modes, style.COLOURS, strict=False):
            share = (frame[mode] / frame["episodes"]).to_numpy()
            bars.append(ax.barh(range(len(frame)), share, 0.65, lost, color=colour, ec="white"))
            lost = lost + share
        _name_rows(ax, labels)
        style.add_legend(ax, bars, names)
        ax.set(xlim=(0, min(max(1.05 * lost.max(), 0.01), 1)), xlabel="episodes lost")
        ax.xaxis.set_major_formatter(style.as_percent())
    return ax


def _measured(frame: pd.DataFrame, measure: str, argument: str = "frame") -> pd.DataFrame:
    """With the measure in the column `x`, and its interval in `low` and `high`."""
    columns = _MEASURES[OneOf(tuple(_MEASURES), "measure").check("measure", measure)]
    check_frame(frame, columns, "results_frame", argument)
    x, low, high = (frame[column] for column in columns)
    if measure == "score" and x.isna().any():
        raise InputError(f"{argument}: a sweep from release 0.1 has no score; run it again")
    return frame.assign(x=x, low=low, high=high)


def _margins(frame: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return frame["x"] - frame["low"], frame["high"] - frame["x"]


def _height(rows: Sequence[str], series: Sequence[str]) -> float:
    each = max(0.12 + 0.17 * max(style.lines_in(rows)), 0.12 + 0.11 * len(series))
    return max(0.9 + each * len(rows), style.legend_height(series), 1.9)


def _draw_dots(ax: Axes, dots: pd.DataFrame, rows: list[str]) -> None:
    """`dots` has the columns `row`, `series`, `x`, `low` and `high`."""
    check_distinct(dots, ["row", "series"])
    series, handles = list(dots["series"].unique()), []
    for number, name in enumerate(series):
        own = dots[dots["series"] == name]
        y = own["row"].map(rows.index) + 0.7 * ((number + 0.5) / len(series) - 0.5)
        margins = np.maximum([own["x"] - own["low"], own["high"] - own["x"]], 0)
        handles.append(ax.errorbar(own["x"], y, xerr=margins, ls="none", **style.look(number)))
    _name_rows(ax, rows)
    for boundary in np.arange(len(rows) - 1) + 0.5:
        ax.axhline(boundary, color=style.STYLE["grid.color"], linewidth=0.8, zorder=0)
    if series != [""]:
        style.add_legend(ax, handles, series)


def _name_rows(ax: Axes, rows: Sequence[str]) -> None:
    ax.set_yticks(range(len(rows)), map(style.plain, rows))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.grid(visible=False, axis="y")
    ax.tick_params(axis="y", length=0)
