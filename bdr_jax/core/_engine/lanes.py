"""Runs a function of one episode on many, which lie along the *last* axis of every array.

That is `jax.vmap` with another layout. With an episode in each lane, one vector instruction of a
CPU serves many episodes, and neighbouring threads of a GPU read neighbouring addresses.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bdr_jax.core._engine.program import Operation, Program, is_lookup, traced
from bdr_jax.core._engine.staging import kept, worth_keeping
from bdr_jax.core.ops.devices import on_cpu

_LONGEST_SCANNED = 32  # A gather serves one lane at a time, so a short table is read whole.
_LOOKUPS = ("dynamic_slice", "gather")
_BITWISE = ("and", "or", "xor", "not")
_ARITHMETIC = ("add", "sub", "mul", "div", "rem", "neg", "abs", "sign", "min", "max")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "select_n")
_SHIFTS = ("shift_left", "shift_right_logical", "shift_right_arithmetic", "population_count")
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(lax, name) for name in (*_ARITHMETIC, *_COMPARISONS, *_SHIFTS)},
    **{name: getattr(lax, f"bitwise_{name}") for name in _BITWISE},
}
# These count their axes from the front, so they take one more at the end as they are.
_CARRYING = {
    *("convert_element_type", "squeeze", "split", "stack", "unstack"),
    *(f"reduce_{name}" for name in ("sum", "min", "max", "and", "or")),
}


def in_lanes(
    function: Callable[[Any, Any], Any], shared: Any, own: Any, *, shares_tables: bool = False
) -> Any:
    """`function(shared, own)` in each lane. The leaves of `own` and of the result end in [E].

    With `shares_tables`, it suits a function that looks much up in what the lanes share.
    """
    one = jax.tree.map(lambda leaf: lax.index_in_dim(leaf, 0, -1, keepdims=False), own)
    program = traced(function, shared, one)
    varying = program.depending_on(program.inputs[len(jax.tree.leaves(shared)) :])
    kind = _SharingRun if shares_tables and on_cpu() else _LanesRun
    run = kind(program, varying, count=jax.tree.leaves(own)[0].shape[-1])
    run.evaluate((shared, own))
    return program.structure.unflatten(map(run.in_every_lane, program.outputs))


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` for one episode. It keeps values too, since `vmap` may batch it."""
    program = traced(function, *arguments)
    run = _Run(program, program.depending_on(program.inputs))
    run.evaluate(arguments)
    return program.structure.unflatten(jnp.asarray(run.values[each]) for each in program.outputs)


@dataclass
class _Run:
    program: Program
    varying: set[int]  # The values that differ between episodes.
    values: dict[int, Any] = field(default_factory=dict)

    def evaluate(self, arguments: Any) -> None:
        program, to_keep = self.program, worth_keeping(self.program, self.varying)
        self.values |= program.constants
        self.values |= zip(program.inputs, jax.tree.leaves(arguments), strict=True)
        for operation in program.operations:
            results = self.applied(operation)
            results = results if operation.primitive.multiple_results else [results]
            for value, result in zip(operation.outputs, results, strict=True):
                self.values[value] = kept(result) if value in to_keep else result

    def applied(self, operation: Operation) -> Any:
        return _as_traced(operation, [self.values[value] for value in operation.inputs])


@dataclass
class _LanesRun(_Run):
    """A value that varies has an axis of `count` lanes more than the program says."""

    count: int = 1
    broadcasts: dict[tuple[int, tuple[int, ...]], Array] = field(default_factory=dict)

    def applied(self, operation: Operation) -> Any:
        if operation.outputs[0] not in self.varying:
            return super().applied(operation)
        name, params, inputs = operation.primitive.name, operation.params, operation.inputs
        shape = (*self.program.types[operation.outputs[0]].shape, self.count)
        first = self.values[inputs[0]]
        if name in _ELEMENTWISE:
            return _ELEMENTWISE[name](*(self._broadcast(value, shape) for value in inputs))
        if name in _CARRYING:
            return _as_traced(operation, list(map(self.in_every_lane, inputs)))
        if name == "broadcast_in_dim":
            axes = (*params["broadcast_dimensions"], len(shape) - 1)
            return lax.broadcast_in_dim(first, shape, axes)
        if name == "reshape" and params["dimensions"] is None:
            return lax.reshape(first, shape)
        if name == "slice" and params["strides"] is None:
            starts, limits = params["start_indices"], params["limit_indices"]
            return lax.slice(first, (*starts, 0), (*limits, self.count))
        if name == "concatenate":
            return self._concatenated(inputs, params["dimension"])
        if is_lookup(operation) and len(first) <= _LONGEST_SCANNED and first.dtype.kind != "f":
            table, index = map(self.in_every_lane, inputs)
            return _looked_up(table, index.reshape(shape))
        in_axes = [-1 if value in self.varying else None for value in inputs]
        batched = jax.vmap(functools.partial(_as_traced, operation), (in_axes,), -1)
        return batched([self.values[value] for value in inputs])

    def in_every_lane(self, value: int) -> Array:
        return self._broadcast(value, (*self.program.types[value].shape, self.count))

    def _broadcast(self, value: int, shape: tuple[int, ...]) -> Array:
        """Of a scalar, or of a value that has the rank of `shape` once it has lanes."""
        if self.values[value].shape == shape:
            return self.values[value]
        if (value, shape) not in self.broadcasts:
            lanes = [len(shape) - 1] if value in self.varying else []
            axes = [*range(self.program.types[value].ndim), *lanes]
            self.broadcasts[value, shape] = lax.broadcast_in_dim(self.values[value], shape, axes)
        return self.broadcasts[value, shape]

    def _concatenated(self, inputs: Sequence[int], axis: int) -> Array:
        """Neighbours that all lanes share are joined first, since each piece costs a kernel."""
        pieces = []
        for varies, group in itertools.groupby(inputs, self.varying.__contains__):
            run = [self.values[value] for value in group]
            if not varies:
                joined = lax.concatenate(run, axis)
                shape = (*joined.shape, self.count)
                run = [lax.broadcast_in_dim(joined, shape, range(joined.ndim))]
            pieces += run
        return lax.concatenate(pieces, axis)


@dataclass
class _SharingRun(_LanesRun):
    """A kernel with a lookup in it is not vectorised, so each lookup gets one of its own."""

    def applied(self, operation: Operation) -> Any:
        result, inputs = operation.outputs[0], operation.inputs
        if result not in self.varying:
            shared = super().applied(operation)
            return kept(shared) if operation.primitive.name in (*_LOOKUPS, "log") else shared
        if operation.primitive.name not in _LOOKUPS:
            return super().applied(operation)
        if self.varying.issuperset(inputs):
            return kept(super().applied(operation))
        given = [self.values[value] for value in inputs]
        in_axes = [-1 if value in self.varying else None for value in inputs]
        if is_lookup(operation) and in_axes[0] is None:
            shape = (*self.program.types[result].shape, self.count)
            entries = jnp.asarray(given[0]).at[kept(given[1]).ravel()]
            return kept(entries.get(mode="clip", wrap_negative_indices=False)).reshape(shape)
        return kept(jax.vmap(functools.partial(_as_traced, operation), (in_axes,), -1)(given))


def _as_traced(operation: Operation, inputs: Sequence[Any]) -> Any:
    return operation.primitive.bind(*inputs, **operation.params)


def _looked_up(table: Array, index: Array) -> Array:
    """[K, E] and int[..., E] -> [..., E]."""
    shape, last = (len(table), *index.shape), index.ndim
    index = lax.clamp(np.int32(0), index.astype(np.int32), np.int32(len(table) - 1))
    is_wanted = lax.eq(
        lax.broadcasted_iota(index.dtype, shape, 0), lax.broadcast(index, (len(table),))
    )
    entries = lax.broadcast_in_dim(table, shape, (0, last))
    return lax.reduce_or(lax.select(is_wanted, entries, lax.full_like(entries, 0)), (0,))
