"""`bdr parity` and `bdr audit`: the commands that test the benchmark itself."""

from typing import Annotated, Any

import typer
from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.output import (
    JsonFlag,
    percent,
    percent_range,
    print_json,
    print_table,
    progress_bar,
    say,
)


def parity(
    steps: Annotated[int, Option("--steps", "-n", help="Steps to compare, in all.")] = 1_000_000,
    tier: Annotated[
        list[str] | None,
        Option(
            help="A tier, a config or a scenario file; repeatable. Default: easy to very_hard. "
            "Or `sizes`: from 4 to 256 components, with cycles and padding."
        ),
    ] = None,
    seed: Annotated[int, Option(help="Seeds the scenarios and the players.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare the JAX core with the NumPy reference, field by field at every step."""
    from bdr_jax.core.config import CLASSIC_TIERS
    from bdr_jax.validity.parity.run import check_parity

    use_compile_cache()
    with progress_bar("Comparing", steps) as advance:
        result = check_parity(steps, seed, tier or tuple(CLASSIC_TIERS), advance)
    if as_json:
        print_json(result.to_dict())
    else:
        reached = [
            [group, f"{sum(map(bool, cases.values()))} of {len(cases)}", f"{min(cases.values()):,}"]
            for group, cases in result.coverage.items()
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


def audit(
    tier: Annotated[str, Option(help="A tier, a config or a scenario file.")] = "hard",
    episodes: Annotated[
        int, Option("--episodes", "-n", help="Episodes behind each success rate.")
    ] = 4096,
    check: Annotated[
        list[str] | None,
        Option(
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
    use_compile_cache()
    with progress_bar("Auditing", 1) as advance:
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
        if broken:
            say(f"{broken} of the bounds broke; --json has the details.")
        else:
            say("Every bound holds.")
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
