"""Whether what the posterior holds 70% likely is true 70% of the time."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference.belief import any_first_belief, posterior, update_belief
from bdr_agents.inference.prior import Prior
from bdr_agents.moves import last_move
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.ops import graphs
from bdr_jax.core.ops.devices import spread
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.core.rules.tick import is_repaired
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.state import State
from bdr_jax.core.tables import Kind
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.scenarios.splits import is_from_file
from bdr_jax.validity.audit.measurements import Finding

ENOUGH_CASES = 2000
TOLERANCE = 0.03
TENTHS = 10


def calibration(
    env: Env, scenarios: Scenario, actions: np.ndarray, batch: int
) -> Iterator[Finding]:
    """The bound holds only where the prior is right: on the generator's own scenarios.

    The factored filter is an approximation, so its gap is only reported.
    """
    totals = calibration_totals(env, scenarios, actions, batch)
    tenths = [
        {
            "claim": claim,
            "cases": int(cases),
            "confidence": stated / cases,
            "frequency": true / cases,
        }
        for claim, sums in totals.items()
        for cases, stated, true in sums.T.tolist()
        if cases >= ENOUGH_CASES
    ]
    gap = max((abs(tenth["confidence"] - tenth["frequency"]) for tenth in tenths), default=1.0)
    bound = None if is_from_file(env) or Prior.of(env.config).is_factored else TOLERANCE
    yield Finding("worst calibration gap", gap, at_most=bound, details={"tenths": tenths})


def calibration_totals(
    env: Env, scenarios: Scenario, actions: np.ndarray, batch: int
) -> dict[str, np.ndarray]:
    """For each kind of claim, float[3, 10]: cases, summed confidence and true cases, by tenth."""
    prior, totals = Prior.of(env.config), dict[str, Any]()
    for start in range(0, len(actions), batch):
        part = slice(start, start + batch)
        belief = None
        for state, timestep in unroll(env, row(scenarios, part), actions[part]):
            belief = belief or spread(_first_beliefs(prior, timestep))
            belief, sums = _score(belief, state, timestep)
            for claim, counted in sums.items():
                totals[claim] = totals.get(claim, 0) + np.asarray(counted, np.float64)
    return totals


@jax.jit
def _first_beliefs(prior: Prior, timestep: TimeStep) -> Any:
    beliefs = jax.vmap(lambda seen: any_first_belief(prior, seen, False))(timestep.observation)
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), beliefs)


@jax.jit
def _score(belief: Any, state: State, timestep: TimeStep) -> tuple[Any, dict[str, Array]]:
    # Waiting would count one belief many times over, so only a tick with a query is a case.
    verb, _ = jax.vmap(last_move)(timestep.observation)
    counts = (verb >= 0) & (verb < len(SENSORS)) & ~timestep.terminated
    belief = jax.vmap(update_belief)(belief, timestep.observation)
    claims = jax.vmap(_claims)(belief, state, timestep)
    return belief, {name: _by_tenth(*claim, counts) for name, claim in claims.items()}


def _claims(belief: Any, state: State, timestep: TimeStep) -> dict[str, tuple[Array, Array]]:
    """Each claim's chances, and which of them are true."""
    marginals, faults, size = (
        posterior(belief, timestep.observation),
        current_faults(state),
        state.size,
    )
    at_site = state.chains.live[:, None] & (faults.site[:, None] == np.arange(size))
    is_fault = at_site[:, :, None] & (faults.kind[:, None, None] == np.arange(len(Kind)))
    live = jnp.minimum(jnp.sum(marginals.live, axis=0), 1)
    return {
        "site": (jnp.minimum(jnp.sum(live, axis=1), 1), jnp.any(at_site, axis=0)),
        "site and kind": (live, jnp.any(is_fault, axis=0)),
        "edge": (marginals.edge, graphs.flags_of(state.scenario.hidden.undocumented)),
        "repaired": (marginals.repaired, is_repaired(state)),
    }


def _by_tenth(chance: Array, true: Array, counts: Array) -> Array:
    chance, true = chance.reshape(counts.size, -1), true.reshape(counts.size, -1)
    tenth = jnp.where(
        counts[:, None], jnp.clip((chance * TENTHS).astype(int), 0, TENTHS - 1), TENTHS
    )
    columns = (jnp.ones_like(chance), chance, true * 1.0)
    return jnp.stack([jnp.bincount(tenth.ravel(), c.ravel(), length=TENTHS) for c in columns])
