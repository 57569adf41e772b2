"""A plan as pure functions: over seeds by `vmap`, and over devices by `shard_map`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bdr_agents.ppo.learner import Learner, Learning, Metrics
from bdr_agents.ppo.rollout import Players
from bdr_jax.core.ops.chance import checked_key
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.sources import source_of
from bdr_jax.errors import InputError
from bdr_jax.scenarios.lookup import TierLike
from bdr_jax.training.game import TrainingGame
from bdr_jax.training.plan import Plan, Stage, plan_for

UPDATES_PER_CALL = 16
_AXIS = "environments"
# The CPU backend hands sums over a short axis to a library that is several times slower at them.
_OWN_REDUCTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_NO_OPTIMISING = {"xla_backend_optimization_level": 0}


class TrainingState(struct.PyTreeNode):
    """Every array has a leading axis of seeds. The players' next axis is split over devices."""

    learning: Learning
    players: Players


HostMetrics = dict[str, np.ndarray]
Advance = Callable[[TrainingState, int], tuple[TrainingState, list[HostMetrics]]]

_SPECS: Any = TrainingState(PartitionSpec(), PartitionSpec(None, _AXIS))  # type: ignore[arg-type]


def learner_for(plan: Plan, stage: Stage) -> Learner:
    env = plan.training_env(stage.config)
    game = TrainingGame(env, source_of(stage.systems or env), plan.cure_bonus)
    return Learner(game, plan.architecture, plan.algorithm, plan.updates)


def enter(
    learner: Learner, stage: Stage, key: Array, learning: Learning | None
) -> tuple[Learning, Players]:
    """New players for a stage, and new weights too if there are none yet."""
    learning_key, players_key = jax.random.split(key)
    players = learner.start_players(jax.random.fold_in(players_key, stage.start))
    return learning or learner.start_learning(learning_key, players), players


def make_train(tier: TierLike = "hard", **settings: Any) -> Callable[[Array], tuple[Any, Metrics]]:
    """A whole run as a pure function of a key, to `jit` and `vmap`.

    It returns the weights, with the keys `actor` and `critic`, and each metric by update.
    """
    if "seed" in settings or "seeds" in settings:
        raise InputError("seed: the key is the seed here; `vmap` over keys for several")
    plan = plan_for(tier, settings)
    learners = [(stage, learner_for(plan, stage)) for stage in plan.stages]
    learners[0][1].check_division(devices=1)

    def train(key: Array) -> tuple[Any, Metrics]:
        checked_key(key)
        learning: Any = None
        history = []
        for stage, learner in learners:
            start = enter(learner, stage, key, learning)
            (learning, _), metrics = jax.lax.scan(
                functools.partial(_scanned, learner), start, length=stage.stop - stage.start
            )
            history.append(metrics)
        return learning.params, jax.tree.map(lambda *parts: jnp.concatenate(parts), *history)

    return train


def _scanned(
    learner: Learner, carry: tuple[Learning, Players], _: None
) -> tuple[tuple[Learning, Players], Metrics]:
    learning, players, metrics = learner.update(*carry)
    return (learning, players), metrics


@dataclass(frozen=True)
class StageTrainer:
    """One stage of a plan, for all its seeds, on some devices."""

    plan: Plan
    stage: Stage
    devices: tuple[Any, ...]

    @functools.cached_property
    def learner(self) -> Learner:
        return learner_for(self.plan, self.stage)

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_AXIS,))

    def enter(self, learning: Learning | None) -> TrainingState:
        return self._enter(np.array(self.plan.seed_numbers, np.int32), learning)

    def template(self) -> TrainingState:
        """The shape, type and sharding of each array of the state."""
        return self._enter.eval_shape(np.array(self.plan.seed_numbers, np.int32), None)

    @functools.cached_property
    def _enter(self) -> Any:
        def for_seed(seed: Array, learning: Learning | None) -> TrainingState:
            return TrainingState(*enter(self.learner, self.stage, jax.random.key(seed), learning))

        shardings = jax.tree.map(functools.partial(NamedSharding, self.mesh), _SPECS)
        options = compiler_options(runs_once=True)
        return jax.jit(
            self._over_seeds(for_seed), out_shardings=shardings, compiler_options=options
        )

    def compiled(self, state: TrainingState) -> Advance:
        """A function that makes `count` updates of such a state, which it consumes.

        It also returns each update's metrics, float32[seeds] each, once the devices are done.
        """
        if on_cpu():
            return functools.partial(_in_one_call, self.updates.lower(state, np.int32(0)).compile())
        return functools.partial(_call_by_call, self.update.lower(state).compile())

    @functools.cached_property
    def update(self) -> Any:
        """One update, for an accelerator, where a loop of unknown length makes the host wait."""
        return self._on_devices(self._over_seeds(self._update_of_seed))

    @functools.cached_property
    def updates(self) -> Any:
        """`count` updates, for a CPU, where each call pays for its memory anew.

        The metrics are float32[seeds, UPDATES_PER_CALL] each, and zero past `count`.
        """
        # Under `jit`, asking for its shapes does not trace it a second time.
        update = jax.jit(lambda state: self._update_of_seed(state))

        def step(index: Array, carry: tuple[TrainingState, Metrics]) -> Any:
            state, latest = update(carry[0])
            return state, {
                name: kept.at[index].set(latest[name]) for name, kept in carry[1].items()
            }

        def for_seeds(state: TrainingState, count: Array) -> tuple[TrainingState, Metrics]:
            def for_seed(state: TrainingState) -> tuple[TrainingState, Metrics]:
                names = update.eval_shape(state)[1]
                metrics = {name: jnp.zeros(UPDATES_PER_CALL, jnp.float32) for name in names}
                return jax.lax.fori_loop(0, count, step, (state, metrics))

            return self._over_seeds(for_seed)(state)

        return self._on_devices(for_seeds, PartitionSpec())

    def _update_of_seed(self, state: TrainingState) -> tuple[TrainingState, Metrics]:
        learning, players, metrics = self.learner.update(state.learning, state.players, _AXIS)
        return TrainingState(learning, players), metrics

    def _on_devices(self, function: Callable[..., Any], *further_specs: PartitionSpec) -> Any:
        sharded = jax.shard_map(
            function,
            mesh=self.mesh,
            in_specs=(_SPECS, *further_specs),
            out_specs=(_SPECS, PartitionSpec()),
            check_vma=False,  # The game's loops start from constants, which the check refuses.
        )
        return jax.jit(sharded, donate_argnums=0, compiler_options=compiler_options())

    def _over_seeds(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self.plan.seeds > 1:
            return jax.vmap(function)

        def alone(*arguments: Any) -> Any:
            # A `vmap` over one seed would turn every product into a slower, batched one.
            result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
            return jax.tree.map(lambda leaf: leaf[None], result)

        return alone


@functools.cache
def compiler_options(runs_once: bool = False) -> dict[str, Any]:
    """Options for XLA that make training on a CPU faster. Other backends get none."""
    if jax.default_backend() != "cpu":
        return {}
    options: dict[str, Any] = _NO_OPTIMISING if runs_once else _OWN_REDUCTIONS
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # Options come and go between versions of XLA.
        return {}
    return options


def _in_one_call(
    updates: Any, state: TrainingState, count: int
) -> tuple[TrainingState, list[HostMetrics]]:
    state, stacked = updates(state, np.int32(count))
    stacked = jax.device_get(stacked)
    return state, [{name: each[:, i] for name, each in stacked.items()} for i in range(count)]


def _call_by_call(
    update: Any, state: TrainingState, count: int
) -> tuple[TrainingState, list[HostMetrics]]:
    """A call returns before the device is done, so the host runs ahead and waits only once."""
    history = []
    for _ in range(count):
        state, metrics = update(state)
        history.append(metrics)
    return state, jax.device_get(history)
