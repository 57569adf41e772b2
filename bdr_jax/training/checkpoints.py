"""Checkpoints: orbax files and a manifest of their digests. Each appears whole or not at all."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from bdr_jax.errors import InputError
from bdr_jax.files import read_json
from bdr_jax.training import hosts, migration
from bdr_jax.training.trainer import StageTrainer, TrainingState

CHECKPOINT_VERSION = 2
KEPT = 2
_MANIFEST = "checkpoint.json"


@dataclass
class Position:
    """How far a run has come."""

    updates: int = 0
    training_seconds: float = 0.0
    compile_seconds: float = 0.0
    evaluation_seconds: float = 0.0


@dataclass(frozen=True)
class Checkpoints:
    """Every host has to call the methods, and to see the same folder."""

    folder: Path

    def save(self, state: TrainingState, position: Position) -> None:
        partial = self.folder / "partial"
        hosts.leader_does(shutil.rmtree, partial, True)
        with ocp.StandardCheckpointer() as checkpointer:
            checkpointer.save(partial.absolute() / "state", _by_name(state))
        hosts.leader_does(self._publish, partial, position)

    def latest(self) -> Position | None:
        if not (saved := self._saved()):
            return None
        try:
            return _checked_position(saved[-1])
        except InputError as error:
            earlier = f"the checkpoint {saved[-2].name}" if len(saved) > 1 else "the start"
            raise InputError(
                f"{saved[-1]}: cannot resume from this checkpoint: {error}. "
                f"Move it away to resume from {earlier}"
            ) from None

    def restore(self, position: Position, trainer: StageTrainer) -> TrainingState:
        template, path = trainer.template(), self._path(position).absolute()
        wanted, is_old = _by_name(template), read_json(path / _MANIFEST)["version"] == 1
        try:
            with ocp.StandardCheckpointer() as checkpointer:
                # A restore that fails halfway leaves reads behind, which print tracebacks later.
                stored = checkpointer.metadata(path / "state").item_metadata
                asked = migration.arrays_of_version_1(wanted, stored) if is_old else wanted
                for name, leaf in asked.items():
                    if stored[name].shape != leaf.shape:
                        raise ValueError(f"{name} has the shape {stored[name].shape}")
                found = checkpointer.restore(path / "state", asked)
        except (ValueError, KeyError) as error:
            raise InputError(
                f"{self._path(position)}: its arrays do not fit the settings in run.json: "
                f"{str(error).splitlines()[0]}"
            ) from None
        if is_old:
            found = migration.from_version_1(found, wanted, trainer.stage.config)
        return jax.tree.unflatten(jax.tree.structure(template), [found[name] for name in wanted])

    def _path(self, position: Position) -> Path:
        return self.folder / f"{position.updates:010}"

    def _saved(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]" * 10))

    def _publish(self, partial: Path, position: Position) -> None:
        manifest = {"version": CHECKPOINT_VERSION, **asdict(position), "files": _digests(partial)}
        (partial / _MANIFEST).write_text(json.dumps(manifest, indent=1))
        partial.rename(self._path(position))
        for old in self._saved()[:-KEPT]:
            shutil.rmtree(old.rename(partial))  # Renamed first, so that no half of it is left.


def _by_name(state: TrainingState) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _digests(checkpoint: Path) -> dict[str, str]:
    digests = {}
    for path in sorted((checkpoint / "state").rglob("*")):
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            digests[path.relative_to(checkpoint).as_posix()] = digest.hexdigest()
    return digests


def _checked_position(checkpoint: Path) -> Position:
    manifest = read_json(checkpoint / _MANIFEST)
    try:
        version, listed = manifest.pop("version"), dict(manifest.pop("files"))
        if version not in (1, CHECKPOINT_VERSION):
            raise InputError(
                f"it has version {version!r}, but this release reads 1 to {CHECKPOINT_VERSION}"
            )
        position = Position(
            **{name: type(zero)(manifest[name]) for name, zero in asdict(Position()).items()}
        )
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"its {_MANIFEST} is damaged") from None
    if position.updates != int(checkpoint.name):
        raise InputError(f"its {_MANIFEST} is that of update {position.updates}")
    found = _digests(checkpoint)
    for name, digest in listed.items():
        if found.get(name) != digest:
            raise InputError(f"{name} is {'damaged' if name in found else 'missing'}")
    return position
