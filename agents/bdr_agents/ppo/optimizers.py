"""Optax's clipping and Muon, and forms of them in which an accelerator treats all weights at once.

Both forms have the same state, so a checkpoint resumes on any device.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from bdr_jax.core.ops.devices import on_cpu

_MOMENTUM = 0.9
_ADAM_B2 = 0.99
_RMS = 0.2  # Of a matrix's change, in learning rates.
_ITERATIONS = 5
_LONGEST_STACKED = 256  # A larger matrix would make the padding of the others dear.


def gradient_norm(gradients: Any) -> Array:
    """float32[]."""
    return optax.tree.norm(gradients if on_cpu() else ravel_pytree(gradients)[0])


def clip(most: Any) -> optax.GradientTransformation:
    if on_cpu():
        return optax.clip_by_global_norm(most)

    def clipped(gradients: Any, params: Any) -> Any:
        return optax.tree.scale(most / jnp.maximum(gradient_norm(gradients), most), gradients)

    return optax.stateless(clipped)


def muon(rate: optax.Schedule) -> optax.GradientTransformation:
    if on_cpu():
        return optax.contrib.muon(rate, beta=_MOMENTUM, adam_b2=_ADAM_B2, consistent_rms=_RMS)
    # The empty links stand where optax scales by shape and decays the weights.
    links = _stacked_muon(), optax.identity(), optax.identity(), optax.scale_by_learning_rate(rate)
    adam = optax.adamw(rate, b2=_ADAM_B2, weight_decay=0.0, nesterov=True)
    return optax.partition(
        {"muon": optax.chain(*links), "adam": adam},
        lambda params: jax.tree.map(lambda leaf: "muon" if leaf.ndim == 2 else "adam", params),
    )


def _stacked_muon() -> optax.GradientTransformation:
    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        mu, count = optax.tree.update_moment(gradients, state.mu, _MOMENTUM, 1), state.count + 1
        of_mu = _MOMENTUM / (1 - _MOMENTUM ** (count + 1))
        of_gradient = (1 - _MOMENTUM) / (1 - _MOMENTUM**count)
        ahead = jax.tree.map(lambda m, g: of_mu * m + of_gradient * g, mu, gradients)
        matrices, structure = jax.tree.flatten(ahead)
        small = [i for i, matrix in enumerate(matrices) if max(matrix.shape) <= _LONGEST_STACKED]
        groups = [small, *([i] for i in range(len(matrices)) if i not in small)]
        for group in filter(None, groups):
            found = _orthogonalised([matrices[i] for i in group], state.ns_coeffs)
            for i, matrix in zip(group, found, strict=True):
                matrices[i] = _RMS * max(matrix.shape) ** 0.5 * matrix
        return jax.tree.unflatten(structure, matrices), state._replace(count=count, mu=mu)

    return optax.GradientTransformation(optax.contrib.scale_by_muon().init, update)


def _orthogonalised(matrices: list[Array], coefficients: Array) -> list[Array]:
    """By Newton-Schulz, in which rows and columns of zeros stay zero and change no others."""
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    rows, columns = (max(matrix.shape[axis] for matrix in wide) for axis in (0, 1))
    stack = jnp.stack(
        [jnp.pad(each, ((0, rows - each.shape[0]), (0, columns - each.shape[1]))) for each in wide]
    )
    stack /= jnp.linalg.norm(stack, axis=(1, 2), keepdims=True) + 1e-8
    linear, cubic, quintic = coefficients
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = linear * stack + (cubic * gram + quintic * (gram @ gram)) @ stack
    return [
        (padded.T if matrix.shape[0] > matrix.shape[1] else padded)[
            : matrix.shape[0], : matrix.shape[1]
        ]
        for padded, matrix in zip(stack, matrices, strict=True)
    ]
