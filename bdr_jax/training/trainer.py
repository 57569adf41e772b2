"""A stage compiled for a run: over seeds by `vmap`, and over devices by `shard_map`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bdr_agents.ppo.learner import Learning, Metrics
from bdr_jax.core.ops.devices import on_cpu, usable_cores
from bdr_jax.training.plan import Plan, Stage
from bdr_jax.training.stages import Numbers, StageProgram, TrainingState

UPDATES_PER_CALL = 16
_AXIS = "environments"
# The CPU backend hands sums over a short axis to a library that is several times slower at them.
_OWN_REDUCTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
# With a device on each core, no core is free to take half of a kernel.
_WHOLE_KERNELS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_NO_OPTIMISING = {"xla_backend_optimization_level": 0}

HostMetrics = dict[str, np.ndarray]
Advance = Callable[[TrainingState, int], tuple[TrainingState, list[HostMetrics]]]

# Every array has a leading axis of seeds. The players' next axis is split over devices.
_WHOLE: Any = PartitionSpec()
_SPECS: Any = TrainingState(_WHOLE, PartitionSpec(None, _AXIS), _WHOLE)  # type: ignore[arg-type]


@dataclass(frozen=True)
class StageTrainer:
    """One stage of a plan, for all its seeds, on some devices."""

    plan: Plan
    stage: Stage
    devices: tuple[Any, ...]

    @functools.cached_property
    def program(self) -> StageProgram:
        return StageProgram(self.plan, self.stage)

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_AXIS,))

    def enter(self, learning: Learning | None, actor: Any = None) -> TrainingState:
        """`actor` is a warm start's weights, which all seeds share."""
        return self._enter(np.array(self.plan.seed_numbers, np.int32), learning, actor)

    def template(self) -> TrainingState:
        """The shape, type and sharding of each array of the state."""
        return self._enter.eval_shape(np.array(self.plan.seed_numbers, np.int32), None, None)

    @functools.cached_property
    def _enter(self) -> Any:
        def for_seeds(seeds: Array, learning: Learning | None, actor: Any) -> TrainingState:
            def for_seed(seed: Array, learning: Learning | None) -> TrainingState:
                return self.program.enter(jax.random.key(seed), learning, actor)

            return self._over_seeds(for_seed)(seeds, learning)

        shardings = jax.tree.map(functools.partial(NamedSharding, self.mesh), _SPECS)
        options = compiler_options(runs_once=True)
        return jax.jit(for_seeds, out_shardings=shardings, compiler_options=options)

    def compiled(self, state: TrainingState) -> Advance:
        """A function that makes `count` updates of such a state, which it consumes.

        It also returns each update's metrics, float32[seeds] each, once the devices are done.
        """
        numbers = self.plan.numbers
        if on_cpu():
            updates = self.updates.lower(state, numbers, np.int32(0)).compile()
            return functools.partial(_in_one_call, updates, numbers)
        return functools.partial(
            _call_by_call, self.update.lower(state, numbers).compile(), numbers
        )

    @functools.cached_property
    def update(self) -> Any:
        """One update, for an accelerator, where a loop of unknown length makes the host wait."""

        def for_seeds(state: TrainingState, numbers: Numbers) -> tuple[TrainingState, Metrics]:
            return self._over_seeds(lambda one: self.program.update(one, numbers, _AXIS))(state)

        return self._on_devices(for_seeds, _WHOLE)

    @functools.cached_property
    def updates(self) -> Any:
        """`count` updates, for a CPU, where each call pays for its memory anew.

        The metrics are float32[seeds, UPDATES_PER_CALL] each, and zero past `count`.
        """
        # Under `jit`, asking for its shapes does not trace it a second time.
        update = jax.jit(lambda state, numbers: self.program.update(state, numbers, _AXIS))

        def for_seeds(
            state: TrainingState, numbers: Numbers, count: Array
        ) -> tuple[TrainingState, Metrics]:
            def step(index: Array, carry: tuple[TrainingState, Metrics]) -> Any:
                state, latest = update(carry[0], numbers)
                return state, {n: kept.at[index].set(latest[n]) for n, kept in carry[1].items()}

            def for_seed(state: TrainingState) -> tuple[TrainingState, Metrics]:
                names = update.eval_shape(state, numbers)[1]
                metrics = {name: jnp.zeros(UPDATES_PER_CALL, jnp.float32) for name in names}
                return jax.lax.fori_loop(0, count, step, (state, metrics))

            return self._over_seeds(for_seed)(state)

        return self._on_devices(for_seeds, _WHOLE, _WHOLE)

    def _on_devices(self, function: Callable[..., Any], *further_specs: PartitionSpec) -> Any:
        sharded = jax.shard_map(
            function,
            mesh=self.mesh,
            in_specs=(_SPECS, *further_specs),
            out_specs=(_SPECS, _WHOLE),
            check_vma=False,  # The game's loops start from constants, which the check refuses.
        )
        options = compiler_options(fills_cores=len(self.mesh.local_devices) >= usable_cores())
        return jax.jit(sharded, donate_argnums=0, compiler_options=options)

    def _over_seeds(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self.plan.seeds > 1:
            return jax.vmap(function)

        def alone(*arguments: Any) -> Any:
            # A `vmap` over one seed would turn every product into a slower, batched one.
            result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
            return jax.tree.map(lambda leaf: leaf[None], result)

        return alone


@functools.cache
def compiler_options(runs_once: bool = False, fills_cores: bool = False) -> dict[str, Any]:
    """Options for XLA that make training on a CPU faster. Other backends get none."""
    if jax.default_backend() != "cpu":
        return {}
    options: dict[str, Any] = _NO_OPTIMISING if runs_once else _OWN_REDUCTIONS
    options = options | (_WHOLE_KERNELS if fills_cores else {})
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # Options come and go between versions of XLA.
        return {}
    return options


def _in_one_call(
    updates: Any, numbers: Numbers, state: TrainingState, count: int
) -> tuple[TrainingState, list[HostMetrics]]:
    state, stacked = updates(state, numbers, np.int32(count))
    stacked = jax.device_get(stacked)
    return state, [{name: each[:, i] for name, each in stacked.items()} for i in range(count)]


def _call_by_call(
    update: Any, numbers: Numbers, state: TrainingState, count: int
) -> tuple[TrainingState, list[HostMetrics]]:
    """A call returns before the device is done, so the host runs ahead and waits only once."""
    history = []
    for _ in range(count):
        state, metrics = update(state, numbers)
        history.append(metrics)
    return state, jax.device_get(history)
