"""Draws the plot of success against simulations: `python docs/search_budget.py OUT.png ROWS...`.

Each of ROWS is a CSV file from `bdr sweep --rows`. Together they hold `bayes` and some budgets of
`search`, on the same episodes.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from bdr_agents.search.planner import DEFAULT_SIMULATIONS
from bdr_jax.plots import style


def main(out: Path, *files: Path) -> None:
    rows = pd.concat(map(pd.read_csv, files))
    rows["agent"] = rows["agent"].replace("search", f"search-{DEFAULT_SIMULATIONS}")
    won = 100 * rows.pivot(index="episode", columns="agent", values="success").dropna().astype(
        float
    )
    budgets = sorted(int(name[7:]) for name in won if name.startswith("search-"))
    searched = won[[f"search-{budget}" for budget in budgets]]
    margin = 1.96 * searched.sub(won["bayes"], axis=0).sem()
    with style.drawing_on(None, 3.4) as ax:
        ax.errorbar(budgets, searched.mean(), margin, label="search", **style.look(0))
        ax.axhline(won["bayes"].mean(), label="bayes", color=style.INK, linestyle="--")
        ax.set_xscale("symlog", linthresh=budgets[1], linscale=0.6)
        ax.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
        ax.set_xticks([], minor=True)
        ax.set(xlabel="most simulations for a decision", ylabel="success (%)")
        ax.legend(loc="center", bbox_to_anchor=(0.8, 0.3))
    plt.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
