"""Draws the learning curves of results.md: `python docs/learning_curves.py RUNS OUT.png`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
PANELS = {
    "Presets; a drop is a change of tier": {
        "easy": "easy?",
        "medium": "medium",
        "hard": "hard",
        "very_hard": "very_hard",
    },
    "Memory on easy; three seeds each": {
        "ledger": "easy?",
        "ledger, GRU": "ledger-gru?",
        "stream, GRU": "stream-gru?",
        "stream": "stream?",
    },
}


def curve(run: Path) -> tuple[np.ndarray, np.ndarray]:
    """Millions of steps, and success in percent."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    points = [
        (line["steps"] / 1e6, 100 * line["success_rate"])
        for line in lines
        if line["kind"] == "train" and line["episodes"] >= 100
    ]
    return tuple(np.array(points).T)


def main(runs: Path, out: Path) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for axes, (title, groups) in zip(panels, PANELS.items(), strict=True):
        for colour, (label, pattern) in zip(COLOURS, groups.items(), strict=True):
            for index, run in enumerate(sorted(runs.glob(pattern))):
                axes.plot(*curve(run), color=colour, linewidth=1, label=None if index else label)
        axes.set(title=title, xlabel="million steps", ylim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right", ncols=2)
    panels[0].set_ylabel("success in training, %")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
