"""The one look of every plot. The colours are Okabe and Ito's, for colour-blind readers."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from bdr_jax.printing import printable

INK, GREY = "#1c2430", "#8d97a5"
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
)
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK, GREY)
_MARKERS = "osD^vPX"  # One fewer than the colours, so that 56 series differ.
_COLUMNS = 28

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.figsize": (8, 3.8),
    "font.size": 10,
    "grid.color": "#e4e7ec",
    "legend.frameon": False,
    "lines.markersize": 5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Plots made in this block get the style."""
    # `rc_context` would also undo a notebook's set-up at its first figure, and hide all later ones.
    before = {name: plt.rcParams[name] for name in STYLE}
    plt.rcParams.update(STYLE)
    try:
        yield
    finally:
        plt.rcParams.update(before)


@contextmanager
def drawing_on(ax: Axes | None, height: float) -> Iterator[Axes]:
    """The caller's axes, or those of a new figure that is so many inches high."""
    with styled():
        yield ax if ax is not None else plt.subplots(figsize=(8, height))[1]


def look(series: int) -> dict[str, Any]:
    return {"color": COLOURS[series % len(COLOURS)], "marker": _MARKERS[series % len(_MARKERS)]}


def plain(name: object) -> str:
    """A label that matplotlib reads as text and not as mathematics, in lines of a modest width."""
    return textwrap.fill(printable(name), _COLUMNS).replace("$", r"\$")


def lines_in(names: Sequence[object]) -> list[int]:
    return [plain(name).count("\n") + 1 for name in names]


def legend_height(names: Sequence[object]) -> float:
    """The inches that a figure needs for `add_legend`."""
    return 1 + 0.08 * len(names) + 0.17 * sum(lines_in(names))


def add_legend(ax: Axes, handles: Sequence[Artist | Any], names: Sequence[object]) -> None:
    """Beside the axes, where it can cover nothing."""
    legend = ax.legend(handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1.01, 1))
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(plain(name))  # Afterwards, since a name that starts with _ may be left out.


def as_percent() -> PercentFormatter:
    return PercentFormatter(xmax=1)
