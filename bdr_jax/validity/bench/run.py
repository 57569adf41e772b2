"""What `bdr bench` measures, and which figures it sets against each other."""

import functools
import platform
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax

from bdr_jax.api import make_batched
from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import CLASSIC_TIERS
from bdr_jax.core.env import Env, make
from bdr_jax.limits import OneOf, check_count
from bdr_jax.scenarios.lookup import TierLike, single_environment
from bdr_jax.validity.bench import rivals, subjects
from bdr_jax.validity.bench.timing import Subject, in_turn

PARTS = ("rivals", "sources", "oracle", "limits", "adapters", "tiers", "batches", "sizes")
BATCH_SIZES = (1, 16, 256, 4096, 65_536)
SYSTEM_SIZES = (16, 64, 256)

_CORE = "make_batched"
_PACKED = "make_batched, packed"
_SLOW_SHARE = 8  # A rival this much slower than the others runs this much less.


class _Entry(NamedTuple):
    name: str
    build: Callable[[], Subject]
    needs: str | None = None  # A module that may be missing.


def bench(
    tier: TierLike,
    num_envs: int,
    steps: int,
    repeats: int,
    parts: Sequence[str] = PARTS,
    on_progress: Callable[[float], None] = lambda share: None,
) -> dict[str, Any]:
    """What needs a library that is not installed is named under `skipped`."""
    check_count("steps", steps)
    check_count("repeats", repeats)
    for part in parts:
        OneOf(PARTS, "part").check("part", part)
    groups = _entries(BatchedEnv(single_environment(tier), num_envs), steps)
    entries = [entry for part in groups if part in ("core", *parts) for entry in groups[part]]
    present = [entry for entry in entries if not entry.needs or find_spec(entry.needs)]

    built = []
    for entry in present:
        jax.clear_caches()  # Or a compile time would leave out the tracing that an earlier one did.
        built.append(entry.build())
        on_progress(0.5 / len(present))
    timings = in_turn(built, repeats, lambda: on_progress(0.5 / repeats))
    results = [{"name": entry.name, **own} for entry, own in zip(present, timings, strict=True)]
    return {
        "tier": str(tier),
        "num_envs": num_envs,
        "steps": steps,
        "repeats": repeats,
        "device": f"{jax.devices()[0].device_kind} ({platform.machine()})",
        "jax": jax.__version__,
        "results": [
            each | {"ratio": each["steps_per_second"] / results[0]["steps_per_second"]}
            for each in results
        ],
        "skipped": [entry.name for entry in entries if entry not in present],
    }


def _entries(batch: BatchedEnv, steps: int) -> dict[str, list[_Entry]]:
    env, size = batch.env, batch.num_envs
    packed = BatchedEnv(env, size, packed=True)
    planned = functools.cache(lambda: subjects.oracle_actions(batch, steps))

    def played(name: str, env: Env, size: int) -> _Entry:
        return _Entry(name, lambda: subjects.random_play(BatchedEnv(env, size), steps))

    def from_pool() -> Subject:
        return subjects.random_play(make_batched(subjects.pool_of(env), size), steps)

    def gymnax(name: str) -> _Entry:
        return _Entry(f"gymnax {name}", lambda: rivals.gymnax_named(name, size, steps), "gymnax")

    few_steps = max(steps // _SLOW_SHARE, 1)
    return {
        "core": [
            played(_CORE, env, size),
            _Entry(_PACKED, lambda: subjects.random_play(packed, steps)),
        ],
        "sources": [_Entry(f"{_CORE}, pool", from_pool)],
        "oracle": [
            _Entry(f"{_CORE}, Oracle", lambda: subjects.oracle_play(batch, steps, planned())),
            _Entry(f"{_PACKED}, Oracle", lambda: subjects.oracle_play(packed, steps, planned())),
        ],
        "rivals": [
            gymnax("CartPole-v1"),
            gymnax("Breakout-MinAtar"),
            _Entry("pgx Leduc hold'em", lambda: rivals.leduc(size, steps), "pgx"),
            _Entry("xminigrid DoorKey-8x8", lambda: rivals.door_key(size, steps), "xminigrid"),
            _Entry("jumanji Minesweeper", lambda: rivals.minesweeper(size, few_steps), "jumanji"),
        ],
        "limits": [
            _Entry("writing the output alone", lambda: subjects.writing_alone(batch, steps)),
            _Entry("NumPy reference", lambda: subjects.reference(env, steps)),
        ],
        "adapters": [
            _Entry("gymnax adapter", lambda: subjects.gymnax_adapter(env, size, steps), "gymnax"),
            _Entry(
                "Gymnasium vector", lambda: subjects.gymnasium_vector(env, size, steps), "gymnasium"
            ),
            _Entry("Gymnasium single", lambda: subjects.gymnasium_single(env, steps), "gymnasium"),
        ],
        "tiers": [
            played(f"{_CORE}, {name}", make(config), size)
            for name, config in CLASSIC_TIERS.items()
            if config != env.config
        ],
        "sizes": [
            _Entry(
                f"{_PACKED}, {components} components, {source}",
                functools.partial(subjects.of_size, env, components, source, size, steps),
                "pydantic" if source == "file" else None,
            )
            for source in ("file", "generator")
            for components in SYSTEM_SIZES
        ],
        "batches": [
            played(f"{_CORE}, batch of {other:,}", env, other)
            for other in BATCH_SIZES
            if other != size
        ],
    }
