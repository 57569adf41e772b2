"""Puts an episode, the style and the scripts into one page that asks for nothing else."""

import base64
import hashlib
import html
import json
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any
from xml.etree.ElementTree import Element

from bdr_jax.errors import InputError
from bdr_jax.limits import check_count
from bdr_jax.outputs import write_text
from bdr_jax.trajectories import Trajectory
from bdr_jax.viewer.frames import episode_data

_SCRIPTS = ("elements", "layers", "grid", "graph", "tracing", "timeline", "panels", "controls")


@dataclass(frozen=True)
class EpisodePage:
    """A notebook shows it inline. It holds the hidden half, whatever its switch says."""

    html: str = field(repr=False)
    _height: int = field(repr=False)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        write_text(Path(path), self.html, overwrite)

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="Episode viewer" sandbox="allow-scripts" width="100%" '
            f'height="{self._height}" style="border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def _frame(self, title: str) -> Element:
        """For a page with the `content_policy`, which allows no style in an attribute."""
        size = {"width": "100%", "height": str(self._height), "frameborder": "0"}
        return Element("iframe", size, title=title, sandbox="allow-scripts", srcdoc=self.html)


def view(trajectory: Trajectory, *, tick: int = 0, truth: bool = False) -> EpisodePage:
    """A page that steps through an episode. It opens at `tick`, with the truth shown or not."""
    if not isinstance(trajectory, Trajectory):
        raise InputError(
            f"trajectory: expected a Trajectory, got {type(trajectory).__name__}; "
            "`record` and `read_trajectories` give them"
        )
    data = episode_data(trajectory)
    tick = check_count("tick", tick, least=0, most=len(data["steps"]))
    data["start"] = {"tick": tick, "truth": bool(truth)}
    return EpisodePage(_page(data), _height(data))


def _height(data: dict[str, Any]) -> int:
    """A sandboxed frame cannot size itself. This fits a narrow one, with the lists at the end."""
    # With mechanisms the lists are long: up to three lines for a change, and two for a fault.
    lines = 3 * len(data["changes"]) + 2 * sum(map(len, data["faults"]))
    further = 100 + 6 * lines if "mechanisms" in data else 0
    if "grid" in data:
        return 2000 + further  # Its graph scrolls, and its table starts with a few rows.
    rows = max(len(data["component_names"]), 12)
    return 820 + 23 * rows + round(44 * data["layout"]["breadth"]) + further


def content_policy(*further_styles: str) -> str:
    """It lets a page use the viewer's style and script, and nothing from elsewhere."""
    styles = " ".join(map(_allowed, (_asset("page.css"), *further_styles)))
    return (
        f"default-src 'none'; img-src data:; style-src {styles}; script-src {_allowed(_script())}"
    )


def _script() -> str:
    return '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


def _page(data: dict[str, Any]) -> str:
    return Template(_asset("page.html")).substitute(
        policy=content_policy(),
        style=_asset("page.css"),
        script=_script(),
        # With no `<`, no name can close the element that holds the data.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (resources.files("bdr_jax.viewer") / "assets" / name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
