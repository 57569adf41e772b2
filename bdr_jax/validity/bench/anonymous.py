"""Takes out of a report whatever tells who ran it, and where."""

import getpass
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_SECRET_NAME = re.compile("SECRET|TOKEN|KEY|PASSW|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Shorter values are switches, such as `1`, which any message may hold.
_PLACES = {
    r"\b\w+://\S+": "[url]",
    r"(?<=['\"])(?:~?/|[A-Za-z]:\\)[^'\"\n]+": "[path]",  # In quotes, it may hold spaces.
    r"(?<![\w/])(?:~?/|[A-Za-z]:\\)[^\s'\",:)]+": "[path]",
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b": "[address]",
}


def anonymous(text: str) -> str:
    """For free text, such as a library's error."""
    secrets = [
        value
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    with suppress(RuntimeError):  # There is no home folder.
        if Path.home().name:  # It goes first, since a space in it would end a path early.
            text = text.replace(str(Path.home()), "~")
    for pattern, label in _PLACES.items():
        text = re.sub(pattern, label, text)
    for name in filter(None, _names()):
        whole = rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
        text = re.sub(whole, "[name]", text, flags=re.IGNORECASE)
    return text


def without_paths(result: Any) -> Any:
    """A command's JSON, less the members by which `bdr train` names its files."""
    if isinstance(result, list):
        return [without_paths(each) for each in result]
    if isinstance(result, dict):
        return {k: without_paths(v) for k, v in result.items() if k not in ("out", "policy")}
    return result


def _names() -> list[str]:
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    return names
