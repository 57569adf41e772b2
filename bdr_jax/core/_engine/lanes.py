"""Runs a function of one episode on many, which lie along the *last* axis of every array.

That is `jax.vmap` with another layout. With an episode in each lane, one vector instruction of a
CPU serves many episodes, and neighbouring threads of a GPU read neighbouring addresses.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bdr_jax.core._engine.program import Operation, Program, is_lookup, traced
from bdr_jax.core._engine.staging import kept, worth_keeping

_LONGEST_SCANNED = 32  # A gather serves one lane at a time, so a short table is read whole.
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    name.removeprefix("bitwise_"): getattr(lax, name)
    for name in """add sub mul div rem neg abs sign min max eq ne lt le gt ge bitwise_and bitwise_or
        bitwise_xor bitwise_not shift_left shift_right_logical shift_right_arithmetic
        population_count""".split()  # noqa: SIM905
}
# These count their axes from the front, so they take an axis more as they are.
_CARRYING = """convert_element_type bitcast_convert_type squeeze split unstack reduce_sum reduce_min
    reduce_max reduce_and reduce_or""".split()  # noqa: SIM905


def in_lanes(function: Callable[[Any, Any], Any], shared: Any, own: Any) -> Any:
    """`function(shared, own)` in each lane. The leaves of `own` and of the result end in [E]."""
    count = jax.tree.leaves(own)[0].shape[-1]
    one = jax.tree.map(lambda leaf: lax.index_in_dim(leaf, 0, -1, keepdims=False), own)
    program = traced(function, shared, one)
    varying = program.depending_on(program.inputs[len(jax.tree.leaves(shared)) :])

    def apply(operation: Operation, inputs: list[Any]) -> Any:
        has_lanes = [value in varying for value in operation.inputs]
        if not any(has_lanes):
            return _as_traced(operation, inputs)
        shape = (*program.types[operation.outputs[0]].shape, count)
        return _batched(operation, inputs, has_lanes, shape)

    results = _evaluated(program, jax.tree.leaves((shared, own)), varying, apply)
    pairs = zip(results, program.outputs, strict=True)
    results = [x if value in varying else _repeated(x, count) for x, value in pairs]
    return jax.tree.unflatten(program.structure, results)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` for one episode. It is staged too, since `vmap` may batch it."""
    program = traced(function, *arguments)
    varying = program.depending_on(program.inputs)
    results = _evaluated(program, jax.tree.leaves(arguments), varying, _as_traced)
    return jax.tree.unflatten(program.structure, map(jax.numpy.asarray, results))


def _evaluated(
    program: Program, arguments: list[Any], varying: set[int], apply: Callable[..., Any]
) -> list[Any]:
    values = program.constants | dict(zip(program.inputs, arguments, strict=True))
    staged = worth_keeping(program, varying)
    for operation in program.operations:
        results = apply(operation, [values[value] for value in operation.inputs])
        results = results if operation.primitive.multiple_results else [results]
        for value, result in zip(operation.outputs, results, strict=True):
            values[value] = kept(result) if value in staged else result
    return [values[value] for value in program.outputs]


def _as_traced(operation: Operation, inputs: Sequence[Any]) -> Any:
    return operation.primitive.bind(*inputs, **operation.params)


def _batched(
    operation: Operation, inputs: list[Any], has_lanes: list[bool], shape: tuple[int, ...]
) -> Any:
    """The operation on lanes, where `shape` is that of its result."""
    name, params, first, count = operation.primitive.name, operation.params, inputs[0], shape[-1]
    pairs = list(zip(inputs, has_lanes, strict=True))
    if name in _ELEMENTWISE:
        return _ELEMENTWISE[name](*(_aligned(x, own, shape) for x, own in pairs))
    if name == "select_n":
        return lax.select_n(*(_aligned(x, own, shape, scalars=False) for x, own in pairs))
    if name in _CARRYING:
        return _as_traced(operation, inputs)
    if name == "broadcast_in_dim":
        return lax.broadcast_in_dim(first, shape, (*params["broadcast_dimensions"], len(shape) - 1))
    if name == "reshape" and params["dimensions"] is None:
        return lax.reshape(first, shape)
    if name == "slice" and params["strides"] is None:
        return lax.slice(first, (*params["start_indices"], 0), (*params["limit_indices"], count))
    if name in ("concatenate", "stack"):
        return _as_traced(operation, [x if own else _repeated(x, count) for x, own in pairs])
    if is_lookup(operation) and len(first) <= _LONGEST_SCANNED and first.dtype.kind != "f":
        table, index = (x if own else _repeated(x, count) for x, own in pairs)
        return _looked_up(table, index.reshape(shape))
    axes = [-1 if own else None for own in has_lanes]
    return jax.vmap(functools.partial(_as_traced, operation), (axes,), -1)(inputs)


def _aligned(x: Any, has_lanes: bool, shape: tuple[int, ...], scalars: bool = True) -> Any:
    """An operand that is a scalar, or has the result's rank, in the result's shape."""
    rank = np.ndim(x)
    if np.shape(x) == shape or (scalars and not rank):
        return x
    axes = (*range(rank - 1), len(shape) - 1) if has_lanes else range(rank)
    return lax.broadcast_in_dim(x, shape, tuple(axes))


def _repeated(x: Any, count: int) -> Array:
    return lax.broadcast_in_dim(x, (*np.shape(x), count), tuple(range(np.ndim(x))))


def _looked_up(table: Array, index: Array) -> Array:
    """[K, E] and int[..., E] -> [..., E]."""
    shape, last = (len(table), *index.shape), index.ndim
    index = lax.clamp(np.int32(0), index.astype(np.int32), np.int32(len(table) - 1))
    is_wanted = lax.eq(
        lax.broadcasted_iota(index.dtype, shape, 0), lax.broadcast(index, (len(table),))
    )
    entries = lax.broadcast_in_dim(table, shape, (0, last))
    return lax.reduce_or(lax.select(is_wanted, entries, lax.full_like(entries, 0)), (0,))
