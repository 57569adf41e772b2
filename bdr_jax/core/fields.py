"""Declares what a field holds, as in `budget: Annotated[Array, TOTAL]`.

After the values come the axes, each a number or a letter of `Sizes`. A batch stores each field in
as many bits as its values need, and scenarios are checked against the same declarations.
"""

import dataclasses
import functools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.config import Config
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.graphs import Edges
from bdr_jax.core.tables import (
    DEFAULT_SENSORS,
    MAX_AMOUNT,
    MAX_TOTAL,
    NONE,
    ActiveSensors,
    Mechanisms,
)
from bdr_jax.errors import InputError


class Sizes(NamedTuple):
    """All that sets the shapes of an episode's arrays."""

    components: int  # N
    branches: int  # B
    strategies: int  # S
    chains: int  # C
    chain_length: int  # D
    changes: int  # M, at most. The queue has Q = L + M slots.
    sensors: ActiveSensors = DEFAULT_SENSORS  # R rows in the ledger, and V that can be required.
    documented_edges: int = 0  # The slots of the two lists of edges; 0 where graphs are tables.
    undocumented_edges: int = 0
    padded: bool = False  # A system may have fewer than N components.
    mechanisms: Mechanisms = Mechanisms()

    @staticmethod
    def of(config: Config) -> "Sizes":
        return Sizes(
            config.num_components,
            len(config.branches),
            len(config.strategies),
            config.concurrent_faults,
            config.chain_length,
            config.max_changes,
            config.sensors.in_use,
            *config.edge_slots,
            config.min_components is not None,
            config.mechanisms,
        )

    @property
    def all_chains(self) -> int:
        """L. With neglect, chain C + k holds the one fault that chain k can seed."""
        return self.chains * (1 + self.mechanisms.neglect)

    @property
    def space(self) -> ActionSpace:
        """Of A actions."""
        return ActionSpace(self.components, self.branches, self.strategies, self.sensors)

    def check_same(self, name: str, other: "Sizes") -> None:
        for part, wanted, got in zip(self._fields, self, other, strict=True):
            if wanted != got:
                raise InputError(
                    f"{name}: it does not have the sizes of this environment; for {part} it has "
                    f"{got} and not {wanted}"
                )

    def length(self, axis: int | str) -> int:
        if isinstance(axis, int):
            return axis
        letters = dict(zip("NBSCDM", self[:6], strict=True), L=self.all_chains)
        letters["Q"] = self.all_chains + self.changes
        letters |= {"R": self.sensors.rows, "V": self.sensors.evidence_bits, "A": self.space.size}
        return letters[axis]


@dataclass(frozen=True)
class Field:
    """Both ends of the range are included."""

    dtype: type
    low: int
    high: int
    shape: tuple[int, ...] = ()
    capped: bool = False  # The rules would play larger values, but a batch has no room for them.


Values = Callable[[Sizes], Any]  # A `Field`, a record of them, or None if these sizes lack it.


def number(low: int, high: int, *, capped: bool = False) -> Values:
    return lambda sizes: Field(np.int32, low, high, capped=capped)


def one_of(count: int | str) -> Values:
    """An index below `count`, or -1 for none."""
    return lambda sizes: Field(np.int32, NONE, sizes.length(count) - 1)


def count_to(most: int | str) -> Values:
    return lambda sizes: Field(np.int32, 0, sizes.length(most))


def set_of(count: int | str) -> Values:
    """As `bits` holds it."""

    def values(sizes: Sizes) -> Field | bits.Wide:
        size = sizes.length(count)
        if size > bits.WORD:
            return bits.Wide(Field(np.uint32, 0, 2**bits.WORD - 1, (bits.words_for(size),)))
        return Field(np.uint32, 0, 2**size - 1)

    return values


def graph_of(slots: str) -> Values:
    """As `graphs` holds it. `slots` names the size of its list."""

    def values(sizes: Sizes) -> Field | Edges:
        size = sizes.components
        end: Any = Field(np.int32, 0, size - 1, (getattr(sizes, slots),))
        return Edges(end, end, size) if size > bits.WORD else _under((size,), COMPONENTS(sizes))

    return values


def if_padded(values: Values) -> Values:
    return lambda sizes: values(sizes) if sizes.padded else None


def only_with(mechanism: str, values: Values) -> Values:
    return lambda sizes: values(sizes) if mechanism in sizes.mechanisms.names else None


def _under(axes: tuple[int, ...], fields: Any) -> Any:
    return jax.tree.map(lambda field: dataclasses.replace(field, shape=axes + field.shape), fields)


def whole(dtype: type) -> Values:
    """Any value of the type."""
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return lambda sizes: Field(dtype, int(low), int(high))


FLAG = whole(bool)
COMPONENT = one_of("N")
COMPONENTS = set_of("N")
DOCUMENTED_GRAPH = graph_of("documented_edges")
UNDOCUMENTED_GRAPH = graph_of("undocumented_edges")
PERCENT = number(0, 100)
AMOUNT = number(0, MAX_AMOUNT, capped=True)
TOLERANCE = number(-128, 127, capped=True)
ALLOWANCE = number(1, MAX_TOTAL, capped=True)
TOTAL = number(0, MAX_TOTAL)  # Of ticks or of spending.
CLOCK = number(NONE, MAX_TOTAL + 2 * MAX_AMOUNT)  # What is queued can be due after the deadline.


@functools.cache
def declared(record: Any, sizes: Sizes) -> Any:
    """An instance of the dataclass `record`, with a `Field` in place of each array."""

    def of(hint: Any) -> Any:
        if hint is ActiveSensors:
            return sizes.sensors
        if typing.get_origin(hint) is typing.Annotated:
            values, *axes = hint.__metadata__
            return _under(tuple(map(sizes.length, axes)), values(sizes))
        if alternatives := typing.get_args(hint):
            return of(alternatives[0])  # `X | None` stands for X.
        return declared(hint, sizes)

    return record(**{field.name: of(field.type) for field in dataclasses.fields(record)})
