"""Small files for the importers, and what the samples of the shop must give."""

import json
from pathlib import Path
from textwrap import dedent

import bdr_jax

SAMPLES = Path(__file__).parents[1] / "scenarios" / "importers" / "samples"
SHOP = {"web>api", "api>db", "api>cache", "worker>db"}
PASSWORD = "hunter2"


def arrows(edges):
    return {f"{dependant}>{dependency}" for dependant, dependency in edges}


def saved(folder, name, content, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    text = dedent(content) if isinstance(content, str) else json.dumps(content)
    path.write_bytes(text.encode(encoding))
    return path


def imported(folder, *contents, **options):
    """The files have no suffix, so that only their content tells the format."""
    paths = [saved(folder, f"file{index}", content) for index, content in enumerate(contents)]
    return bdr_jax.import_system(paths, **options)


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def calls(*edges):
    """Jaeger's dependencies, each less frequent than the one before it."""
    pairs = (edge.split(">") for edge in edges)
    return [{"parent": a, "child": b, "callCount": 10**6 - i} for i, (a, b) in enumerate(pairs)]


def report(system):
    return "\n".join((*system.read, *system.dropped, *system.inferred, *system.warnings))
