"""One observation as a picture. It shows nothing that the agent cannot see.

Lengths are pixels from the top left. The size depends on the environment alone, as a video needs.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.textpath import text_to_path

from bdr_jax.adapters.board import class_names, summary
from bdr_jax.adapters.labels import labels
from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Reading
from bdr_jax.plots.style import BLUE, GREEN, GREY, INK, ORANGE, RED
from bdr_jax.trajectories.environment import own_size
from bdr_jax.viewer.grid import MOST_LAYERED, packed
from bdr_jax.viewer.layers import Edge, cycles_of
from bdr_jax.viewer.layout import layered

_DPI = 72  # So that a point is a pixel.
_FONT = FontProperties(family="DejaVu Sans", size=12)
_MARGIN, _LINE, _ROW, _CELL, _GRAPH, _LARGE_GRAPH = 16, 17, 24, 72, 416, 720
_MOST_ROWS, _LONGEST_LABEL = 32, 68
_FAINT = "#d5dae1"
_CODEC_BLOCK = 16
_FURTHER_LINES = 8  # Of the summary, besides one for each change and one for seeds.
_CHANGE_LINE, _STOPGAP_NOTE = 240, 240  # Their widths, without the branch and the strategy.
_KEY = "Dependants lie below. Orange: alarm. Blue ring: suspect. Dashes: undocumented."
_CELLS = {1: ("yes", "#fbe3ad"), -1: ("no", "#e9ecf1")}

_Place = tuple[float, float]  # Across a layer, and the layer.


def picture(games: Sequence[Env], seen: Observation) -> np.ndarray:
    """uint8[H, W, 3]. `seen` holds NumPy arrays, and is of one of `games`."""
    size, config = games[0].config.num_components, games[0].config
    every_label = (
        _shortened(f"{c} {name}")
        for game in games
        for c, name in enumerate(getattr(game, "component_names", [""] * size))
    )
    label_width = max(map(_width, set(every_label))) + _MARGIN
    if config.traits:  # The heading of the classes must clear the count of rows, if there is one.
        label_width = max(label_width, _CELL * (size > _MOST_ROWS)) + _CELL
    graph_width = _GRAPH if size <= MOST_LAYERED else _LARGE_GRAPH
    table_left = graph_width + 2 * _MARGIN
    table_bottom = _MARGIN + _ROW * (min(size, _MOST_ROWS) + 1)
    specs = sum(max(_width(s.name) for s in each) for each in (config.branches, config.strategies))
    table_width = label_width + _CELL * len(seen.terms.sensors.readings)
    summary_width = specs + _CHANGE_LINE + _STOPGAP_NOTE * config.stopgaps
    width = table_left + max(table_width, summary_width) + _MARGIN
    summary_lines = config.max_changes + _FURTHER_LINES + config.neglect
    height = table_bottom + _LINE * (summary_lines + 1) + 2 * _MARGIN
    width, height = (int(-(-length // _CODEC_BLOCK)) * _CODEC_BLOCK for length in (width, height))

    # A tenth more, since the canvas rounds down.
    figure = Figure(((width + 0.1) / _DPI, (height + 0.1) / _DPI), dpi=_DPI, facecolor="white")
    figure.set_layout_engine("none")
    canvas, ax = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    names = labels(games, seen)
    _draw_graph(ax, seen, len(names), graph_width, height - 2 * _MARGIN - _LINE)
    has_cycle = bool(cycles_of(size, _edges(seen, DOCUMENTED)))
    _write(ax, _MARGIN, height - _MARGIN, _KEY + " Green: cycle." * has_cycle)
    _draw_ledger(ax, seen, _listed(seen, names), table_left, label_width)
    for number, line in enumerate(summary(games[0], seen), 1):
        colour = RED if line.startswith("failure") else INK
        _write(ax, table_left, table_bottom + _LINE * number, line, color=colour)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_graph(ax: Axes, seen: Observation, count: int, width: float, height: float) -> None:
    """From the top down: an edge leads to what depends on its source."""
    edges = _edges(seen, DOCUMENTED)
    is_large = count > MOST_LAYERED
    homes, routes = (_in_grid if is_large else _in_layers)(count, edges)
    breadth, last_layer = np.max([*homes, *(stop for route in routes for stop in route)], axis=0)
    across, down = min(width / (breadth + 1), 90), min(height / (last_layer + 1), 90)
    radius = min(0.45 * across, 0.36 * down, 14)
    left = _MARGIN + (width - across * breadth) / 2

    def point(place: float, layer: float) -> tuple[float, float]:
        return left + across * place, _MARGIN + down * (layer + 0.5)

    def draw_arrow(i: int, j: int, **style: Any) -> None:
        style |= {"arrowstyle": "-|>", "mutation_scale": 12, "shrinkB": radius, "lw": 1.6}
        ax.add_patch(
            FancyArrowPatch(centres[i], centres[j], connectionstyle="arc3,rad=0.25", **style)
        )

    centres = [point(*home) for home in homes]
    cycle = {c: members for members in cycles_of(count, edges) for c in members}
    lines, plain = [], _FAINT if is_large else GREY
    for (i, j), route in zip(edges, routes, strict=True):
        if j in cycle.get(i, ()):
            draw_arrow(i, j, color=GREEN)
        elif is_large and seen.plan.suspect in (i, j):
            draw_arrow(i, j, color=INK)
        elif homes[i][1] == homes[j][1]:
            draw_arrow(i, j, color=plain, zorder=0)
        else:
            lines.append([point(*stop) for stop in route])
    ax.add_collection(LineCollection(lines, colors=plain, linewidths=1.2, zorder=0))
    for i, j in _edges(seen, UNDOCUMENTED):
        draw_arrow(i, j, color=BLUE, ls="--")
    for c, centre in enumerate(centres):
        fill = ORANGE if seen.ledger.answers[Reading.ALARM, c] > 0 else "white"
        edge, weight = (BLUE, 3) if c == seen.plan.suspect else (INK, 0.8)
        ax.add_patch(Circle(centre, radius, fc=fill, ec=edge, lw=weight, zorder=2))
        _write(ax, *centre, str(c), ha="center", fontsize=min(1.15 * radius, 12 if c < 100 else 11))


def _in_layers(count: int, edges: list[Edge]) -> tuple[list[_Place], list[list[_Place]]]:
    """Where the components are, and the route of each edge."""
    layout = layered(count, edges)
    routes: list[list[_Place]] = []
    for route in layout.routes:
        layers = np.linspace(
            layout.layer[route.source], layout.layer[route.target], len(route.across)
        )
        routes.append(list(zip(route.across, layers, strict=True)))
    return list(zip(layout.across, layout.layer, strict=True)), routes


def _in_grid(count: int, edges: list[Edge]) -> tuple[list[_Place], list[list[_Place]]]:
    """Likewise, with straight edges. The grid's columns lie across the picture."""
    grid = packed(count, edges, math.ceil(math.sqrt(count)))
    homes: list[_Place] = list(zip(grid.row, grid.column, strict=True))
    return homes, [[homes[i], homes[j]] for i, j in edges]


def _listed(seen: Observation, names: list[str]) -> dict[int, str]:
    """The rows of the table. If not all fit, the suspect and what was asked about come first."""
    answers = seen.ledger.answers
    is_asked = np.count_nonzero(np.delete(answers, Reading.ALARM, axis=0), axis=0) > 0
    by_interest = sorted(
        range(len(names)),
        key=lambda c: (c != seen.plan.suspect, not is_asked[c], answers[Reading.ALARM, c] <= 0),
    )
    rows = range(len(names)) if len(names) <= _MOST_ROWS else by_interest[:_MOST_ROWS]
    return {c: _shortened(names[c]) for c in rows}


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}\u2026{label[1 - half :]}"


def _draw_ledger(
    ax: Axes, seen: Observation, rows: dict[int, str], left: float, skip: float
) -> None:
    readings = seen.terms.sensors.readings
    for column, (reading, sensor) in enumerate(sorted(readings.items())):
        x = left + skip + _CELL * (column + 0.5)
        _write(ax, x, _MARGIN + _ROW / 2, sensor.reading, ha="center", fontsize=10.5)
        answers = seen.ledger.answers[reading, list(rows)]
        for row in np.flatnonzero(answers).tolist():
            word, fill = _CELLS[int(answers[row])]
            y = _MARGIN + _ROW * (row + 1.5)
            ax.add_patch(Rectangle((x - _CELL / 2 + 2, y - 10), _CELL - 4, 20, fc=fill, lw=0))
            _write(ax, x, y, word, ha="center")
    for row, label in enumerate(rows.values()):
        _write(ax, left, _MARGIN + _ROW * (row + 1.5), label)
    if classes := class_names(seen):
        x = left + skip - _CELL
        _write(ax, x, _MARGIN + _ROW / 2, "class", fontsize=10.5)
        for row, c in enumerate(rows):
            _write(ax, x, _MARGIN + _ROW * (row + 1.5), classes[c])
    if len(rows) < (count := own_size(seen.terms, len(seen.graph))):
        _write(ax, left, _MARGIN + _ROW / 2, f"{len(rows)} of {count}", fontsize=10.5)
    rules = _MARGIN + _ROW * np.arange(1, len(rows) + 2)
    ax.hlines(rules, left, left + skip + _CELL * len(readings), colors=_FAINT, linewidths=0.8)


def _edges(seen: Observation, kind: int) -> list[Edge]:
    return [(i, j) for i, j in np.argwhere(seen.graph == kind).tolist()]


def _width(text: str) -> float:
    # Drawn letters snap to pixels, which makes a line a little longer than its outline.
    return 1.05 * text_to_path.get_text_width_height_descent(text, _FONT, ismath=False)[0]


def _write(ax: Axes, x: float, y: float, text: str, **options: Any) -> None:
    options = {"color": INK, "va": "center_baseline", "fontproperties": _FONT, **options}
    ax.text(x, y, text, parse_math=False, usetex=False, **options)
