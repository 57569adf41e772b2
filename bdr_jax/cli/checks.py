"""`bdr parity`, `bdr bench` and `bdr audit`: the commands that test the benchmark itself."""

import os
from typing import Annotated, Any

import typer

from bdr_jax.cli.compile_cache import compile_cache
from bdr_jax.cli.output import (
    JsonFlag,
    percent,
    percent_range,
    print_json,
    print_table,
    progress_bar,
    say,
)
from bdr_jax.errors import InputError, install_hint
from bdr_jax.validity.bench.stderr import captured_stderr


def parity(
    steps: Annotated[
        int, typer.Option("--steps", "-n", help="Steps to compare, in all.")
    ] = 1_000_000,
    tier: Annotated[
        list[str] | None,
        typer.Option(
            help="A tier, a config or a scenario file; repeatable. Default: all four tiers."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the scenarios and the players.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare the JAX core with the NumPy reference, field by field at every step."""
    from bdr_jax.core.config import TIERS
    from bdr_jax.validity.parity.run import check_parity

    with compile_cache(), progress_bar("Comparing", steps) as advance:
        result = check_parity(steps, seed, tier or tuple(TIERS), advance)
    if as_json:
        print_json(result.to_dict())
    else:
        reached = [
            [
                group,
                f"{sum(map(bool, counts.values()))} of {len(counts)}",
                f"{min(counts.values()):,}",
            ]
            for group, counts in result.coverage.items()
        ]
        print_table("Coverage", ["group", "reached", "rarest"], reached)
        if result.missing_coverage:
            say(f"Never reached: {', '.join(result.missing_coverage[:12])}")
        if bad := result.mismatch:
            modes = f"{bad.observation}, {bad.reward}, {bad.source}"
            say(f"MISMATCH in {bad.tier} ({modes}), episode {bad.episode}")
            say(f"step {bad.step}, {bad.field}: core {bad.core}, reference {bad.reference}")
            say(f"actions: {list(bad.actions)}")
        else:
            say(f"No mismatch in {result.steps:,} steps of {result.episodes:,} episodes.")
    raise typer.Exit(0 if result.ok else 1)


def bench(
    context: typer.Context,
    tier: Annotated[str, typer.Option(help="A tier, a config file or a scenario.")] = "hard",
    num_envs: Annotated[
        int,
        typer.Option(
            help="Environments in the batch. With --target, the default is 65536 for a step, "
            "16384 for PPO and 4096 for a sweep."
        ),
    ] = 4096,
    steps: Annotated[int, typer.Option(help="Steps in each timed scan.")] = 128,
    repeats: Annotated[int, typer.Option(help="Timed scans of each environment.")] = 15,
    part: Annotated[
        list[str] | None,
        typer.Option(
            help="What to set beside make_batched: rivals, sources, oracle, limits, adapters, "
            "tiers or batches. With --target, what to count: step, sources, rivals, ppo or sweep. "
            "Repeatable. Default: all."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(help="h100: time nothing, but compile for that GPU and count. Needs no GPU."),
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
        from bdr_jax.validity.bench.kernels import PARTS, count_kernels

    parts = [name.lower() for name in part or PARTS]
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


def audit(
    tier: Annotated[str, typer.Option(help="A tier, a config or a scenario file.")] = "hard",
    episodes: Annotated[
        int, typer.Option("--episodes", "-n", help="Episodes behind each success rate.")
    ] = 4096,
    check: Annotated[
        list[str] | None,
        typer.Option(
            help="ladder, ablations, calibration, farming, leaks, classifier or overlap; "
            "repeatable. Default: all."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check that shortcuts fail, that an honest agent wins, and that nothing leaks."""
    from bdr_jax.validity.audit.run import CHECKS
    from bdr_jax.validity.audit.run import audit as run_audit

    checks = [name.lower() for name in check or CHECKS]
    with compile_cache(), progress_bar("Auditing", 1) as advance:
        result = run_audit(tier, episodes=episodes, checks=checks, on_progress=advance)
    if as_json:
        print_json(result)
    else:
        findings = result["findings"]
        for name in dict.fromkeys(finding["tier"] for finding in findings):
            rows = [_audit_row(finding) for finding in findings if finding["tier"] == name]
            title = f"Audit of {name}, {result['episodes']:,} episodes"
            print_table(title, ["figure", "value", "95% interval", "bound", ""], rows)
        broken = sum(not finding["ok"] for finding in findings)
        say(
            f"{broken} of the bounds broke; --json has the details."
            if broken
            else "Every bound holds."
        )
    raise typer.Exit(0 if result["ok"] else 1)


def _audit_row(finding: dict[str, Any]) -> list[object]:
    def shown(value: float) -> str:
        return percent(value) if finding["is_rate"] else f"{round(value, 3) + 0:,g}"

    interval = ""
    if finding["interval"]:
        low, high = finding["interval"]
        interval = percent_range((low, high)) if finding["is_rate"] else f"{low:.3f} to {high:.3f}"
    signs = {">=": finding["at_least"], "<=": finding["at_most"]}
    bound = " ".join(f"{sign} {shown(limit)}" for sign, limit in signs.items() if limit is not None)
    verdict = ("ok" if finding["ok"] else "BROKEN") if bound else ""
    return [finding["name"], shown(finding["value"]), interval, bound, verdict]
