"""A user's flax network, which takes rows as usual, behind the interface of our own actors."""

import inspect
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.networks.layers import Output
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.columns import to_columns, to_rows
from bdr_jax.core.flat import flatten
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import Kind
from bdr_jax.errors import InputError


def built(given: Any, space: ActionSpace) -> nn.Module:
    """From a module, or from a class or a function that may ask for either size by name."""
    module = given
    if callable(given) and not isinstance(given, nn.Module):
        sizes = {"num_actions": space.size, "num_components": space.num_components}
        signature = inspect.signature(given)
        asked = {name: size for name, size in sizes.items() if name in signature.parameters}
        try:
            signature.bind(**asked)
        except TypeError as error:
            raise InputError(
                f"network: it is {error}; only {' and '.join(sizes)} are filled in, so give the "
                "other arguments a default"
            ) from None
        module = given(**asked)
    if not isinstance(module, nn.Module):
        raise InputError(
            "network: expected a flax.linen.Module, its class, or a function that makes one; "
            f"got {type(module).__name__}"
        )
    return module


def has_memory(module: nn.Module) -> bool:
    return hasattr(module, "initial_memory")


@dataclass(frozen=True)
class OwnActor:
    module: Any
    space: ActionSpace

    def features(self, observation: Observation) -> Any:
        return getattr(self.module, "features", flatten)(observation)

    def init_with_output(
        self, key: Array, memory: Any, seen: Any, first: Array
    ) -> tuple[tuple[Any, Output], Any]:
        arguments = to_rows((memory, seen) if has_memory(self.module) else (seen,))
        variables = self.module.init(key, *arguments)
        if set(variables) != {"params"}:
            raise InputError(
                f"network: it must have the collection params alone, and has {sorted(variables)}"
            )
        if any(leaf.dtype != jnp.float32 for leaf in jax.tree.leaves(variables)):
            raise InputError("network: its weights must be float32")
        return self.apply(variables, memory, seen, first), variables

    def apply(self, variables: Any, memory: Any, seen: Any, first: Array) -> tuple[Any, Output]:
        rows = to_rows(seen)
        if not has_memory(self.module):
            return memory, self._output(self.module.apply(variables, rows), first.size)

        def tick(before: Any, now: tuple[Any, Array]) -> tuple[Any, Output]:
            given, forgets = now

            def forgotten(initial: Array, old: Array) -> Array:
                return jax.vmap(jnp.where, (0, None, 0))(forgets, initial, old)

            before = jax.tree.map(forgotten, self.module.initial_memory(), before)
            result = self.module.apply(variables, before, given)
            if not isinstance(result, tuple) or len(result) != 2:
                raise InputError("network: with a memory, it must return memory, (logits, value)")
            return result[0], self._output(result[1], len(forgets))

        by_tick = jax.tree.map(lambda leaf: leaf.reshape(*first.shape, *leaf.shape[1:]), rows)
        last, outputs = jax.lax.scan(tick, to_rows(memory), (by_tick, first))
        joined = jax.tree.map(
            lambda leaf: jnp.moveaxis(leaf, 0, 1).reshape(-1, first.size), outputs
        )
        return to_columns(last), joined

    def _output(self, result: Any, count: int) -> Output:
        if not isinstance(result, tuple) or len(result) not in (2, 4):
            raise InputError(
                "network: it must return (logits, value) or "
                "(logits, value, site_logits, kind_logits)"
            )
        shapes: dict[str, list[tuple[int, ...]]] = {
            "logits": [(count, self.space.size)],
            "value": [(count,), (count, 1)],
            "site_logits": [(count, self.space.num_components)],
            "kind_logits": [(count, len(Kind))],
        }
        for (name, allowed), part in zip(shapes.items(), result, strict=False):
            if (found := getattr(part, "shape", type(part).__name__)) not in allowed:
                raise InputError(
                    f"network: for a batch of {count}, its {name} must be an array of the shape "
                    f"{allowed[0]}, not {found}"
                )
        parts: list[Any] = [part.reshape(count, -1).astype(jnp.float32).T for part in result]
        return Output(*parts, *[None] * (len(shapes) - len(parts)))
