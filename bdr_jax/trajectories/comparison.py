"""The two ways in which an edit shows: against a replay, and against a digest."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from bdr_jax.trajectories.checks import satisfying, shown

_REWARD_TOLERANCE = 1e-9  # A later release may add the same terms in another order.

check_digest = satisfying(
    lambda value: isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{64}", value)),
    "64 hexadecimal digits",
)


def digest_of(content: Any) -> str:
    """SHA-256 of JSON data, whatever its key order, spacing and spelling of numbers."""
    canonical = json.dumps(_whole_floats_as_ints(content), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _whole_floats_as_ints(value: Any) -> Any:
    """Many tools save 1.0 as 1."""
    if isinstance(value, dict):
        return {key: _whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_floats_as_ints(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differences(stored: Any, fresh: Any, place: str) -> Iterator[str]:
    """Names each field that differs, and in a list the first item that does."""
    if isinstance(fresh, dict):
        for name in fresh:
            yield from differences(stored[name], fresh[name], f"{place}.{name}")
    elif isinstance(fresh, list) and len(stored) == len(fresh):
        for index, (old, new) in enumerate(zip(stored, fresh, strict=True)):
            if found := list(differences(old, new, f"{place}[{index}]")):
                yield from found
                return
    elif not _same(stored, fresh):
        yield f"{place}: stored {shown(stored)}, but the replay gives {shown(fresh)}"


def _same(stored: Any, fresh: Any) -> bool:
    if isinstance(fresh, float):
        return math.isclose(stored, fresh, rel_tol=0, abs_tol=_REWARD_TOLERANCE)
    return stored == fresh
