"""Refuses an entry unless the Oracle wins every repeat of it."""

from typing import Any

import numpy as np

from bdr_jax.core.config import Config, oracle_bounds
from bdr_jax.core.env import Env, make
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.systems import Template
from bdr_jax.core.tables import MAX_TOTAL, NONE, Kind
from bdr_jax.errors import InputError
from bdr_jax.reference import oracle
from bdr_jax.reference.verifier import verify
from bdr_jax.reference.world import World, to_bits
from bdr_jax.scenarios.files.configs import Allowance
from bdr_jax.scenarios.files.models import MAX_HINT
from bdr_jax.scenarios.files.system import System
from bdr_jax.scenarios.files.worst_case import needs_with_mechanisms, possible_seeds

_UNLIMITED = 10**6


def check_solvable(config: Config, system: System, template: Template) -> None:
    """The template is in NumPy arrays."""
    given = template.given
    tolerance, hint = np.asarray(given.hidden.tolerance), np.asarray(given.public.tolerance_hint)
    lowest = np.where(tolerance == NONE, np.maximum(hint - config.tolerance_noise, 0), tolerance)
    highest = np.where(tolerance == NONE, hint + config.tolerance_noise, tolerance)
    if system.chains is None:
        needed = _needs_of_any_faults(config, system, lowest)
        reason = "to cure the faults that can be drawn"
    elif config.mechanisms.names:
        world = World(_with_tolerance(_with_riskiest_traits(config, template), lowest))
        _check_safe_cures(system, world)
        needed = needs_with_mechanisms(world)
        reason = "when all that is drawn is at its worst"
    else:
        _check_safe_cures(system, World(_with_tolerance(given, lowest)))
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


def _with_riskiest_traits(config: Config, template: Template) -> Scenario:
    """A class whose traits are drawn gets every risky strategy that it can draw."""
    given = template.given
    if template.traits_given is None or not config.trait_chance:
        return given
    names = [strategy.name for strategy in config.strategies]
    drawable = to_bits(map(names.index, config.riskable_strategies))
    risky = np.where(template.traits_given, np.asarray(given.hidden.risky), drawable)
    return given.replace(hidden=given.hidden.replace(risky=risky))


def _check_safe_cures(system: System, world: World) -> None:
    for index, chain in enumerate(world.chains):
        follow_ups = (f".follow_ups[{stage}]: " for stage in range(len(chain) - 1))
        problems = [f"{place}the scenario is unsolvable" for place in (": ", *follow_ups)]
        seeds = possible_seeds(world, chain)
        problems += [": the scenario can be unsolvable, if this chain seeds a fault"] * len(seeds)
        for problem, (site, kind) in zip(problems, chain + seeds, strict=False):
            safest = min(
                world.risk(site, b, strategy)
                for b, branch in enumerate(world.branches)
                if kind in branch.cures
                for strategy in branch.strategies
            )
            if safest > world.tolerance[site]:
                raise InputError(
                    f"faults[{index}]{problem}; the safest cure of {Kind(kind).label} "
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
