"""The Verifier for users, who may hand it any scenario."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bdr_jax.reference import verifier

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from jax import Array

    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario


def verify(
    env: Env, scenario: Scenario, actions: Sequence[int] | np.ndarray | Array
) -> verifier.Verdict:
    """Replay one episode in NumPy and judge it. Actions after its end are ignored."""
    from bdr_jax.core.env import checked_for  # Here, so that importing this loads no JAX.

    return verifier.verify(env, checked_for(env, scenario), actions)
