"""`bdr scenarios import`: a scenario file from the files that describe a real system."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bdr_jax.cli.output import JsonFlag, OverwriteFlag, command_line, print_json, say
from bdr_jax.outputs import check_writable
from bdr_jax.scenarios.importers.formats import FORMATS
from bdr_jax.scenarios.importers.graph import counted

MOST_LINES = 30  # Of each part of the report.


def import_files(
    files: Annotated[list[Path], Argument(help="Manifests, traces or both, of one system.")],
    out: Annotated[
        Path | None, Option(help="Write this JSON or YAML scenario file; if unset, only report.")
    ] = None,
    tier: Annotated[str, Option(help="The base for costs, error rates and faults.")] = "hard",
    file_format: Annotated[
        str | None,
        Option("--format", help=f"One of {', '.join(FORMATS)}; told from the content if unset."),
    ] = None,
    infer_edges: Annotated[
        bool, Option("--infer-edges", help="Add edges from host names in variables and commands.")
    ] = False,
    root: Annotated[
        str | None, Option(help="Keep only this service and what it depends on.")
    ] = None,
    depth: Annotated[
        int | None, Option(min=1, help="Keep only what is within this many steps of --root.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a scenario file of a real system: Compose, Kubernetes, traces, Backstage, DOT or CSV."""
    from bdr_jax.core.config import Config
    from bdr_jax.scenarios.importers.imported import import_system

    Config.for_tier(tier)
    if out is not None:
        check_writable(out, overwrite)
    system = import_system(
        files, format=file_format, infer_edges=infer_edges, root=root, depth=depth
    )
    if out is not None:
        system.save(out, tier=tier, overwrite=overwrite)

    components, edges = len(system.components), len(system.edges)
    undocumented = len(system.undocumented_edges)
    report = {"read": system.read, "dropped": system.dropped, "inferred": system.inferred}
    if as_json:
        counts = {"components": components, "edges": edges, "undocumented_edges": undocumented}
        print_json(counts | report | {"warnings": system.warnings, "out": out and str(out)})
        return
    for verb, lines in report.items():
        for line in lines[:MOST_LINES]:
            say(f"{verb} {line}")
        if len(lines) > MOST_LINES:
            say(f"{verb} {len(lines) - MOST_LINES} more; --json lists them all")
    hidden = f", {undocumented} of them undocumented" if undocumented else ""
    say(f"{counted(components, 'component')} and {counted(edges, 'edge')}{hidden}")
    for warning in system.warnings:
        say(f"warning: {warning}", stderr=True)
    if out is None:
        say("wrote nothing; pass --out FILE to keep it")
        return
    say(f"wrote {out}; next, score the baselines on it, or train on it:")
    say("  " + command_line("bdr", "sweep", "--tier", str(out), "-n", "1000"))
    say("  " + command_line("bdr", "train", "--tier", str(out), "--out", "run"))
