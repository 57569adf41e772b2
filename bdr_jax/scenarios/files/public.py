"""Where the public scenarios are: one file each, named after its id."""

from pathlib import Path

import bdr_scenarios

FOLDER = Path(bdr_scenarios.__file__).parent
SCHEMA_PATH = FOLDER / "schema.json"
GROUPS = {"incidents": ("nginx_crash", "disk_full", "network_broken")}


def public_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.json")) if path != SCHEMA_PATH}
