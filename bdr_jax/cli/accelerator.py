"""`bdr accelerator`: tries the device that is there, and writes a report to send."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from bdr_jax.cli.output import OverwriteFlag, percent, say
from bdr_jax.errors import InputError
from bdr_jax.files import atomic_path

_ONLY_A_CPU = (
    "JAX sees only a CPU, so this report will say nothing of a GPU or a TPU. If there is one, run "
    "`make accelerator EXTRAS=cuda` or `EXTRAS=tpu`, with JAX_PLATFORMS unset."
)


def accelerator(
    out: Annotated[
        Path | None, typer.Option(help="The report. Default: accelerator-report-DATE-TIME.json.")
    ] = None,
    stage: Annotated[
        list[str] | None, typer.Option(help="parity, bench or train; repeatable. Default: all.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time that the stages share.")] = 9,
    tiny: Annotated[bool, typer.Option("--tiny", help="Sizes that only try the command.")] = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Run parity, the bench and a short training on this device, and write one report."""
    from bdr_jax.validity.bench.accelerator_report import STAGES, make_report

    if not 0 < minutes <= 1440:
        raise InputError(f"minutes: expected a number above 0 and at most 1440, got {minutes}")
    out = out or Path(time.strftime("accelerator-report-%Y%m%d-%H%M%S.json", time.gmtime()))
    stages = [name.lower() for name in stage or STAGES]
    with atomic_path(out, overwrite) as scratch:  # Around the work, so a bad path fails at once.
        report = make_report(
            stages, 60 * minutes, tiny, lambda command: say(f"Running {command}"), _show
        )
        scratch.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    say(f"Wrote {out}. Nothing was uploaded: please read it, and send it to the maintainers.")
    raise typer.Exit(0 if report["ok"] else 1)


def _show(name: str, outcome: dict[str, Any]) -> None:
    result = outcome["result"]
    if not outcome["ok"]:
        say(f"{name} FAILED: {outcome['problem']}", stderr=True)
        mismatch = [json.dumps(result["mismatch"])] if result and result.get("mismatch") else []
        for line in outcome["log"] + mismatch:
            say(f"  {line}", stderr=True)
        return
    say(f"{name}: {_summary(name, result)} ({outcome['seconds']:.0f} s)")
    if name == "device" and result["platform"] == "cpu":
        say(_ONLY_A_CPU, stderr=True)


def _summary(name: str, result: dict[str, Any]) -> str:
    match name:
        case "device":
            return f"{result['count']} x {result['kind']}"
        case "parity":
            return f"no mismatch in {result['steps']:,} steps"
        case "bench":
            return f"{result['results'][0]['steps_per_second']:,.0f} steps a second"
    success = percent(result["seeds"][0]["validation_success_rate"])
    return f"{result['steps_per_second']:,.0f} steps a second, success on validation {success}"
