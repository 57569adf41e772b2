"""Scenario files and config files, as `docs/scenarios.md` describes them.

The public scenarios are one file each, named after its id. No module of this folder is imported
here, because pydantic must load only when a file does.
"""

from pathlib import Path

import bdr_scenarios

FOLDER = Path(bdr_scenarios.__file__).parent
SCHEMA_PATH = FOLDER / "schema.json"
GROUPS = {"incidents": ("nginx_crash", "disk_full", "network_broken")}


def public_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.json")) if path != SCHEMA_PATH}
