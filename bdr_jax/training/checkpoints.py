"""A run's checkpoints. Orbax writes and rotates them, and a manifest of digests shows damage."""

import functools
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from bdr_jax.core.config import Config
from bdr_jax.core.generator.knobs import knobs_of
from bdr_jax.core.sources import id_of_key
from bdr_jax.errors import InputError
from bdr_jax.files import read_json
from bdr_jax.training.stages import TrainingState
from bdr_jax.training.trainer import StageTrainer
from bdr_jax.versions import CHECKPOINT

Arrays = dict[str, Any]  # Arrays or their shapes, by their names in a checkpoint.

_KEPT = 2
_DIGITS = 10  # A checkpoint is named by its number of updates.
_MANIFEST = "checkpoint.json"
_GAME = "players-game-"
_INPUTS = "players-inputs-"  # Earlier checkpoints hold these too, which follow from the episodes.
_KEYS, _IDS, _EPISODES = _GAME + "keys", _GAME + "scenario_ids", _GAME + "episodes-"


@dataclass
class Position:
    """How far a run has come."""

    updates: int = 0
    training_seconds: float = 0.0
    compile_seconds: float = 0.0
    evaluation_seconds: float = 0.0


class Checkpoints:
    """Every host has to call the methods, and to see the same folder."""

    def __init__(self, run: Path) -> None:
        self._folder = run / "checkpoints"

    def save(self, state: TrainingState, position: Position) -> None:
        handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
        handlers.add("state", ocp.args.StandardSave, _WithManifest(position))
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(_KEPT),
            step_format_fixed_length=_DIGITS,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,  # The policies must never be ahead of the checkpoint.
            lightweight_initialize=True,  # The older checkpoints are not read, so may be damaged.
        )
        items = ocp.args.Composite(state=ocp.args.StandardSave(_by_name(state)))
        folder = self._folder.absolute()
        with ocp.CheckpointManager(folder, options=options, handler_registry=handlers) as manager:
            manager.save(position.updates, args=items, force=True)

    def latest(self) -> Position | None:
        if not (saved := sorted(self._folder.glob("[0-9]" * _DIGITS))):
            return None
        try:
            return _checked_position(saved[-1])
        except InputError as error:
            advice = "There is no earlier one, so train into a new folder"
            if len(saved) > 1:
                advice = f"Move it away to resume from the checkpoint {saved[-2].name}"
            raise InputError(
                f"{saved[-1]}: cannot resume from this checkpoint: {error}. {advice}"
            ) from None

    def restore(self, position: Position, trainer: StageTrainer) -> TrainingState:
        template, path = trainer.template(), self._folder / f"{position.updates:0{_DIGITS}}"
        wanted, version = _by_name(template), read_json(path / _MANIFEST)["version"]
        try:
            with ocp.StandardCheckpointer() as checkpointer:
                # A restore that fails halfway leaves reads behind, which print tracebacks later.
                stored = checkpointer.handler.metadata(path.absolute() / "state")
                asked = _as_stored(wanted, stored, is_current=version == CHECKPOINT.current)
                for name, leaf in asked.items():
                    if stored[name].shape != leaf.shape:
                        raise ValueError(f"{name} has the shape {stored[name].shape}")
                found = checkpointer.restore(path.absolute() / "state", asked)
        except (ValueError, KeyError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{path}: its arrays do not fit the settings in run.json: {cause}"
            ) from None
        steps = [functools.partial(_from_version_1, wanted, trainer.stage.config)]
        found = CHECKPOINT.migrated(str(path), version, found, steps)
        return jax.tree.unflatten(jax.tree.structure(template), [found[name] for name in wanted])


class _WithManifest(ocp.StandardCheckpointHandler):
    """Adds the manifest before orbax gives the checkpoint its name, so a kill cannot part them."""

    def __init__(self, position: Position) -> None:
        super().__init__()
        self._about = {"version": CHECKPOINT.current, **asdict(position)}

    def finalize(self, directory: Any) -> None:
        """Orbax calls it on one host, once all of them have written their arrays."""
        super().finalize(directory)
        manifest = self._about | {"files": _digests(Path(directory))}
        (directory.parent / _MANIFEST).write_text(json.dumps(manifest, indent=1))


def _by_name(state: TrainingState) -> Arrays:
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _digests(state: Path) -> dict[str, str]:
    digests = {}
    for path in filter(Path.is_file, sorted(state.rglob("*"))):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digests[f"state/{path.relative_to(state).as_posix()}"] = digest.hexdigest()
    return digests


def _checked_position(checkpoint: Path) -> Position:
    manifest = read_json(checkpoint / _MANIFEST)
    if isinstance(manifest, dict):
        CHECKPOINT.check(f"{_MANIFEST}: version", manifest.get("version"))
    try:
        listed, zeros = dict(manifest["files"]), asdict(Position())
        position = Position(**{name: type(zero)(manifest[name]) for name, zero in zeros.items()})
    except (KeyError, TypeError, ValueError):
        raise InputError(f"its {_MANIFEST} is damaged") from None
    if position.updates != int(checkpoint.name):
        raise InputError(f"its {_MANIFEST} is that of update {position.updates}")
    found = _digests(checkpoint / "state")
    for name, digest in listed.items():
        if found.get(name) != digest:
            raise InputError(f"{name} is {'damaged' if name in found else 'missing'}")
    return position


def _as_stored(wanted: Arrays, stored: Any, is_current: bool) -> Arrays:
    """What to read. The episodes of an earlier version have other arrays and types."""
    rows, differing = wanted[_KEYS], (_INPUTS,) if is_current else (_INPUTS, _EPISODES, _IDS)
    others = {name: leaf for name, leaf in wanted.items() if not name.startswith(differing)}
    return others | {
        name: jax.ShapeDtypeStruct(
            wanted[name].shape if name in wanted else (*rows.shape[:2], *stored[name].shape[2:]),
            stored[name].dtype,
            sharding=rows.sharding,
        )
        for name in stored.keys()  # noqa: SIM118
        if name.startswith(differing)
    }


def _from_version_1(wanted: Arrays, config: Config, found: Arrays) -> Arrays:
    """It held episodes in narrow types, with a flat tally, and without the config's own terms."""
    fixed = vars(knobs_of(config).terms)
    terms = {f"{_EPISODES}scenario-public-terms-{name}": value for name, value in fixed.items()}
    tally = _EPISODES + "evidence-tally"

    def migrated(found: Arrays) -> Arrays:
        added = {
            tally: found[_EPISODES + "display-tally"].reshape(wanted[tally].shape),
            _IDS: id_of_key(jnp.moveaxis(found[_KEYS], -1, 0)),
        }
        arrays = terms | found | added
        return {
            name: jnp.broadcast_to(arrays[name], leaf.shape).astype(leaf.dtype)
            for name, leaf in wanted.items()
        }

    shardings = {name: leaf.sharding for name, leaf in wanted.items()}
    return jax.jit(migrated, out_shardings=shardings)(found)
