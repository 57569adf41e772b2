"""All that each engine shows at each step, as columns that can be compared in bulk.

A *frame* is one moment of one episode: its reset, or one step. A *column* holds one leaf, such as
`state.queue.due`, for many frames.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bdr_jax.core import stored
from bdr_jax.core.env import Env
from bdr_jax.core.rows import from_rows, to_rows
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.storage import narrowed, with_fixed_terms, without_fixed_terms
from bdr_jax.reference.game import Game
from bdr_jax.reference.snapshot import snapshot

Frame = dict[str, Any]
Columns = dict[str, np.ndarray]

FLOAT_TOLERANCE = 1e-6  # The core rounds to float32. A tick's charge is hundreds of times this.


class Difference(NamedTuple):
    frame: int
    field: str
    core: Any
    reference: Any


def reference_frame(game: Game, reward: float) -> Frame:
    return {
        "state": snapshot(game),
        "timestep": {
            "observation": game.observation(),
            "action_mask": game.mask(),
            "reward": reward,
            "terminated": game.terminated,
            "truncated": game.truncated,
        },
        "report": game.report(),
    }


def reference_columns(frames: Sequence[Frame], scenarios: Scenario) -> Columns:
    """`scenarios` has a row for each frame: the core's state must carry its scenario unchanged."""
    return _stacked(frames, "") | _leaves({"state": {"scenario": scenarios}})


def core_replayer(env: Env) -> Callable[[Scenario, np.ndarray], Frame]:
    """From E scenarios and actions [E, T] to the core's frames, with leading axes [E, T + 1]."""

    def frame(state: Any, timestep: Any) -> Frame:
        return {"state": state, "timestep": timestep, "report": env.report(state)}

    def advance(state: Any, action: jax.Array) -> tuple[Any, Frame]:
        state, timestep = env.step(state, action)
        return state, frame(state, timestep)

    @jax.jit
    @jax.vmap
    def play(scenario: Scenario, actions: jax.Array) -> tuple[Frame, Frame]:
        state, timestep = env.reset(scenario)
        return frame(state, timestep), jax.lax.scan(advance, state, actions)[1]

    return functools.partial(_joined, play)


def batch_replayer(env: Env) -> Callable[[Scenario, np.ndarray], Frame]:
    """The same by the code of `make_batched`, whose frames mean nothing past an episode's end."""
    knobs, settings = env._knobs, env._settings

    def frame(batch: State, paid: jax.Array) -> Frame:
        timestep = stored.standing(knobs, settings, batch, paid)
        state = with_fixed_terms(to_rows(batch), timestep.observation.terms)
        return {"state": state, "timestep": timestep, "report": env.report(state)}

    def advance(carry: Any, actions: jax.Array) -> tuple[Any, Frame]:
        return stored.play_all(knobs, settings, carry[0], actions), frame(*carry)

    @jax.jit
    def play(scenarios: Scenario, actions: jax.Array) -> Frame:
        start = jax.vmap(lambda scenario: env.reset(scenario)[0])(scenarios)
        first = (
            narrowed(from_rows(without_fixed_terms(start))),
            jnp.zeros(len(actions), jnp.float32),
        )
        return jax.lax.scan(advance, first, actions.T)[1]

    def replay(scenarios: Scenario, actions: np.ndarray) -> Frame:
        return jax.tree.map(
            lambda leaf: np.swapaxes(np.asarray(leaf), 0, 1), play(scenarios, actions)
        )

    return replay


def _joined(play: Callable[..., Any], scenarios: Scenario, actions: np.ndarray) -> Frame:
    # Joined on the host: in XLA, a kernel for each leaf adds a third to the compile time.
    first, later = jax.device_get(play(scenarios, actions))
    return jax.tree.map(lambda a, b: np.concatenate([a[:, None], b], axis=1), first, later)


def core_columns(frames: Frame, episodes: np.ndarray, steps: np.ndarray) -> Columns:
    """The chosen frames of a replay. The pytree names the columns, so none can be forgotten."""
    chosen = jax.tree.map(lambda leaf: leaf[episodes, steps], frames)
    report = {
        f"report.{name}": np.broadcast_to(values, len(steps))
        for name, values in chosen.pop("report").to_dict().items()
    }
    return _leaves(chosen) | report


def first_difference(core: Columns, reference: Columns) -> Difference | None:
    """The one in the earliest frame. A field that only one side has is a difference too."""
    found = [
        _first_in_column(field, core.get(field), reference.get(field)) for field in core | reference
    ]
    return min(filter(None, found), key=lambda difference: difference.frame, default=None)


def _first_in_column(
    field: str, core: np.ndarray | None, reference: np.ndarray | None
) -> Difference | None:
    if core is None or reference is None or core.shape != reference.shape:
        return Difference(0, field, _layout(core), _layout(reference))
    if core.dtype.kind == "f":
        same = np.isclose(core, reference, rtol=FLOAT_TOLERANCE, atol=FLOAT_TOLERANCE)
    else:
        same = core == reference
    if same.all():
        return None
    place = tuple(np.argwhere(~same)[0].tolist())
    frame, *index = place
    name = f"{field}{index}" if index else field
    return Difference(frame, name, core[place].item(), reference[place].item())


def _layout(column: np.ndarray | None) -> str:
    return "absent" if column is None else f"shape {column.shape[1:]}"


def _leaves(tree: Any) -> Columns:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _stacked(frames: Sequence[Frame], prefix: str) -> Columns:
    columns: Columns = {}
    for name, example in frames[0].items():
        values = [frame[name] for frame in frames]
        if isinstance(example, dict):
            columns |= _stacked(values, f"{prefix}{name}.")
        elif example is not None:
            columns[prefix + name] = np.array(values)
    return columns
