"""Draws the curve of a run on a frontier tier: `python docs/frontier_curve.py RUN OUT.png`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from bdr_jax import plots


def main(run: Path, out: Path) -> None:
    frame = plots.metrics_frame(run)
    last = frame.iloc[-1]
    frame = frame.assign(run=last["tier"])
    earlier = frame[(frame["kind"] == "train") & (frame["tier"] != last["tier"])]
    figure, panels = plt.subplots(2, figsize=(8, 6.4), layout="constrained", sharex=True)
    for axes, metric in zip(panels, ("score", "success_rate"), strict=True):
        plots.learning_curves(frame, metric, kind="validation", ax=axes)
        axes.set_ylim(-0.02, 1.02)
        if not earlier.empty:
            axes.axvspan(0, earlier["steps"].max(), color="0.92", zorder=0)
            axes.text(0.01, 0.93, "curriculum", transform=axes.transAxes, color="0.35")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
