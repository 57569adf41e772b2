"""Chooses which values a CPU works out once and keeps.

A CPU kernel has one output. Left alone, XLA copies the whole chain of operations behind a value
into every kernel that reads it, and evaluates that chain again for each element of a table. A step
is then several times slower, both to run and to compile.
"""

from collections import defaultdict
from typing import Any, TypeVar

import jax

from bdr_jax.core._engine.program import Operation, Program
from bdr_jax.core.ops.devices import is_staged

Tree = TypeVar("Tree")

# In simple operations for each episode. What only moves values is free, and no CPU divides vectors.
_KERNEL_COST = 100
_CACHED = 32  # Elements for each episode. Any further ones go out to memory and come back.
_WRITE_COST = 40
_MOVES = ("broadcast_in_dim", "reshape", "squeeze", "slice", "split", "unstack", "transpose")
_COSTS = dict.fromkeys(_MOVES, 0) | {"div": 50, "rem": 50}


def kept(values: Tree) -> Tree:
    """The same values. On a CPU, nothing is fused across them."""
    if not is_staged():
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
    behind: dict[int, dict[int, int]] = defaultdict(dict)  # The work that is fused into a value.
    for number, operation in enumerate(operations):
        work = {number: _COSTS.get(operation.primitive.name, 1) * _span(program, operation)}
        for value in operation.inputs:
            work |= behind[value]
        for value in operation.outputs:
            beyond_cache = max(program.size(value) - _CACHED, 0)
            if repeats[value] * sum(work.values()) > _KERNEL_COST + _WRITE_COST * beyond_cache:
                chosen.add(value)
            else:
                behind[value] = work
    return chosen


def _repeats(program: Program, operations: list[Operation]) -> dict[int, float]:
    """How often each value is evaluated beyond once, were all that are read twice to be kept."""
    # For each value, how often each reader evaluates it. A reader is a kernel at one index.
    readings: dict[int, dict[Any, float]] = defaultdict(dict)
    for value in program.outputs:
        readings[value][value] = 1
    repeats = {}
    for operation in reversed(operations):
        readers: dict[Any, float] = {}
        for value in operation.outputs:
            repeats[value] = max(sum(readings[value].values()) - 1, 0)
            readers |= {value: 1} if repeats[value] else readings[value]
        is_slice, result = operation.primitive.name == "slice", operation.outputs[0]
        read = program.size(result) if is_slice else _span(program, operation)
        for value in filter(program.size, operation.inputs):  # An empty one costs nothing.
            if program.size(value) == program.size(result) == read:
                readings[value] |= readers
            else:
                share, index = max(read / program.size(value), 1), (read, is_slice and result)
                readings[value] |= {(reader, index): n * share for reader, n in readers.items()}
    return repeats


def _span(program: Program, operation: Operation) -> int:
    return max(map(program.size, (*operation.inputs, *operation.outputs)))
