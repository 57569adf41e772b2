"""Draws the learning curves of results.md: `python docs/learning_curves.py RUNS OUT.png`.

RUNS has a folder for each run, named like `easy-unaided-0`.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from bdr_jax import plots


def main(runs: Path, out: Path) -> None:
    figure, panels = plt.subplots(2, figsize=(8, 6.4), layout="constrained")
    for axes, tier in zip(panels, ("easy", "hard"), strict=True):
        frame = plots.metrics_frame(*sorted(runs.glob(f"{tier}-*")))
        names = {"unaided": f"{tier} (unaided)", "privileged": tier}  # The plot marks the latter.
        plots.learning_curves(frame.assign(run=frame["training"].map(names)), ax=axes)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
