"""Options for XLA that make training on a CPU faster. Other backends get none."""

import functools
from typing import Any

import jax

# The CPU backend hands sums over a short axis to a library that is several times slower at them.
_OWN_REDUCTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_NO_OPTIMISING = {"xla_backend_optimization_level": 0}


@functools.cache
def compiler_options(runs_once: bool = False) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    options: dict[str, Any] = _NO_OPTIMISING if runs_once else _OWN_REDUCTIONS
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # Options come and go between versions of XLA.
        return {}
    return options
