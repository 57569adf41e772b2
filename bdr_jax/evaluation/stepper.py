"""Steps given scenarios side by side, with no resets, on all the local devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from bdr_jax.core.env import Env, TimeStep, has_own_rules
from bdr_jax.core.fields import Sizes
from bdr_jax.core.runner import Runner, plain
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.evaluation.outcomes import Aim, Outcome, aim_after, no_aim, outcome_of


class Play(struct.PyTreeNode):
    """B episodes under way."""

    game: Any  # For the `Stepper` alone.
    timestep: TimeStep
    aim: Aim


class Stepper(struct.PyTreeNode):
    """A pytree, so that environments of the same sizes and modes share their compiled code."""

    runner: Runner
    sizes: Sizes = struct.field(pytree_node=False)
    own_rules: Env | None = struct.field(pytree_node=False)  # The engine knows only the game's.

    @staticmethod
    def of(env: Env) -> "Stepper":
        return Stepper(Runner.of(env), Sizes.of(env.config), env if has_own_rules(env) else None)

    @jax.jit
    def start(self, scenarios: Scenario) -> Play:
        return _on_each_device(
            Stepper._start, self, scenarios, len(scenarios.public.tolerance_hint)
        )

    @jax.jit
    def step(self, before: Play, actions: Array) -> Play:
        """`actions` is int32[B]."""
        return _on_each_device(Stepper._step, self, (before, actions), len(actions))

    @jax.jit
    def states(self, play: Play) -> State:
        return _on_each_device(Stepper._states, self, play.game, len(play.aim.on_site))

    @jax.jit
    def outcomes(self, play: Play) -> Outcome:
        weights = self.runner.settings.weights
        return jax.vmap(outcome_of, (0, 0, None))(self.states(play), play.aim, weights)

    def _start(self, scenarios: Scenario) -> Play:
        game: Any
        if self.own_rules:
            game, seen = jax.vmap(self.own_rules.reset)(scenarios)
        else:
            game = self.runner.start_on(scenarios, self.sizes)
            seen = self._timestep(game, None)
        return Play(game, seen, jax.vmap(no_aim)(self._states(game)))

    def _step(self, given: tuple[Play, Array]) -> Play:
        before, actions = given
        game: Any
        if self.own_rules:
            game, seen = jax.vmap(self.own_rules.step)(before.game, actions)
        else:
            game, paid = self.runner.advance(before.game, actions)
            seen = self._timestep(game, paid)
        aim = jax.vmap(aim_after)(before.aim, self._states(before.game), self._states(game))
        return Play(game, seen, aim)

    def _states(self, game: Any) -> State:
        return game if self.own_rules else plain(game).episodes

    def _timestep(self, game: Any, paid: Array | None) -> TimeStep:
        whole = self.runner.timestep(game, paid)
        return TimeStep(*(getattr(whole, name) for name in TimeStep.__dataclass_fields__))


def _on_each_device(
    function: Callable[[Stepper, Any], Any], stepper: Stepper, rows: Any, count: int
) -> Any:
    """Each device has a batch of its own, of the episodes that `devices.spread` gives it."""
    devices = jax.local_devices()
    if len(devices) == 1 or count % len(devices):
        return function(stepper, rows)
    split = PartitionSpec("episodes")
    return jax.shard_map(
        function,
        mesh=Mesh(np.array(devices), ("episodes",)),
        in_specs=(PartitionSpec(), split),
        out_specs=split,
        check_vma=False,
    )(stepper, rows)
