"""Parsed YAML or JSON that knows its place, so that a message names the place and not the value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

from bdr_jax.errors import InputError
from bdr_jax.files import parse_yaml
from bdr_jax.scenarios.importers.graph import checked_name, folded

MAX_TEXT_BYTES = 4 * 2**20  # Of anything but JSON. This much YAML takes many seconds to read.


@dataclass(frozen=True)
class Tagged:
    """A value under Compose's `!reset` or `!override`."""

    tag: str
    value: Any


class Node:
    """A missing field is a node too, which is empty as text, as a list and as a mapping."""

    __slots__ = ("key", "parent", "tag", "value")

    def __init__(self, value: Any, key: str | int, parent: "Node | None" = None) -> None:
        self.value, self.key, self.parent, self.tag = value, key, parent, ""
        if type(value) is Tagged:
            self.value, self.tag = value.value, value.tag

    def __str__(self) -> str:
        if self.parent is None:
            return str(self.key)
        step = f"[{self.key}]" if isinstance(self.key, int) else f".{self.key[:100]}"
        return f"{self.parent}{step if self.parent.parent else ': ' + step.removeprefix('.')}"

    def __getitem__(self, field: str) -> "Node":
        """A field of the format, however its name is capitalised or its words are joined."""
        members = self._members()
        if field not in members:
            wanted = folded(field)
            for key in members:
                if folded(str(key)) == wanted:
                    return Node(members[key], key, self)
        return Node(members.get(field), field, self)

    def has(self, field: str) -> bool:
        return self.is_mapping and self[field].key in self.value

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    def items(self) -> Iterator[tuple[str, "Node"]]:
        """Of a mapping whose keys the user chose."""
        return ((str(key), Node(value, str(key), self)) for key, value in self._members().items())

    def each(self) -> Iterator["Node"]:
        """One value alone stands for a list of it."""
        if self.is_list:
            return (Node(value, index, self) for index, value in enumerate(self.value))
        return iter(() if self.value in (None, "") else (self,))

    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value.strip()
        if isinstance(self.value, bool):
            return str(self.value).lower()
        if not isinstance(self.value, int | float | None):
            self._refuse("text")
        return "" if self.value is None else str(self.value)

    def name(self) -> str:
        return checked_name(self.text(), self)

    def _members(self) -> dict[Any, Any]:
        if isinstance(self.value, dict):
            return self.value
        if self.value not in (None, "", []):
            self._refuse("a mapping")
        return {}

    def _refuse(self, expected: str) -> NoReturn:
        found = "a mapping" if self.is_mapping else "a list" if self.is_list else "a single value"
        raise InputError(f"{self}: expected {expected}, got {found}")


def roots(values: list[Any], place: str) -> list[Node]:
    if len(values) == 1:
        return [Node(values[0], place)]
    return [Node(value, f"{place}, document {number}") for number, value in enumerate(values, 1)]


def yaml_documents(text: str, place: str) -> list[Node]:
    return roots(parse_yaml(text, place, _text_constructor()), place)


@cache
def _text_constructor() -> type:
    """It keeps scalars as written: `1.10` is a name here, and no bad date ends up in a message."""
    from ruamel.yaml.constructor import SafeConstructor

    class TextConstructor(SafeConstructor):
        def tagged(self, node: Any) -> Tagged:
            build = getattr(self, f"construct_{node.id}")
            return Tagged(str(node.tag), build(node))

    for kind in ("binary", "bool", "float", "int", "timestamp", "value"):
        TextConstructor.add_constructor(
            f"tag:yaml.org,2002:{kind}", SafeConstructor.construct_scalar
        )
    for tag in ("!override", "!reset"):
        TextConstructor.add_constructor(tag, TextConstructor.tagged)
    return TextConstructor
