"""`bdr sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bdr_jax.cli.output import (
    JsonFlag,
    OverwriteFlag,
    percent,
    percent_range,
    print_json,
    print_table,
    progress_bar,
    say,
)
from bdr_jax.errors import InputError


def sweep(
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="random, blind, alarm, script, no-recovery, ppo, bayes, oracle, the folder of a "
            "run, or your own as module:name. Repeat it to compare. Default: the whole ladder."
        ),
    ] = None,
    tier: Annotated[
        str | None,
        typer.Option(
            help="easy, medium, hard, very_hard, a config or a scenario file. "
            "Default: hard, or the run's."
        ),
    ] = None,
    split: Annotated[
        str, typer.Option(help="train, validation, test, shifted, hidden or public.")
    ] = "test",
    episodes: Annotated[
        int | None,
        typer.Option("--episodes", "-n", help="Default: 1,000, or each scenario of a file once."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the agent, and the train split.")] = 0,
    observation: Annotated[
        str | None, typer.Option(help="ledger or stream. Default: ledger, or the run's.")
    ] = None,
    vary: Annotated[
        str | None,
        typer.Option(
            help="delay, noise, sensor_price or budget; with values, as budget=60,80,100."
        ),
    ] = None,
    regret: Annotated[
        int, typer.Option(help="Episodes to pair with bayes and the Oracle; 0 skips them.")
    ] = 256,
    verify: Annotated[
        str, typer.Option(help="Episodes of each agent for the Verifier to check, or 'all'.")
    ] = "64",
    secret_file: Annotated[
        Path | None, typer.Option(help="The secret of the hidden split.")
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(help="Write a row per episode to this .parquet or .csv file.")
    ] = None,
    trajectories: Annotated[
        Path | None, typer.Option(help="Write every episode, hidden half included, to this file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Score agents on a split of scenarios."""
    from bdr_jax.evaluation.players import LADDER
    from bdr_jax.evaluation.sweep import sweep as run_sweep

    knob, values = _variation(vary)
    with progress_bar("Sweeping", 1) as advance:
        result = run_sweep(
            agent or LADDER,
            tier,
            split=split.lower(),
            episodes=episodes,
            seed=seed,
            observation=observation and observation.lower(),
            vary=knob,
            values=values,
            regret=regret,
            verify=_verified(verify),
            secret_file=secret_file,
            rows=rows,
            trajectories=trajectories,
            overwrite=overwrite,
            on_progress=advance,
        )
    if as_json:
        print_json(result)
    else:
        _print_tables(result)


def _variation(text: str | None) -> tuple[str | None, list[float] | None]:
    if text is None or "=" not in text:
        return text, None
    knob, _, listed = text.partition("=")
    try:
        return knob, [float(value) for value in listed.split(",")]
    except ValueError:
        raise InputError(
            f"vary: expected numbers with commas between them, got {listed!r}"
        ) from None


def _verified(text: str) -> int | str:
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise InputError(f"verify: expected a number of episodes or 'all', got {text!r}")
    return int(text)


def _print_tables(result: dict[str, Any]) -> None:
    results, knob = result["results"], result["knob"]
    heads = ["agent", *([knob] if knob else [])]

    def head(each: dict[str, Any]) -> list[object]:
        return [each["agent"], *([each["value"]] if knob else [])]

    title = f"Tier {result['tier']}, split {result['split']}, {result['episodes']:,} episodes"
    if result["secret_fingerprint"]:
        title += f", secret fingerprint {result['secret_fingerprint']}"
    references = list(results[0]["regret"])
    columns = [*heads, *_FIGURES, *(f"regret\n{name}" for name in references)]
    rows = [
        [
            *head(r),
            *_figures(r),
            *(percent(r["regret"][name]["success"]["mean"]) for name in references),
        ]
        for r in results
    ]
    print_table(title, columns, rows)

    modes = [mode.replace("_", "\n", 1).replace("_", " ") for mode in results[0]["failure_modes"]]
    lost = [[*head(r), *(f"{count:,}" for count in r["failure_modes"].values())] for r in results]
    print_table("Episodes lost, by cause", [*heads, *modes], lost)

    groups = [(by, name) for by, named in results[0]["breakdown"].items() for name in named]
    if len(results) == 1:
        rows = [[by, name, *_figures(result["breakdown"][by][name])] for by, name in groups]
        print_table("By group", ["by", "group", *_FIGURES], rows, left=2)
    elif not knob:
        rows = [
            [name, *(percent(r["breakdown"][by][name]["success_rate"]) for r in results)]
            for by, name in groups
        ]
        print_table("Success by group", ["group", *(r["agent"] for r in results)], rows)

    if references:
        paired = results[0]["regret"][references[0]]["episodes"]
        say(f"Regret is the success given up, on the first {paired:,} episodes.")
    verified = sum(r["verified"] for r in results)
    say(f"The Verifier checked and agreed with {verified:,} episodes. {result['seconds']:.0f} s.")


_FIGURES = ("success", "95% interval", "cost", "progress", "right\nsite")


def _figures(totals: dict[str, Any]) -> list[object]:
    return [
        percent(totals["success_rate"]),
        percent_range(totals["success_interval"]),
        f"{totals['mean_cost']:.1f}",
        percent(totals["progress_rate"]),
        percent(totals["hypothesis_accuracy"]),
    ]
