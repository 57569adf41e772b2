"""The first and the last line of a file."""

import hashlib
from typing import Any

from bdr_jax.core.tables import TASK_ID
from bdr_jax.errors import InputError
from bdr_jax.trajectories import checks
from bdr_jax.trajectories.comparison import check_digest
from bdr_jax.versions import RULES_VERSION

FORMAT = "bdr-trajectories"
FORMAT_VERSION = 1
MAX_LINE_LENGTH = 4 * 2**20  # The longest episode that the rules allow takes a tenth of it.

HEADER = {
    "format": FORMAT,
    "format_version": FORMAT_VERSION,
    "task_id": TASK_ID,
    "rules_version": RULES_VERSION,
}

_version = checks.whole(1, checks.INT32[1])
_check_header = checks.object_of(
    {
        "format": checks.text,
        "format_version": _version,
        "task_id": checks.text,
        "rules_version": _version,
    }
)
check_closing = checks.object_of(
    {
        "end": checks.one_of([FORMAT]),
        "episodes": checks.whole(0, 2**53),
        "digest": check_digest,
    }
)


def check_header(header: Any) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f'not a trajectory file: its first line must have "format": "{FORMAT}"')
    # The version comes first, because a newer format may have other fields.
    version = header.get("format_version")
    _version(version, "format_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"format_version: the file has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade bdr-jax"
        )
    _check_header(header, "")
    for field in ("task_id", "rules_version"):
        if header[field] != HEADER[field]:
            raise InputError(
                f"{field}: the file was played under other rules ({checks.shown(header[field])}, "
                f"and this release has {checks.shown(HEADER[field])}); "
                "open it with the release that wrote it"
            )


class Closing:
    """The last line, built up episode by episode. Its digest fixes their order."""

    def __init__(self) -> None:
        self._episodes = 0
        self._hash = hashlib.sha256()

    def add(self, digest: str) -> None:
        self._episodes += 1
        self._hash.update(digest.encode())

    def to_dict(self) -> dict[str, Any]:
        return {"end": FORMAT, "episodes": self._episodes, "digest": self._hash.hexdigest()}
