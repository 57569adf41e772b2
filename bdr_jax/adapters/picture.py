"""One observation as a picture. It shows nothing that the agent cannot see.

Lengths are pixels from the top left. The size depends on the environment alone, as a video needs.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.textpath import text_to_path

from bdr_jax.adapters.board import summary
from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Reading
from bdr_jax.plots.style import BLUE, GREY, INK, ORANGE, RED
from bdr_jax.viewer.layout import layered

_DPI = 72  # So that a point is a pixel.
_FONT = FontProperties(family="DejaVu Sans", size=12)
_MARGIN, _LINE, _ROW, _CELL, _GRAPH = 16, 17, 24, 72, 416
_CODEC_BLOCK = 16
_FURTHER_LINES = 8  # Of the summary, besides one for each change.
_KEY = "Dependants lie below. Orange: alarm. Blue ring: suspect. Dashes: undocumented."
_CELLS = {1: ("yes", "#fbe3ad"), -1: ("no", "#e9ecf1")}


def picture(env: Env, seen: Observation) -> np.ndarray:
    """uint8[H, W, 3]. `seen` holds NumPy arrays."""
    size, config = env.config.num_components, env.config
    names = env.component_names if isinstance(env, ScenarioEnv) else [""] * size
    labels = [f"{c} {name}" for c, name in enumerate(names)]
    label_width = max(map(_width, labels)) + _MARGIN
    table_left, table_bottom = _GRAPH + 2 * _MARGIN, _MARGIN + _ROW * (size + 1)
    specs = sum(max(_width(s.name) for s in each) for each in (config.branches, config.strategies))
    width = (
        table_left
        + max(label_width + _CELL * len(seen.terms.sensors.readings), specs + 240)
        + _MARGIN
    )
    height = table_bottom + _LINE * (config.max_changes + _FURTHER_LINES + 1) + 2 * _MARGIN
    width, height = (int(-(-length // _CODEC_BLOCK)) * _CODEC_BLOCK for length in (width, height))

    # A tenth more, since the canvas rounds down.
    figure = Figure(((width + 0.1) / _DPI, (height + 0.1) / _DPI), dpi=_DPI, facecolor="white")
    figure.set_layout_engine("none")
    canvas, ax = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    _draw_graph(ax, seen, height - 2 * _MARGIN - _LINE)
    _write(ax, _MARGIN, height - _MARGIN, _KEY)
    _draw_ledger(ax, seen, labels, table_left, label_width)
    for number, line in enumerate(summary(env, seen), 1):
        colour = RED if line.startswith("failure") else INK
        _write(ax, table_left, table_bottom + _LINE * number, line, color=colour)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_graph(ax: Axes, seen: Observation, height: float) -> None:
    """From the top down: an edge leads to what depends on its source."""
    layout = layered(len(seen.graph), _edges(seen, DOCUMENTED))
    layers = max(layout.layer) + 1
    across, down = min(_GRAPH / (layout.breadth + 1), 90), min(height / layers, 90)
    radius = min(0.45 * across, 0.36 * down, 14)
    left = _MARGIN + (_GRAPH - across * layout.breadth) / 2

    def point(place: float, layer: float) -> tuple[float, float]:
        return left + across * place, _MARGIN + down * (layer + 0.5)

    lines = [
        [point(place, at) for at, place in enumerate(route.across, layout.layer[route.source])]
        for route in layout.routes
    ]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=1.2, zorder=1))
    centres = [point(*place) for place in zip(layout.across, layout.layer, strict=True)]
    for i, j in _edges(seen, UNDOCUMENTED):
        arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 12, "shrinkB": radius}
        arrow |= {"connectionstyle": "arc3,rad=0.25", "color": BLUE, "ls": "--", "lw": 1.6}
        ax.add_patch(FancyArrowPatch(centres[i], centres[j], **arrow))
    for c, centre in enumerate(centres):
        fill = ORANGE if seen.ledger.answers[Reading.ALARM, c] > 0 else "white"
        edge, weight = (BLUE, 3) if c == seen.plan.suspect else (INK, 0.8)
        ax.add_patch(Circle(centre, radius, fc=fill, ec=edge, lw=weight, zorder=2))
        _write(ax, *centre, str(c), ha="center", fontsize=min(1.15 * radius, 12))


def _draw_ledger(ax: Axes, seen: Observation, labels: list[str], left: float, skip: float) -> None:
    readings = seen.terms.sensors.readings
    for column, (reading, sensor) in enumerate(sorted(readings.items())):
        x = left + skip + _CELL * (column + 0.5)
        _write(ax, x, _MARGIN + _ROW / 2, sensor.reading, ha="center", fontsize=10.5)
        for c in np.flatnonzero(seen.ledger.answers[reading]).tolist():
            word, fill = _CELLS[int(seen.ledger.answers[reading, c])]
            y = _MARGIN + _ROW * (c + 1.5)
            ax.add_patch(Rectangle((x - _CELL / 2 + 2, y - 10), _CELL - 4, 20, fc=fill, lw=0))
            _write(ax, x, y, word, ha="center")
    for c, label in enumerate(labels):
        _write(ax, left, _MARGIN + _ROW * (c + 1.5), label)
    rules = _MARGIN + _ROW * np.arange(1, len(labels) + 2)
    ax.hlines(rules, left, left + skip + _CELL * len(readings), colors="#d5dae1", linewidths=0.8)


def _edges(seen: Observation, kind: int) -> list[tuple[int, int]]:
    return [(i, j) for i, j in np.argwhere(seen.graph == kind).tolist()]


def _width(text: str) -> float:
    # Drawn letters snap to pixels, which makes a line a little longer than its outline.
    return 1.05 * text_to_path.get_text_width_height_descent(text, _FONT, ismath=False)[0]


def _write(ax: Axes, x: float, y: float, text: str, **options: Any) -> None:
    options = {"color": INK, "va": "center_baseline", "fontproperties": _FONT, **options}
    ax.text(x, y, text, parse_math=False, usetex=False, **options)
