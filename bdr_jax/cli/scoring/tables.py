"""A sweep's result as tables."""

from collections.abc import Callable
from typing import Any

from rich.cells import cell_len

from bdr_jax.cli.output import percent, percent_range, print_table, rule, say
from bdr_jax.printing import printable

Entry = dict[str, Any]

_AGENTS_ACROSS = 5  # The whole ladder would not fit in 80 columns.
# Each with room for its widest value, since the first row is printed before the others exist.
_FIGURES = {
    "success": 7,
    "95% interval": 14,
    "cost": 6,
    "progress": 8,
    "right site": 10,
    "invalid": 7,
}
# With a mechanism on, most agents seldom win, and the score ranks them. Both fit in 80 columns.
_GRADED_FIGURES = {
    "success": 7,
    "95% interval": 14,
    "score": 5,
    "+/-": 5,
    "cost": 6,
    "right site": 10,
    "invalid": 7,
}


def print_scores(scored: dict[str, Any]) -> None:
    """One agent's rows of the main table, and its head before the first agent's."""
    agents, results, knob = scored["agents"], scored["results"], scored["knob"]
    name_width = max(cell_len(printable(name)) for name in ("agent", *agents))
    is_graded = bool(scored["mechanisms"])
    columns = _GRADED_FIGURES if is_graded else _FIGURES
    if knob:
        columns = {knob: max(len(knob), *(len(str(r["value"])) for r in results)), **columns}

    def line(name: str, cells: list[str]) -> str:
        padding = " " * (name_width - cell_len(printable(name)))
        aligned = map(str.rjust, cells, columns.values())
        return "  ".join([f" {name}{padding}", *aligned])

    if results[0]["agent"] == agents[0]:
        title = f"Tier {scored['tier']}, split {scored['split']}, {scored['episodes']:,} episodes"
        if scored["secret_fingerprint"]:
            title += f", secret fingerprint {scored['secret_fingerprint']}"
        head = line("agent", list(columns))
        for text in (title, "", head, " " + rule(len(head) - 1)):
            say(text)
    for r in results:
        say(line(r["agent"], [*([str(r["value"])] if knob else []), *_figures(r, is_graded)]))


def print_details(result: dict[str, Any]) -> None:
    """All that follows the main table."""
    results, knob = result["results"], result["knob"]

    def table(title: str, columns: list[str], rows: list[tuple[Entry, list[Any]]]) -> None:
        heads = ["agent", "value"] if knob else ["agent"]
        lines = [[*(entry[head] for head in heads), *cells] for entry, cells in rows]
        print_table(title, ["agent", *([knob] if knob else []), *columns], lines)

    say()
    print_training(results)
    if names := list(dict.fromkeys(r["agent"] for r in results if r["sealed"])):
        say(f"Sealed: {', '.join(names)}.")
        say()
    _print_runs(result)
    if references := results[0]["regret"]:
        paired = next(iter(references.values()))["episodes"]
        title = f"Regret: the success given up, on the first {paired:,} episodes"
        rows = [(r, [percent(x["success"]["mean"]) for x in r["regret"].values()]) for r in results]
        table(title, [f"to {name}" for name in references], rows)
    causes = list(dict.fromkeys(mode for r in results for mode in r["failure_modes"]))
    modes = [mode.replace("_", "\n", 1).replace("_", " ") for mode in causes]
    lost = [(r, [f"{r['failure_modes'].get(mode, 0):,}" for mode in causes]) for r in results]
    table("Episodes lost, by cause", modes, lost)

    if models := [(r, _model_figures(r)) for r in results if "attempts" in r]:
        table("The model", list(models[0][1]), [(r, list(cells.values())) for r, cells in models])
    if results[0]["breakdown"].get("scenario_id"):
        rows = [
            (r, [name, *_scenario_figures(r["breakdown"]["scenario_id"][name])])
            for name in results[0]["breakdown"]["scenario_id"]
            for r in results
        ]
        mean_return = "return" if result["mechanisms"] else "score"
        table("By scenario", ["scenario", "success", "steps", mean_return], rows)
    _print_groups(result)

    verified = sum(r["verified"] for r in results)
    say(f"The Verifier checked and agreed with {verified:,} episodes. {result['seconds']:.0f} s.")
    for warning in result["warnings"]:
        say(f"warning: {warning}", stderr=True)


def print_training(results: list[Entry]) -> None:
    for training, how in (("privileged", "with"), ("unaided", "without")):
        if names := list(dict.fromkeys(r["agent"] for r in results if r["training"] == training)):
            say(f"Trained {how} privileged information: {', '.join(names)}.")
    if any(r["training"] for r in results):
        say()


def _print_runs(result: dict[str, Any]) -> None:
    heads = [
        *filter(None, [result["knob"]]),
        "seeds",
        "mean",
        "95% interval",
        "IQM",
        "95% interval",
    ]

    def figures(run: Entry, over: Entry, style: str, scale: int = 100) -> list[Any]:
        def points(*shares: float) -> str:
            return " to ".join(f"{scale * share:{style}}" for share in shares)

        both = [
            text
            for n in ("mean", "iqm")
            for text in (points(over[n]), points(*over[f"{n}_interval"]))
        ]
        return [*([run["value"]] if result["knob"] else []), run["count"], *both]

    runs = result["runs"]
    pairs = [(f"{d['run']} minus {d['baseline']}", d) for d in result["run_differences"]]
    if rows := [[run["run"], *figures(run, run, ".1f")] for run in runs]:
        print_table("Success over seeds, in percent", ["run", *heads], rows)
    if rows := [[name, *figures(d, d, "+.1f")] for name, d in pairs]:
        print_table("Differences paired by seed, in points", ["runs", *heads], rows)
    if not result["mechanisms"]:
        return
    if rows := [[run["run"], *figures(run, run["score"], ".3f", 1)] for run in runs]:
        print_table("Score over seeds", ["run", *heads], rows)
    if rows := [[name, *figures(d, d["score"], "+.3f", 1)] for name, d in pairs]:
        print_table("Differences in score, paired by seed", ["runs", *heads], rows)


def _print_groups(result: dict[str, Any]) -> None:
    results, is_graded = result["results"], bool(result["mechanisms"])
    groups = [
        (by, name)
        for by, named in results[0]["breakdown"].items()
        for name in named
        if by != "scenario_id"
    ]
    if groups and len(results) == 1:
        rows = [[by, n, *_figures(result["breakdown"][by][n], is_graded)] for by, n in groups]
        heads = _GRADED_FIGURES if is_graded else _FIGURES
        print_table("By group", ["by", "group", *heads], rows, left=2)
    elif groups and not result["knob"]:
        _print_across("Success", results, groups, lambda totals: percent(totals["success_rate"]))
        if is_graded:
            _print_across("Score", results, groups, lambda totals: f"{totals['score']:.3f}")


def _print_across(
    figure: str, results: list[Entry], groups: list[tuple[str, str]], cell: Callable[[Entry], str]
) -> None:
    for start in range(0, len(results), _AGENTS_ACROSS):
        some = results[start : start + _AGENTS_ACROSS]
        rows = [[name, *(cell(r["breakdown"][by][name]) for r in some)] for by, name in groups]
        title = f"{figure} by group, continued" if start else f"{figure} by group"
        print_table(title, ["group", *(r["agent"] for r in some)], rows)


def _figures(totals: Entry, is_graded: bool) -> list[str]:
    cost = f"{totals['mean_cost']:.1f}"
    return [
        percent(totals["success_rate"]),
        percent_range(totals["success_interval"]),
        *([*_score(totals), cost] if is_graded else [cost, percent(totals["progress_rate"])]),
        percent(totals["hypothesis_accuracy"]),
        percent(totals["invalid_action_rate"]),
    ]


def _score(totals: Entry) -> tuple[str, str]:
    """The mean, and how far its 95% interval reaches."""
    mean, ends = totals["score"], totals["score_interval"]
    return f"{mean:.3f}", f"{max(abs(end - mean) for end in ends):.3f}" if ends else "-"


def _scenario_figures(totals: Entry) -> list[str]:
    wins = f"{totals['wins']:,} of {totals['episodes']:,}"
    return [wins, f"{totals['mean_steps']:.1f}", f"{totals['mean_return']:.3f}"]


def _model_figures(entry: Entry) -> dict[str, str]:
    counts = {
        "inter-\nventions": "interventions",
        "attempts\ncut off": "endpoint_errors",
        "replies\ncut": "cut_replies",
        "failed\nrequests": "failed_requests",
        "tokens\nin": "prompt_tokens",
        "tokens\nout": "completion_tokens",
    }
    return {
        f"pass^{entry['attempts']}": percent(entry["pass_k"][-1]),
        **{head: f"{entry[field]:,}" for head, field in counts.items()},
    }
