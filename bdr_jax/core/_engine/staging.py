"""Chooses which values a CPU works out once and keeps.

A CPU kernel has one output. Left alone, XLA copies the whole chain of operations behind a value
into every kernel that reads it, and evaluates that chain again for each element of a table. A step
is then several times slower, both to run and to compile.
"""

import os
from collections import defaultdict
from typing import Any, TypeVar

import jax

from bdr_jax.core._engine.program import Operation, Program
from bdr_jax.core.backend import on_cpu

Tree = TypeVar("Tree")

_KERNEL_COST = int(
    os.environ.get("KC", 100)
)  # One more kernel is worth about this many operations for each episode.
_RESHAPES = {"broadcast_in_dim", "reshape", "squeeze", "slice", "split", "unstack", "transpose"}


def kept(values: Tree) -> Tree:
    """The same values. On a CPU, nothing is fused across them."""
    if not on_cpu():
        return values
    if jax.__version_info__ >= (0, 11, 2):
        return jax.lax.optimization_barrier(values)
    # Earlier releases drop barriers before they fuse, but they do keep this call.
    from jax.experimental.scheduling_groups import xla_metadata_call

    return xla_metadata_call(_identity, inlineable="false")(values)


def _identity(values: Tree) -> Tree:
    return values


def worth_keeping(program: Program, varying: set[int]) -> set[int]:
    """The values whose repeats would cost more than a kernel of their own."""
    operations = [each for each in program.operations if each.outputs[0] in varying]
    repeats, chosen = _repeats(program, operations), set()
    behind: dict[int, dict[int, float]] = defaultdict(dict)  # The work fused into each value.
    for number, operation in enumerate(operations):
        work = {number: 0.0 if operation.primitive.name in _RESHAPES else _span(program, operation)}
        for value in operation.inputs:
            work |= behind[value]
        for value in operation.outputs:
            if repeats[value] * sum(work.values()) > _KERNEL_COST:
                chosen.add(value)
            else:
                behind[value] = work
    return chosen


def _repeats(program: Program, operations: list[Operation]) -> dict[int, float]:
    """How many more times than once each value is evaluated, if all shared ones are kept."""
    readings: dict[int, dict[Any, float]] = defaultdict(dict)
    for value in program.outputs:
        readings[value][value] = 1
    repeats = {}
    for operation in reversed(operations):
        through: dict[Any, float] = {}
        for value in operation.outputs:
            repeats[value] = max(sum(readings[value].values()) - 1, 0)
            through |= {value: 1} if repeats[value] else readings[value]
        span, is_slice = _span(program, operation), operation.primitive.name == "slice"
        for value in operation.inputs:
            size = program.size(value)
            if size == span == program.size(operation.outputs[0]):
                readings[value] |= through  # At the same index, so a kernel shares the readings.
            else:
                share = (program.size(operation.outputs[0]) if is_slice else span) / size
                readings[value] |= {
                    (k, span, is_slice and operation.outputs): n * share for k, n in through.items()
                }
    return repeats


def _span(program: Program, operation: Operation) -> int:
    return max(map(program.size, (*operation.inputs, *operation.outputs)))
