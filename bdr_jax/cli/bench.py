"""`bdr bench` and `bdr accelerator`: the commands that measure speed."""

import json
import os
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from bdr_jax.cli.output import (
    JsonFlag,
    OverwriteFlag,
    percent,
    print_json,
    print_table,
    progress_bar,
    say,
)
from bdr_jax.errors import InputError, install_hint
from bdr_jax.limits import Real
from bdr_jax.outputs import atomic_file
from bdr_jax.printing import captured_stderr

_ONLY_A_CPU = (
    "JAX sees only a CPU, so this report will say nothing of a GPU or a TPU. If there is one, run "
    "`make accelerator EXTRAS=cuda` or `EXTRAS=tpu`, with JAX_PLATFORMS unset."
)


def bench(
    context: typer.Context,
    tier: Annotated[str, Option(help="A tier, a config file or a scenario.")] = "hard",
    num_envs: Annotated[
        int,
        Option(
            help="Environments in the batch. With --target, the default is 65536 for a step, "
            "16384 for PPO, 4096 for a sweep and 256 for search."
        ),
    ] = 4096,
    steps: Annotated[int, Option(help="Steps in each timed scan.")] = 128,
    repeats: Annotated[int, Option(help="Timed scans of each environment.")] = 15,
    part: Annotated[
        list[str] | None,
        Option(
            help="What to set beside make_batched: rivals, sources, oracle, limits, adapters, "
            "tiers, batches or sizes. With --target, what to count: step, sources, rivals, ppo, "
            "sweep or search. Repeatable. Default: all but search."
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(help="h100: time nothing, but compile for that GPU and count. Needs no GPU."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure steps per second with auto-reset, side by side with other environments."""
    if target is not None:
        for name in ("steps", "repeats"):
            if _is_given(context, name):
                raise InputError(f"{name}: nothing is timed with --target, so leave it out")
        size = num_envs if _is_given(context, "num_envs") else None
        _count_kernels(target.lower(), tier, size, part, as_json)
        return

    from bdr_jax.validity.bench.run import PARTS
    from bdr_jax.validity.bench.run import bench as run_bench

    parts = [name.lower() for name in part or PARTS]
    with progress_bar("Measuring", 1) as advance:
        result = run_bench(tier, num_envs, steps, repeats, parts, advance)
    if result["skipped"]:
        say(f"For {', '.join(result['skipped'])}, {install_hint('bench')}.", stderr=True)
    if as_json:
        print_json(result)
        return
    title = (
        f"{tier}, {num_envs:,} environments, {steps} steps, {result['device']}, JAX {result['jax']}"
    )
    columns = ["environment", "steps/s", "range", "ratio", "compile", "state", "output"]
    print_table(title, columns, [_bench_row(each) for each in result["results"]])
    say(
        "Steps/s is the median, and the ratio is to the first row. Sizes are bytes per environment."
    )


def _bench_row(result: dict[str, Any]) -> list[object]:
    def rate(value: float) -> str:
        unit, name = (1e6, "M") if value >= 1e6 else (1e3, "k")
        return f"{value / unit:.3g}{name}"

    seconds = result["compile_seconds"]
    return [
        result["name"],
        rate(result["steps_per_second"]),
        f"{rate(result['slowest'])}-{rate(result['fastest'])}",
        f"{result['ratio']:.3g}",
        "" if seconds is None else f"{seconds:.1f} s",
        *(f"{result[size]:,}" if result[size] else "" for size in ("state_bytes", "output_bytes")),
    ]


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _count_kernels(
    target: str, tier: str, num_envs: int | None, part: list[str] | None, as_json: bool
) -> None:
    # Before JAX starts. A hit in the cache, or a quieter log, would hide the compiler's alarms.
    os.environ.update(
        JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false", TF_CPP_MIN_LOG_LEVEL="1"
    )
    with captured_stderr():  # The CUDA plugin complains that there is no GPU.
        from bdr_jax.validity.bench.kernels import DEFAULT_PARTS, count_kernels

    parts = [name.lower() for name in part or DEFAULT_PARTS]
    # Lines and not a bar, since stderr is taken over during a compile.
    result = count_kernels(
        target, tier, num_envs, parts, lambda name: say(f"Compiling {name}", stderr=True)
    )
    if result["skipped"]:
        say(f"For {', '.join(result['skipped'])}, {install_hint('gymnax')}.", stderr=True)
    if as_json:
        print_json(result)
        return
    rows = [
        [
            each["name"],
            *(f"{each[count]:,}" for count in ("num_envs", "kernels", "host_waits")),
            f"{each['bytes_moved'] / 1e6:,.1f}",
            f"{each['compile_seconds']:.0f} s",
        ]
        for each in result["results"]
    ]
    columns = ["program", "environments", "kernels", "host waits", "MB moved", "compile"]
    print_table(f"{tier}, compiled for {target} by JAX {result['jax']}", columns, rows)
    say("Nothing was run. Bytes are the kernels' operands and results, with loops multiplied out.")
    for each in result["results"]:
        if each["folding_alarms"]:
            say(f"XLA warned of slow constant folding in {each['name']}.")


def accelerator(
    out: Annotated[
        Path | None, Option(help="The report. Default: accelerator-report-DATE-TIME.json.")
    ] = None,
    stage: Annotated[
        list[str] | None, Option(help="parity, bench or train; repeatable. Default: all.")
    ] = None,
    minutes: Annotated[float, Option(help="The time that the stages share.")] = 9,
    tiny: Annotated[bool, Option("--tiny", help="Sizes that only try the command.")] = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Run parity, the bench and a short training on this device, and write one report."""
    from bdr_jax.validity.bench.accelerator_report import STAGES, make_report

    Real(most=1440, positive=True).check("minutes", minutes)
    out = out or Path(time.strftime("accelerator-report-%Y%m%d-%H%M%S.json", time.gmtime()))
    stages = [name.lower() for name in stage or STAGES]
    with atomic_file(out, overwrite) as file:  # Around the work, so a bad path fails at once.
        report = make_report(
            stages, 60 * minutes, tiny, lambda command: say(f"Running {command}"), _print_stage
        )
        file.write(json.dumps(report, indent=1).encode() + b"\n")
    say(f"Wrote {out}. Nothing was uploaded: please read it, and send it to the maintainers.")
    raise typer.Exit(0 if report["ok"] else 1)


def _print_stage(name: str, outcome: dict[str, Any]) -> None:
    result = outcome["result"]
    if not outcome["ok"]:
        say(f"{name} FAILED: {outcome['problem']}", stderr=True)
        mismatch = [json.dumps(result["mismatch"])] if result and result.get("mismatch") else []
        for line in outcome["log"] + mismatch:
            say(f"  {line}", stderr=True)
        return
    say(f"{name}: {_stage_summary(name, result)} ({outcome['seconds']:.0f} s)")
    if name == "device" and result["platform"] == "cpu":
        say(_ONLY_A_CPU, stderr=True)


def _stage_summary(name: str, result: dict[str, Any]) -> str:
    match name:
        case "device":
            return f"{result['count']} x {result['kind']}"
        case "parity":
            return f"no mismatch in {result['steps']:,} steps"
        case "bench":
            return f"{result['results'][0]['steps_per_second']:,.0f} steps a second"
    success = percent(result["seeds"][0]["validation_success_rate"])
    return f"{result['steps_per_second']:,.0f} steps a second, success on validation {success}"
