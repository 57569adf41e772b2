import json
import subprocess
import sys
from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import bdr_jax
from bdr_jax import InputError, plots
from bdr_jax.evaluation.statistics import wilson_interval

matplotlib.use("agg")
AGENTS = ["alarm", "script"]
AWKWARD = ["_private", r"costs $5 or $\oops", "a/very/long/path/" * 5, "bell\a"]


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def sweeps():
    options = {"episodes": 500, "regret": 0, "verify": 0}
    return {
        "test": bdr_jax.sweep(AGENTS, **options),
        "shifted": bdr_jax.sweep(AGENTS, split="shifted", **options),
        "varied": bdr_jax.sweep(AGENTS, vary="noise", values=[2, 0, 1], **options),
    }


def rates(*rows):
    """From an agent's name, wins and episodes."""
    return pd.DataFrame(
        [(agent, wins / total, *wilson_interval(wins, total)) for agent, wins, total in rows],
        columns=["agent", "success_rate", "success_low", "success_high"],
    )


def write_run(folder, *points):
    folder.mkdir()
    lines = [
        {"version": 1, "kind": "train", "seed": seed, "steps": steps, "success_rate": rate}
        for seed, steps, rate in points
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def dots(ax):
    """For each series, rows of its value and its interval's two ends."""
    return [
        np.column_stack([line.get_xdata(), np.array(bars.get_segments())[:, :, 0]]).astype(float)
        for line, _, (bars,) in ax.containers
    ]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def assert_legible(ax):
    """No text that is drawn meets another, or leaves the figure."""
    figure, boxes, draw = ax.figure, [], Text.draw
    figure.canvas.draw()

    def noting(text, renderer):
        if text.get_visible() and text.get_text():
            boxes.append((text.get_text(), text.get_window_extent(renderer)))
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        figure.set_layout_engine("none")
        figure.canvas.draw()
    assert len(boxes) > 5
    for name, box in boxes:
        assert figure.bbox.contains(*box.min) & figure.bbox.contains(*box.max), name
    assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == []


def test_a_frame_holds_the_sweep_s_figures_also_from_a_file(sweeps, tmp_path):
    frame, script = plots.results_frame(sweeps["test"]), sweeps["test"]["results"][1]
    row = frame.set_index("agent").loc["script"]
    assert (row.success_low, row.success_high) == script["success_interval"]
    assert row.wins + row[list(script["failure_modes"])].sum() == row.episodes == 500
    by_family = plots.results_frame(sweeps["test"], by="family")
    assert by_family.groupby("agent").wins.sum().tolist() == frame.wins.tolist()
    (tmp_path / "sweep.json").write_text(json.dumps(sweeps["test"]), encoding="utf-16")
    pd.testing.assert_frame_equal(plots.results_frame(tmp_path / "sweep.json"), frame)


def test_the_ladder_puts_the_best_on_top_with_its_interval():
    frame = rates(("weak", 1, 10), ("strong", 9, 10))
    ax = plots.ladder(frame)
    assert row_names(ax) == ["strong", "weak"]
    assert ax.yaxis_inverted()
    np.testing.assert_allclose(dots(ax)[0], frame.iloc[:, 1:])
    assert ax.containers[0][0].get_ydata().tolist() == [1, 0]
    assert row_names(ax.child_axes[0]) == ["90.0%", "10.0%"]


def test_the_gap_has_newcombe_s_interval():
    # The first example of Newcombe (1998), for independent proportions.
    ax = plots.generalisation_gap(rates(("a", 48, 80)), rates(("a", 56, 70)).assign(shift="costs"))
    np.testing.assert_allclose(dots(ax)[0], [[20, 5.24, 33.39]], atol=0.01)


def test_the_score_ranks_agents_that_never_win():
    frame = rates(("weak", 0, 10), ("strong", 0, 10)).assign(score=[0.1, 0.4])
    frame = frame.assign(score_low=frame.score - 0.03, score_high=frame.score + 0.03)
    ax = plots.ladder(frame, measure="score")
    assert (row_names(ax), row_names(ax.child_axes[0])) == (["strong", "weak"], ["0.400", "0.100"])
    axes = ["all", "graphs", "order", "traits"]
    shifted = pd.concat([frame[:1].assign(shift=axis) for axis in axes])
    ax = plots.generalisation_gap(frame.assign(agent=["strong", "weak"]), shifted, measure="score")
    assert row_names(ax) == axes[::-1]
    np.testing.assert_allclose(dots(ax)[0], [[-0.3, -0.3424, -0.2576]] * 4, atol=1e-4)
    with pytest.raises(InputError, match="measure: unknown measure 'cost'"):
        plots.ladder(frame, measure="cost")


def test_sweeps_with_and_without_order_or_a_score_share_a_frame(sweeps):
    older, ordered = (json.loads(json.dumps(sweeps["test"])) for _ in range(2))
    del older["results"][0]["score"], older["results"][0]["score_interval"]
    ordered["tier"], ordered["results"][0]["failure_modes"]["wrong_order"] = "frontier", 50
    frame = plots.results_frame(older, ordered)
    assert frame.wrong_order.tolist() == [0, 0, 50, 0]
    last_bars = plots.failure_modes(frame).containers[-1]
    assert [bar.get_width() for bar in last_bars] == pytest.approx([0, 0, 0.1, 0])
    with pytest.raises(InputError, match=r"frame: a sweep from release 0\.1 has no score"):
        plots.ladder(frame, measure="score")


def test_failure_bars_add_up_to_the_losses(sweeps):
    frame = plots.results_frame(sweeps["test"])
    last_bars = plots.failure_modes(frame).containers[-1]
    ends = [bar.get_x() + bar.get_width() for bar in last_bars]
    np.testing.assert_allclose(ends, 1 - frame.success_rate)


def test_a_knob_s_values_are_joined_in_order(sweeps):
    line = plots.success_by_knob(plots.results_frame(sweeps["varied"])).lines[1]
    assert list(line.get_xdata()) == [0, 1, 2]
    assert list(line.get_ydata()) == sorted(line.get_ydata(), reverse=True)


def test_the_mean_curve_runs_where_every_seed_has_a_value(tmp_path):
    points = [(0, 10, None), (1, 10, 0.5), (0, 20, 0.2), (1, 20, 0.6), (0, 30, 0.9)]
    run = write_run(tmp_path / "run", *points)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"version": 1, "ki')
    *seeds, mean = plots.learning_curves(plots.metrics_frame(run)).lines
    assert [line.get_xydata().tolist() for line in seeds] == [
        [[20, 0.2], [30, 0.9]],
        [[10, 0.5], [20, 0.6]],
    ]
    assert mean.get_xydata().tolist() == [[20, pytest.approx(0.4)]]


def test_awkward_names_stay_text_and_nothing_overlaps(sweeps, tmp_path):
    def many(frame):
        return pd.concat([frame.assign(agent=frame.agent + name) for name in AWKWARD])

    settings = dict(plt.rcParams)
    test, varied = (plots.results_frame(sweeps[name]) for name in ("test", "varied"))
    runs = plots.metrics_frame(write_run(tmp_path / "run", (0, 10, 0.1), (0, 2000, 0.8)))
    drawn = [
        plots.ladder(many(test)),
        plots.ladder(plots.results_frame(sweeps["test"], sweeps["shifted"], by="family")),
        plots.failure_modes(many(varied)),
        plots.success_by_knob(many(varied)),
        plots.generalisation_gap(
            many(test), many(plots.results_frame(sweeps["shifted"], by="shift"))
        ),
        plots.learning_curves(pd.concat([runs.assign(run=name) for name in AWKWARD])),
    ]
    for ax in drawn:
        assert_legible(ax)
    shown = [text.get_text() for text in drawn[-1].get_legend().get_texts()]
    assert shown[:2] + shown[3:] == ["_private", r"costs \$5 or \$\oops", r"bell\x07"]
    assert dict(plt.rcParams) == settings


def test_bad_input_is_named(sweeps, tmp_path):
    test = plots.results_frame(sweeps["test"])
    shifted = plots.results_frame(sweeps["shifted"], by="shift")
    runs = plots.metrics_frame(write_run(tmp_path / "run", (0, 10, 0.1)))
    for message, call in {
        "expected a data frame": lambda: plots.ladder(sweeps["test"]),
        "no rows": lambda: plots.failure_modes(test[:0]),
        "alarm has two rows": lambda: plots.ladder(pd.concat([test, test])),
        "must vary the same knob": lambda: plots.success_by_knob(test),
        "no column 'shift'": lambda: plots.generalisation_gap(test, test),
        "one row for script, found 0": lambda: plots.generalisation_gap(test[:1], shifted),
        "no breakdown by shift": lambda: plots.results_frame(sweeps["test"], by="shift"),
        "unknown grouping": lambda: plots.results_frame(sweeps["test"], by="colour"),
        "lacks 'results'": lambda: plots.results_frame({"results_version": 1}),
        "it is a list": lambda: plots.results_frame([sweeps["test"]]),
        "results_version: this is version 2": lambda: plots.results_frame({"results_version": 2}),
        "cannot read it": lambda: plots.metrics_frame(tmp_path),
        "no train line has 'los'": lambda: plots.learning_curves(runs, "los"),
        "no line is 'validation'": lambda: plots.learning_curves(runs, kind="validation"),
        "the same seed twice": lambda: plots.learning_curves(pd.concat([runs, runs])),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['pandas'] = None; import bdr_jax.plots"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'needs pandas: run pip install ".[plots]"' in errors
