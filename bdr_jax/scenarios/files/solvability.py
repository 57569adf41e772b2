"""Refuses an entry unless the Oracle wins every repeat of it."""

from typing import Any

import numpy as np

from bdr_jax.core.config import Config, oracle_bounds
from bdr_jax.core.env import Env, make
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import MAX_TOTAL, NONE, Kind
from bdr_jax.errors import InputError
from bdr_jax.reference import oracle
from bdr_jax.reference.verifier import verify
from bdr_jax.reference.world import World
from bdr_jax.scenarios.files.configs import Allowance
from bdr_jax.scenarios.files.models import MAX_HINT
from bdr_jax.scenarios.files.system import System

_UNLIMITED = 10**6


def check_solvable(config: Config, system: System, given: Scenario) -> None:
    """`given` is a template's scenario, in NumPy arrays."""
    tolerance, hint = np.asarray(given.hidden.tolerance), np.asarray(given.public.tolerance_hint)
    lowest = np.where(tolerance == NONE, np.maximum(hint - config.tolerance_noise, 0), tolerance)
    highest = np.where(tolerance == NONE, hint + config.tolerance_noise, tolerance)
    if system.chains is None:
        needed = _needs_of_any_faults(config, system, lowest)
        reason = "to cure the faults that can be drawn"
    else:
        _check_safe_cures(system, _with_tolerance(given, lowest))
        needed = _needs_of_given_faults(make(config), given, lowest, highest)
        reason = "when delays and tolerances are at their worst"
    for field, need in needed._asdict().items():
        allowed = int(getattr(given.public.terms, field))
        if allowed < need:
            raise InputError(
                f"config.{field}: the scenario is unsolvable with {allowed}; "
                f"the Oracle needs {need} {reason}"
            )


def _needs_of_any_faults(config: Config, system: System, lowest: np.ndarray) -> Allowance:
    least = min(int(lowest.min()), MAX_HINT)
    try:
        worst = config.replace(
            tolerance_hint=(least, least),
            tolerance_noise=0,
            budget=MAX_TOTAL,
            deadline=MAX_TOTAL,
        )
    except InputError:
        raise InputError(
            f"components: the scenario can be unsolvable; a fault may be drawn at "
            f"{system.names[lowest.argmin()]!r}, where a tolerance of {least} can make every cure "
            "spill; raise it, or give the faults"
        ) from None
    return Allowance(*oracle_bounds(worst))


def _check_safe_cures(system: System, scenario: Scenario) -> None:
    world = World(scenario)
    for index, chain in enumerate(world.chains):
        for stage, (site, kind) in enumerate(chain):
            safest = min(
                branch.risk + world.strategies[strategy].risk
                for branch in world.branches
                if kind in branch.cures
                for strategy in branch.strategies
            )
            if safest > world.tolerance[site]:
                place = f"faults[{index}]" + (f".follow_ups[{stage - 1}]" if stage else "")
                raise InputError(
                    f"{place}: the scenario is unsolvable; the safest cure of {Kind(kind).label} "
                    f"has a risk of {safest}, but {system.names[site]!r} may tolerate only "
                    f"{world.tolerance[site]}"
                )


def _needs_of_given_faults(
    env: Env, given: Scenario, lowest: np.ndarray, highest: np.ndarray
) -> Allowance:
    """A low tolerance makes a cure dear and a high one may make it slow, so each is tried.

    What the Oracle does at one site does not depend on another's tolerance, so one pass will do.
    """
    terms = given.public.terms
    limit: Any = np.int32(_UNLIMITED)
    slowest = terms.replace(branch_min_delay=terms.branch_max_delay, budget=limit, deadline=limit)
    scenario = given.replace(public=given.public.replace(terms=slowest))
    needed = base = _oracle_needs(env, _with_tolerance(scenario, lowest))
    for site in set(np.ravel(given.hidden.fault_site).tolist()) - {NONE}:
        trials = [base]
        for value in range(lowest[site] + 1, highest[site] + 1):
            tolerance = np.where(np.arange(lowest.size) == site, value, lowest)
            trials.append(_oracle_needs(env, _with_tolerance(scenario, tolerance)))
        needed = Allowance(*(np.max(trials, axis=0) - base + needed).tolist())
    return needed


def _oracle_needs(env: Env, scenario: Scenario) -> Allowance:
    actions = oracle.plan(env, scenario)
    verdict = verify(env, scenario, actions)
    if not verdict.success:
        failed = ", ".join(verdict.failed)
        raise InputError(f"faults: the scenario is unsolvable; the Oracle's plan fails {failed}")
    return Allowance(verdict.report["total_cost"], len(actions))


def _with_tolerance(scenario: Scenario, tolerance: Any) -> Scenario:
    return scenario.replace(hidden=scenario.hidden.replace(tolerance=tolerance))
