"""A traced function as one flat list of operations, in which nothing is worked out twice."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal, Primitive

_UNPACKING = ("shift_right_logical", "and", "convert_element_type", "add")


class Operation(NamedTuple):
    """Values are named by number."""

    primitive: Primitive
    params: dict[str, Any]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass
class Program:
    types: list[Any] = field(default_factory=list)  # The shape and dtype of each value.
    constants: dict[int, Any] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    inputs: Sequence[int] = ()
    outputs: Sequence[int] = ()
    structure: Any = None  # Of the pytree that the outputs are the leaves of.

    def size(self, value: int) -> int:
        return math.prod(self.types[value].shape)

    def depending_on(self, values: Sequence[int]) -> set[int]:
        reached = set(values)
        for operation in self.operations:
            if not reached.isdisjoint(operation.inputs):
                reached.update(operation.outputs)
        return reached


def is_lookup(operation: Operation) -> bool:
    """Whether it is `table[index]`, for a table with one axis."""
    return (
        operation.primitive.name in ("dynamic_slice", "gather")
        and operation.params["slice_sizes"] == (1,)
        and operation.params.get("mode") != jax.lax.GatherScatterMode.FILL_OR_DROP
    )


def traced(function: Callable[..., Any], *arguments: Any) -> Program:
    """`function` must not close over a traced value."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    builder = _Builder(Program(structure=jax.tree.structure(shapes)))
    program = builder.program
    program.inputs = [builder.new(aval) for aval in closed.in_avals]
    program.outputs = builder.inlined(closed, program.inputs)

    needed, kept = set(program.outputs), []
    for operation in reversed(builder.makers.values()):
        if not needed.isdisjoint(operation.outputs):
            needed.update(operation.inputs)
            kept.append(operation)
    program.operations = kept[::-1]
    return program


@dataclass
class _Builder:
    program: Program
    known: dict[Any, tuple[int, ...]] = field(default_factory=dict)
    makers: dict[int, Operation] = field(default_factory=dict)  # By first output, in order.

    def new(self, aval: Any) -> int:
        self.program.types.append(aval)
        return len(self.program.types) - 1

    def constant(self, value: Any, aval: Any) -> int:
        array = np.asarray(value, aval.dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.known:
            self.known[key] = (self.new(aval),)
            self.program.constants[self.known[key][0]] = array
        return self.known[key][0]

    def inlined(self, closed: Any, inputs: Sequence[int]) -> list[int]:
        jaxpr = closed.jaxpr
        names = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, closed.consts, strict=True):
            names[variable] = self.constant(value, variable.aval)
        name = functools.partial(self._name, names)
        for equation in jaxpr.eqns:
            results = self._results(equation, tuple(map(name, equation.invars)))
            names.update(zip(equation.outvars, results, strict=True))
        return list(map(name, jaxpr.outvars))

    def _name(self, names: dict[Any, int], atom: Any) -> int:
        return self.constant(atom.val, atom.aval) if isinstance(atom, Literal) else names[atom]

    def _results(self, equation: Any, inputs: tuple[int, ...]) -> Sequence[int]:
        if equation.primitive.name == "jit":
            return self.inlined(equation.params["jaxpr"], inputs)
        avals = [variable.aval for variable in equation.outvars]
        return self._applied(Operation(equation.primitive, equation.params, inputs, ()), avals)

    def _applied(self, operation: Operation, avals: list[Any]) -> Sequence[int]:
        primitive, params, inputs, _ = operation
        types = self.program.types
        if primitive.name == "convert_element_type" and avals[0].dtype == types[inputs[0]].dtype:
            return inputs
        if is_lookup(operation) and (maker := self._cell_by_cell(inputs[0])):
            # Looking up first and unpacking after lets the fields of a word share one lookup.
            table, *scalars = maker.inputs
            lookup = operation._replace(inputs=(table, *inputs[1:]))
            entry = self._applied(lookup, [avals[0].update(dtype=types[table].dtype)])
            return self._applied(maker._replace(inputs=(*entry, *scalars)), avals)
        key = (primitive, inputs, *params.items())
        if key not in self.known:
            self.known[key] = outputs = tuple(map(self.new, avals))
            self.makers[outputs[0]] = operation._replace(outputs=outputs)
        return self.known[key]

    def _cell_by_cell(self, table: int) -> Operation | None:
        """The operation that made the table, if it did the same to every cell of another."""
        maker = self.makers.get(table)
        if maker is None or maker.primitive.name not in _UNPACKING:
            return None
        return None if any(self.program.types[value].shape for value in maker.inputs[1:]) else maker
