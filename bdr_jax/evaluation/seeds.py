"""Statistics over the seeds of training, whose spread a single sweep's interval does not cover."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bdr_jax.errors import InputError

_RESAMPLES = 10_000
_MOST_SEEDS = 4096

Entry = dict[str, Any]


def over_seeds(scores: ArrayLike, baseline: ArrayLike | None = None) -> dict[str, Any]:
    """The mean and the interquartile mean of a score for each seed, with 95% intervals.

    With `baseline`, another run's scores in the same order, they are of the paired differences.
    """
    from scipy import stats  # It takes a second to import.

    values = _checked("scores", scores)
    if baseline is not None:
        if len(other := _checked("baseline", baseline)) != len(values):
            raise InputError(f"baseline: expected {len(values)} scores to pair, got {len(other)}")
        values = values - other
    mean_interval = iqm_interval = None
    if len(values) > 1:
        mean_interval = tuple(map(float, t_interval(values)))
        resampled = np.random.default_rng(0).choice(np.sort(values), (_RESAMPLES, len(values)))
        ends = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), [0.025, 0.975])
        iqm_interval = tuple(ends.tolist())
    return {
        "count": len(values),
        "mean": float(values.mean()),
        "mean_interval": mean_interval,
        "iqm": float(stats.trim_mean(values, 0.25)),
        "iqm_interval": iqm_interval,
    }


def t_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Student's 95% interval of the mean over the last axis, which has at least two seeds."""
    from scipy import stats

    count, mean = values.shape[-1], values.mean(axis=-1)
    half = stats.t.ppf(0.975, count - 1) * values.std(axis=-1, ddof=1) / np.sqrt(count)
    return mean - half, mean + half


def _checked(place: str, scores: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(scores, np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim != 1 or not 0 < len(values) <= _MOST_SEEDS or not np.isfinite(values).all():
        raise InputError(f"{place}: expected a finite number for each of 1 to {_MOST_SEEDS} seeds")
    return values


def runs_of(results: Sequence[Entry], seeds: Mapping[str, tuple[str, int]]) -> list[Entry]:
    """For each run of several seeds and each value of the knob. `seeds` goes by agent."""
    runs: dict[tuple[str, Any], Entry] = {}
    for entry in (entry for entry in results if entry["agent"] in seeds):
        run, seed = seeds[entry["agent"]]
        head = {"run": run, **{name: entry[name] for name in ("value", "training", "aids")}}
        lists: Entry = {"seeds": [], "success_rates": [], "scores": []}
        found = runs.setdefault((run, entry["value"]), head | lists)
        found["seeds"].append(seed)
        found["success_rates"].append(entry["success_rate"])
        found["scores"].append(entry["score"])
    return [run | _figures(run) for run in runs.values() if run["seeds"][1:]]


def differences_of(runs: Sequence[Entry]) -> Iterator[Entry]:
    """Each run minus each that was named before it, if they have two seeds in common."""
    for baseline, run in itertools.combinations(runs, 2):
        common = sorted({*run["seeds"]} & {*baseline["seeds"]})
        if run["value"] == baseline["value"] and len(common) > 1:
            head = {"run": run["run"], "baseline": baseline["run"], "value": run["value"]}
            yield head | {"seeds": common} | _figures(_only(run, common), _only(baseline, common))


def _only(run: Entry, seeds: Sequence[int]) -> Entry:
    places = {seed: place for place, seed in enumerate(run["seeds"])}
    return {name: [run[name][places[s]] for s in seeds] for name in ("success_rates", "scores")}


def _figures(*runs: Entry) -> Entry:
    """Of one run, or of one minus another: those of success, and under `score` the score's."""
    success, score = (over_seeds(*(r[name] for r in runs)) for name in ("success_rates", "scores"))
    return success | {"score": score}
