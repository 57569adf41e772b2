"""What the trainer asks of a game. It never looks inside the state."""

from typing import Any, Protocol

from flax import struct
from jax import Array

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.observation import Observation


class Hints(struct.PyTreeNode):
    """Facts from the hidden half. They feed the critic and the loss, and never the actor."""

    sites: Array  # float32[E, N]: even over the live faults' sites, or all zero
    kinds: Array  # float32[E, 4]: even over the kinds live at the suspect, or all zero
    standing: Array  # float32[E, H]: how near the episode is to a win


class View(struct.PyTreeNode):
    observation: Observation
    action_mask: Array  # bool[E, A]
    hints: Hints


class Result(struct.PyTreeNode):
    """Of one step. Each array is [E]."""

    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    last_view: View  # What the step led to, before any reset.


class Game(Protocol):
    """A batch of episodes that reset by themselves. `step` takes any share of the rows."""

    @property
    def space(self) -> ActionSpace: ...

    @property
    def truncates(self) -> bool: ...

    def reset(self, key: Array, num_envs: int) -> tuple[Any, View]: ...

    def resumed(self, state: Any) -> Any:
        """From rows, which devices share out and checkpoints store, to what `step` takes."""

    def step(self, state: Any, actions: Array) -> tuple[Any, View, Result]: ...

    def paused(self, state: Any) -> Any:
        """Back to rows, as `reset` gives them."""
