"""Sweeps and runs as data frames, and plots of them: `docs/pictures.md`."""

from bdr_jax.errors import require

require("matplotlib", "plots", "Drawing")
require("pandas", "plots", "Drawing")

from bdr_jax.plots.curves import learning_curves, success_by_knob  # noqa: E402
from bdr_jax.plots.frames import metrics_frame, results_frame  # noqa: E402
from bdr_jax.plots.scores import failure_modes, generalisation_gap, ladder  # noqa: E402
from bdr_jax.plots.style import styled  # noqa: E402

__all__ = [
    "failure_modes",
    "generalisation_gap",
    "ladder",
    "learning_curves",
    "metrics_frame",
    "results_frame",
    "styled",
    "success_by_knob",
]
