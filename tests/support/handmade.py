"""Small scenarios with every number spelled out, so that no test leans on the defaults.

The map, with the tolerance of each component in brackets:

    0 (9) -> 1 (9) -> 2 (9) -> 3 (9)        4 (2) -> 5 (9)

Sensors are exact unless a test says otherwise, and every branch has one delay, so that an episode
can be worked out on paper. A consequence of a change at step t is due at t + 1 + delay.

    branch     cures                                needs      cost  risk  delay  recovery
    rollback   bad_release                          history    5     1     3      1
    scale_up   resource_exhaustion                  metrics    6     1     8      2
    redeploy   bad_release, configuration_drift     component  10    2     4      3  (wide spill)
    reroute    broken_link                          probe      7     1     3      1

    strategy   needs    cost  risk  delay  recovery
    direct              1     4     2      2
    canary     metrics  8     0     0      0          (not with redeploy)
"""

import jax
import numpy as np

import bdr_jax
from bdr_jax.core.config.specs import BranchSpec, SensorSpec, StrategySpec, SymptomProfile
from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario, Terms
from bdr_jax.core.tables import Kind, Reading

BAD_RELEASE, DRIFT, EXHAUSTION, BROKEN_LINK = Kind
COMPONENTS = 6
EDGES = ((0, 1), (1, 2), (2, 3), (4, 5))
TOLERANCE = (9, 9, 9, 9, 2, 9)
PRICES = {
    "system_price": 1,
    "metrics_price": 1,
    "component_price": 2,
    "history_price": 1,
    "probe_price": 3,
    "dependency_price": 1,
    "validation_price": 1,
}


def _branch(name, cures, requires, cost, risk, delay, recovery, broad=False):
    return BranchSpec(
        name=name,
        cures=tuple(kind.label for kind in cures),
        requires=(requires,),
        strategies=("direct",) if broad else ("direct", "canary"),
        cost=(cost, cost),
        risk=(risk, risk),
        delay=(delay, delay),
        wide_spill=broad,
        recovery=recovery,
    )


BRANCHES = (
    _branch("rollback", [BAD_RELEASE], "history", 5, 1, 3, 1),
    _branch("scale_up", [EXHAUSTION], "metrics", 6, 1, 8, 2),
    _branch("redeploy", [BAD_RELEASE, DRIFT], "component", 10, 2, 4, 3, broad=True),
    _branch("reroute", [BROKEN_LINK], "probe", 7, 1, 3, 1),
)
STRATEGIES = (
    StrategySpec(name="direct", requires=(), cost=(1, 1), risk=(4, 4), delay=2, recovery=2),
    StrategySpec(
        name="canary", requires=("metrics",), cost=(8, 8), risk=(0, 0), delay=0, recovery=0
    ),
)

# Its generator draws noisy scenarios of the same sizes; `scenario` below ignores the generator.
CONFIG = bdr_jax.Config(
    num_components=COMPONENTS,
    concurrent_faults=2,
    max_faults=4,
    max_undocumented_edges=2,
    max_changes=5,
    budget=100,
    deadline=80,
    family_weights=(1, 1, 1),
    mixed_family_chance=20,
    topology_weights=(1, 1, 1, 1, 1),
    topology_width=(2, 3),
    extra_edge_chance=10,
    undocumented_edge_chance=50,
    second_fault_chance=50,
    further_fault_chance=50,
    tolerance_hint=(7, 9),
    tolerance_noise=1,
    sensors=SensorSpec(**{name: 20 for name in vars(SensorSpec()) if "error" in name} | PRICES),
    symptom_profiles=(
        SymptomProfile(name="noisy", weight=1, missed_alarm=10, false_alarm=20, neighbour_alarm=70),
    ),
    branches=BRANCHES,
    strategies=STRATEGIES,
    surcharge=4,
    recovery_base=3,
    damage_price=1,
    spill_penalty=6,
    cost_weight=0.3,
    tick_weight=0.1,
    invalid_weight=0.3,
)


def make_env(observation="ledger", reward="sparse", discount=0.9, max_steps=None, config=CONFIG):
    return bdr_jax.make(
        config, observation=observation, reward=reward, discount=discount, max_steps=max_steps
    )


def scenario(first, second=(), *, undocumented=(), tolerance=TOLERANCE, chance=(1, 2), **terms):
    """Two chains of up to two (site, kind) faults. Other keywords change fields of `Terms`."""
    chains = np.full((2, 2, 2), -1, np.int32)
    for row, faults in zip(chains, (first, second), strict=True):
        row[: len(faults)] = np.reshape(faults, (-1, 2))
    defaults = _terms()
    changed = {name: np.asarray(new, getattr(defaults, name).dtype) for name, new in terms.items()}
    return Scenario(
        public=Public(
            dependants=_dependants(EDGES),
            tolerance_hint=_ints(tolerance),
            terms=defaults.replace(**changed),
        ),
        hidden=Hidden(
            undocumented=_dependants(undocumented),
            fault_site=chains[..., 0],
            fault_kind=chains[..., 1],
            tolerance=_ints(tolerance),
            chance=np.array(chance, np.uint32),
        ),
        labels=Labels(family=_ints(0), topology=_ints(-1), symptom_profile=_ints(0)),
    )


def stack(scenarios):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *scenarios)


def change(component, branch, strategy):
    """The four actions that plan and make a change, without its evidence."""
    return [
        f"form_hypothesis({component})",
        f"select_branch({branch})",
        f"select_strategy({strategy})",
        "execute",
    ]


def rollback(component):
    """Five ticks and a cost of 7. What follows is due 10 ticks after the first of them."""
    return [f"inspect_history({component})", *change(component, "rollback", "direct")]


def wait(ticks):
    return ["wait"] * ticks


def numbers(env, actions):
    """Actions by name as integers; integers stay as they are."""
    return [env.action_names.index(a) if isinstance(a, str) else a for a in actions]


def _terms():
    strategy_names = [strategy.name for strategy in STRATEGIES]
    return Terms(
        budget=_ints(100),
        deadline=_ints(50),
        sensor_price=_ints(list(PRICES.values())),
        sensor_error=_ints([0] * 7),
        probe_kind_error=_ints(0),
        false_alarm=_ints(0),
        neighbour_alarm=_ints(0),
        vague_kind=np.array(False),
        branch_cures=_sets(Kind.labels(), [b.cures for b in BRANCHES]),
        branch_requires=_sets(Reading.labels(), [b.requires for b in BRANCHES]),
        branch_strategies=_sets(strategy_names, [b.strategies for b in BRANCHES]),
        branch_cost=_ints([b.cost[0] for b in BRANCHES]),
        branch_risk=_ints([b.risk[0] for b in BRANCHES]),
        branch_min_delay=_ints([b.delay[0] for b in BRANCHES]),
        branch_max_delay=_ints([b.delay[1] for b in BRANCHES]),
        branch_wide_spill=np.array([b.wide_spill for b in BRANCHES]),
        branch_recovery=_ints([b.recovery for b in BRANCHES]),
        strategy_requires=_sets(Reading.labels(), [s.requires for s in STRATEGIES]),
        strategy_cost=_ints([s.cost[0] for s in STRATEGIES]),
        strategy_risk=_ints([s.risk[0] for s in STRATEGIES]),
        strategy_delay=_ints([s.delay for s in STRATEGIES]),
        strategy_recovery=_ints([s.recovery for s in STRATEGIES]),
        surcharge=_ints(4),
        recovery_base=_ints(3),
        damage_price=_ints(1),
        spill_penalty=_ints(6),
    )


def _ints(values):
    return np.array(values, np.int32)


def _sets(universe, subsets):
    return np.array([sum(1 << universe.index(x) for x in subset) for subset in subsets], np.uint32)


def _dependants(edges):
    components = range(COMPONENTS)
    return _sets(components, [[j for i, j in edges if i == c] for c in components])
