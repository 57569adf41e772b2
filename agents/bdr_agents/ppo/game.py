"""What the trainer asks of a game. It never looks inside the state."""

from typing import Any, Protocol

from flax import struct
from jax import Array

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.bits import Set


class PrivilegedTargets(struct.PyTreeNode):
    """Facts from the hidden half, for one episode. They feed a critic or a loss, never an actor."""

    sites: (
        Array  # float32[N]: even over the sites of the live faults that are not buried, or all zero
    )
    kinds: Array  # float32[4]: even over the kinds live at the suspect, or all zero
    standing: Array  # float32[9]: how near the episode is to a win; longer for a `tracker`


class View(struct.PyTreeNode):
    """In columns: every array ends in the axis [E]."""

    observation: Observation
    dependants: Set  # Its graph as a table, which is far cheaper to read than N by N cells.
    action_mask: Array  # bool[A, E]
    targets: PrivilegedTargets | None  # None in training that is not privileged.


class Result(struct.PyTreeNode):
    """Of one step. Each array is [E]."""

    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    scenario_id: Array


class Game(Protocol):
    """A batch of episodes. The methods take any share of the rows."""

    @property
    def space(self) -> ActionSpace: ...

    @property
    def truncates(self) -> bool: ...

    def reset(self, key: Array, num_envs: int) -> Any: ...

    def resumed(self, state: Any) -> Any:
        """From rows, which devices share out and checkpoints store, to what `advance` takes."""

    def view(self, state: Any) -> View: ...

    def advance(self, state: Any, actions: Array) -> tuple[Any, Result]: ...

    def restarted(self, state: Any) -> Any:
        """With new episodes in place of those that have ended."""

    def paused(self, state: Any) -> Any:
        """Back to rows, as `reset` gives them."""
