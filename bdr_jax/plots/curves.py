"""Plots with a line for each agent or run."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from bdr_jax.errors import InputError
from bdr_jax.evaluation.seeds import t_interval
from bdr_jax.plots import style
from bdr_jax.plots.frames import agent_labels, check_distinct, check_frame, with_training
from bdr_jax.plots.scores import SUCCESS

_FEWEST_FOR_A_BAND = 3  # Two seeds give an interval of 13 standard errors either way.
_KNOBS = {
    "delay": "ticks added to every delay",
    "noise": "factor on every error rate",
    "sensor_price": "factor on every sensor's price",
}


def success_by_knob(frame: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each agent's success against the knob that a sweep varied, with a band for its interval."""
    check_frame(frame, [*SUCCESS, "knob", "value"], "results_frame")
    knobs = frame["knob"].unique()
    if len(knobs) > 1 or pd.isna(knobs[0]):
        raise InputError("frame: every row must vary the same knob, as from sweep(..., vary=KNOB)")
    lines = frame.assign(series=agent_labels(frame, ["value"]))
    check_distinct(lines, ["series", "value"])
    names, handles = list(lines["series"].unique()), []
    with style.drawing_on(ax, max(3.8, style.legend_height(names))) as ax:
        for number, name in enumerate(names):
            own, look = lines[lines["series"] == name].sort_values("value"), style.look(number)
            band = own["success_low"], own["success_high"]
            ax.fill_between(own["value"], *band, color=look["color"], alpha=0.18, linewidth=0)
            handles += ax.plot(own["value"], own["success_rate"], **look)
        style.add_legend(ax, handles, names)
        ax.set(xlabel=_KNOBS.get(knobs[0], style.plain(knobs[0])), ylim=(-0.02, 1.02))
        ax.set_ylabel("success, with its 95% interval")
        ax.yaxis.set_major_formatter(style.as_percent())
    return ax


def learning_curves(
    frame: pd.DataFrame,
    metric: str = "success_rate",
    *,
    kind: str = "train",
    ax: Axes | None = None,
) -> Axes:
    """A thin line for each seed, and a thick one for the mean of each run's seeds.

    From three seeds on, a band shows the mean's 95% interval.
    Give several folders one name in the column `run` to draw them as seeds of one run.
    """
    check_frame(frame, ["run", "seed", "kind", "steps"], "metrics_frame")
    chosen = frame[frame["kind"] == kind]
    if chosen.empty:
        raise InputError(
            f"kind: no line is {kind!r}; there are {', '.join(frame['kind'].unique())}"
        )
    known = list(chosen.dropna(axis=1, how="all").select_dtypes("number"))
    if metric not in known:
        raise InputError(f"metric: no {kind} line has {metric!r}; choose from {', '.join(known)}")
    named = chosen.assign(run=with_training(chosen, "run"))
    runs = named.dropna(subset=metric).groupby("run", sort=False)
    names = [_with_seeds(run, lines["seed"].nunique()) for run, lines in runs]
    handles = []
    with style.drawing_on(ax, max(3.8, style.legend_height(names))) as ax:
        for number, (run, lines) in enumerate(runs):
            if lines.duplicated(["seed", "steps"]).any():
                raise InputError(f"frame: {run} has the same seed twice; rename or drop one")
            by_seed, look = (
                lines.pivot(index="steps", columns="seed", values=metric),
                style.look(number),
            )
            for _, curve in by_seed.items():
                ax.plot(curve.dropna(), color=look["color"], linewidth=0.7, alpha=0.55)
            # Only where every seed has a value: a mean over fewer would jump.
            shared = by_seed.dropna()
            mean = shared.mean(axis=1)
            if shared.shape[1] >= _FEWEST_FOR_A_BAND:
                band = t_interval(shared.to_numpy())
                ax.fill_between(shared.index, *band, color=look["color"], alpha=0.18, linewidth=0)
            handles += ax.plot(mean, linewidth=2, markevery=max(len(mean) // 8, 1), **look)
        style.add_legend(ax, handles, names)
        place = "training" if kind == "train" else kind
        ax.set(xlabel="steps", ylabel=style.plain(f"{metric.replace('_', ' ')} in {place}"))
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        if metric == "success_rate":
            ax.set_ylim(-0.02, 1.02)
            ax.yaxis.set_major_formatter(style.as_percent())
    return ax


def _with_seeds(run: object, seeds: int) -> str:
    return f"{run}, {seeds} seeds" if seeds > 1 else str(run)
