"""A run's metrics: JSON Lines, which are the record, and a copy for TensorBoard."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from tensorboardX import SummaryWriter

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json
from bdr_jax.outputs import write_text
from bdr_jax.versions import METRICS

METRICS_FILE = "metrics.jsonl"
_LABELS = ("version", "kind", "seed", "tier", "update", "steps")
_PER_EPISODE = {"successes": "success_rate", "returns": "mean_return", "lengths": "mean_length"}

Record = dict[str, Any]


def summarised(updates: Sequence[dict[str, np.ndarray]], row: int) -> Record:
    """The metrics of some updates, for the seed in `row`."""
    sums = {name: sum(float(each[name][row]) for each in updates) for name in updates[0]}
    episodes = int(sums.pop("episodes"))
    means: Record = {"episodes": episodes}
    for total, mean in _PER_EPISODE.items():
        means[mean] = sums[total] / episodes if episodes else None
    return means | {name: sums[name] / len(updates) for name in sums if name not in _PER_EPISODE}


class Log:
    def __init__(self, file: IO[str], boards: dict[int, SummaryWriter]) -> None:
        self._file, self._boards = file, boards
        self.latest: dict[tuple[str, int], Record] = {}  # By kind and seed.

    def write(self, record: Record) -> None:
        self._file.write(json.dumps({"version": METRICS.current, **record}, allow_nan=False) + "\n")
        self._file.flush()
        self.show(record)

    def show(self, record: Record) -> None:
        self.latest[record["kind"], record["seed"]] = record
        for name, value in record.items():
            if name not in _LABELS and isinstance(value, int | float):
                tag = f"{record['kind']}/{name}"
                self._boards[record["seed"]].add_scalar(tag, value, record["steps"])


@contextmanager
def open_log(folder: Path, seeds: range, updates: int) -> Iterator[Log]:
    """Continues after `updates`. Later lines, of a run that was killed, are about to be redone."""
    path, boards_folder = folder / METRICS_FILE, folder / "tensorboard"
    kept = _records_until(path, seeds, updates) if path.exists() else []
    write_text(path, "".join(json.dumps(record) + "\n" for record in kept), overwrite=True)
    shutil.rmtree(boards_folder, ignore_errors=True)
    with ExitStack() as stack:
        boards = {
            seed: stack.enter_context(
                # Absolute, since the writer would take a name like `s3:x` for a remote store.
                SummaryWriter(str(boards_folder.absolute() / f"seed{seed}"), flush_secs=10)
            )
            for seed in seeds
        }
        log = Log(stack.enter_context(path.open("a")), boards)
        for record in kept:
            log.show(record)
        yield log


def whole_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's place, for messages, and its value."""
    try:
        # The run may be writing the last line, or a kill may have cut it short.
        lines = path.read_bytes().split(b"\n")[:-1]
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        yield place, parse_json(line, place)


def is_logged(folder: Path, seeds: range, update: int) -> bool:
    path = folder / METRICS_FILE
    return path.exists() and any(r["update"] == update for r in _records_until(path, seeds, update))


def _records_until(path: Path, seeds: range, updates: int) -> list[Record]:
    records = []
    for place, record in whole_lines(path):
        is_whole = isinstance(record, dict) and all(name in record for name in _LABELS)
        if not is_whole or record["seed"] not in seeds or not isinstance(record["update"], int):
            raise InputError(f"{place}: this is not a line that this run wrote")
        METRICS.check(f"{place}: version", record["version"])
        if record["update"] <= updates:
            records.append(record)
    return records
