"""What `bdr bench --target` counts."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bdr_agents.script import script_agent
from bdr_agents.search.planner import search_agent
from bdr_jax.api import make_batched
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.pool import Pool
from bdr_jax.evaluation.chunks import LARGE_BATCH
from bdr_jax.evaluation.rollout import block_length, play_block
from bdr_jax.evaluation.stepper import Stepper
from bdr_jax.limits import OneOf
from bdr_jax.printing import captured_stderr
from bdr_jax.scenarios.lookup import TierLike, single_environment
from bdr_jax.training.pure import make_train
from bdr_jax.validity.bench import subjects
from bdr_jax.validity.bench.counting import Program
from bdr_jax.validity.bench.targets import compile_for, target_device

_PPO_TICKS = 16
_UPDATES = 101  # No other loop has this length, so it tells the loop of updates from the rest.


class Workload(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]  # Arrays, or their shapes.
    donate: tuple[int, ...] = ()
    passes: int | None = None  # If given, what counts is one pass of the loop of this length.


def batch_step(tier: TierLike | Pool, num_envs: int) -> Workload:
    """With auto-reset. The actions are int32[E]."""
    batch = make_batched(tier, num_envs)
    state = jax.eval_shape(batch.reset, jax.random.key(0))[0]
    return Workload(subjects.stepper(batch), (state, _actions(num_envs)), donate=(0,))


def _pool_step(tier: TierLike, num_envs: int) -> Workload:
    return batch_step(subjects.pool_of(single_environment(tier)), num_envs)


def sweep_chunk(tier: TierLike, num_envs: int) -> Workload:
    """The `script` agent, from the start of its episodes to the deadline."""
    env, agent = single_environment(tier), script_agent()
    keys = jax.ShapeDtypeStruct((num_envs, 2), np.uint32)

    def play(scenarios: Scenario, keys: Array) -> Any:
        stepper = Stepper.of(env)
        first = stepper.start(scenarios)
        start = (first, jax.vmap(agent.init)(first.timestep.observation))
        (last, _), actions = play_block(
            stepper, Partial(agent.act), start, keys, 0, block_length(env)
        )
        return stepper.outcomes(last), actions

    return Workload(play, (jax.eval_shape(jax.vmap(env.generate), keys), keys))


def search_move(tier: TierLike, num_envs: int) -> Workload:
    """One tick of the `search` agent, with each of its loops counted once."""
    env = single_environment(tier)
    agent, keys = search_agent(env.config), jax.ShapeDtypeStruct((num_envs, 2), np.uint32)
    seen = jax.eval_shape(jax.vmap(lambda key: env.reset(env.generate(key))[1]), keys)
    memory = jax.eval_shape(jax.vmap(agent.init), seen.observation)
    return Workload(jax.vmap(agent.act), (memory, seen.observation, seen.action_mask, keys))


def ppo_update(tier: TierLike, num_envs: int) -> Workload:
    sizes: dict[str, Any] = {"num_envs": num_envs, "rollout_length": _PPO_TICKS}
    train = make_train(tier, steps=_UPDATES * num_envs * _PPO_TICKS, curriculum={}, **sizes)
    return Workload(train, (jax.random.key(0),), passes=_UPDATES)


def _breakout_step(_tier: TierLike, num_envs: int) -> Workload:
    import gymnax

    env, params = gymnax.make("Breakout-MinAtar")

    def step(state: Any, keys: Array, actions: Array) -> list[Any]:
        *outputs, _info = jax.vmap(env.step, (0, 0, 0, None))(keys, state, actions, params)
        return outputs

    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), num_envs))
    state = jax.eval_shape(lambda keys: jax.vmap(env.reset, (0, None))(keys, params)[1], keys)
    return Workload(step, (state, keys, _actions(num_envs)), donate=(0,))


def _actions(num_envs: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((num_envs,), np.int32)


class _Row(NamedTuple):
    part: str
    name: str
    num_envs: int  # Unless the user gives another.
    build: Callable[[TierLike, int], Workload]
    needs: str | None = None  # A module that may be missing.


_ROWS = (
    _Row("step", "make_batched, one step", 65_536, batch_step),
    _Row("sources", "make_batched on a pool, one step", 65_536, _pool_step),
    _Row("rivals", "gymnax Breakout-MinAtar, one step", 65_536, _breakout_step, needs="gymnax"),
    _Row("ppo", f"PPO, one update of {_PPO_TICKS} ticks", 16_384, ppo_update),
    _Row("sweep", "a sweep's chunk, script to the deadline", LARGE_BATCH, sweep_chunk),
    _Row("search", "search, one tick", 256, search_move),
)
PARTS = tuple(dict.fromkeys(row.part for row in _ROWS))
DEFAULT_PARTS = tuple(part for part in PARTS if part != "search")  # It compiles for minutes.


def count_kernels(
    target: str,
    tier: TierLike,
    num_envs: int | None = None,
    parts: Sequence[str] = DEFAULT_PARTS,
    on_row: Callable[[str], None] = lambda name: None,
) -> dict[str, Any]:
    """What needs a library that is not installed is named under `skipped`."""
    with captured_stderr():  # This starts JAX, and so the CUDA plugin.
        make_batched(tier, 1 if num_envs is None else num_envs)  # Refuses bad ones at once.
    for part in parts:
        OneOf(PARTS, "part").check("part (with a target)", part)
    device = target_device(target)
    rows = [row for row in _ROWS if row.part in parts]
    present = [row for row in rows if not row.needs or find_spec(row.needs)]
    results = []
    with accelerator_path():
        for row in present:
            size = num_envs or row.num_envs
            workload = row.build(tier, size)
            on_row(row.name)
            figures = _figures(device, workload)
            results.append({"part": row.part, "name": row.name, "num_envs": size, **figures})
    return {
        "target": target,
        "tier": str(tier),
        "jax": jax.__version__,
        "results": results,
        "skipped": [row.name for row in rows if row not in present],
    }


def _figures(device: jax.Device, workload: Workload) -> dict[str, Any]:
    started = time.perf_counter()
    compiled, alarms = compile_for(
        device, workload.function, *workload.arguments, donate=workload.donate
    )
    seconds = time.perf_counter() - started
    program = Program(compiled)
    counts = program.one_pass(workload.passes) if workload.passes else program.one_call()
    return asdict(counts) | {"folding_alarms": alarms, "compile_seconds": seconds}
