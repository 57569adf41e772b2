"""All that each engine shows at each step, as columns that can be compared in bulk.

A *frame* is one moment of one episode: its reset, or one step. A *column* holds one leaf, such as
`state.queue.due`, for many frames.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.scenario import Scenario
from bdr_jax.reference.game import Game
from bdr_jax.reference.views import snapshot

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


def batch_replayer(batch: BatchedEnv) -> Callable[[jax.Array, np.ndarray], dict[str, Frame]]:
    """From a key and actions [E, T] to what a batch shows, with leading axes [E, T].

    The frames are named by which moments of an episode they cover: `before` an action is taken,
    `after` it but ahead of any reset, and at the `end`.
    """

    def advance(carry: Any, actions: jax.Array) -> tuple[Any, dict[str, Frame]]:
        state, shown = carry
        episodes = batch.episodes(state)
        state, ts = batch.step(state, actions)
        signals = {name: getattr(ts, name) for name in ("reward", "terminated", "truncated")}
        return (state, _shown(ts)), {
            "before": {"state": episodes, "timestep": shown},
            "after": {
                "timestep": {"observation": ts.final_observation, **signals},
                "scenario_id": ts.scenario_id,
            },
            "end": {"report": ts.report},
        }

    play = jax.jit(lambda start, actions: jax.lax.scan(advance, start, actions.T)[1])

    def replay(key: jax.Array, actions: np.ndarray) -> dict[str, Frame]:
        state, first = batch.reset(key)
        frames = play((state, _shown(first)), actions)
        return jax.tree.map(lambda leaf: np.swapaxes(np.asarray(leaf), 0, 1), frames)

    return replay


def _shown(timestep: TimeStep) -> Frame:
    return {"observation": timestep.observation, "action_mask": timestep.action_mask}


def _joined(play: Callable[..., Any], scenarios: Scenario, actions: np.ndarray) -> Frame:
    # Joined on the host: in XLA, a kernel for each leaf adds a third to the compile time.
    first, later = jax.device_get(play(scenarios, actions))
    return jax.tree.map(lambda a, b: np.concatenate([a[:, None], b], axis=1), first, later)


def core_columns(frames: Frame, episodes: np.ndarray, steps: np.ndarray) -> Columns:
    """The chosen frames of a replay. The pytree names the columns, so none can be forgotten."""
    chosen = jax.tree.map(lambda leaf: leaf[episodes, steps], frames)
    report = chosen.pop("report").to_dict() if "report" in chosen else {}
    named = {f"report.{name}": np.broadcast_to(x, len(steps)) for name, x in report.items()}
    return _leaves(chosen) | named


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
