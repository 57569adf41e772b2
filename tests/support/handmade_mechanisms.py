"""The system of `handmade`, with all four mechanisms on and their numbers spelled out.

    component  0         1         2      3      4      5
    class      database  database  cache  cache  queue  service

    branch     cures  needs  cost  risk  delay  recovery
    throttle          probe  2     9     10     1          (a stopgap; direct only)

No class has a trait and no fuse burns down, unless a test says otherwise. The queue has the two
chains in slots 0 and 1, their seeds in 2 and 3, and the spills from 4 on.
"""

import dataclasses

import numpy as np

import handmade
from handmade import change

SURGE_PENALTY, TRAIT_RISK, SEED_PENALTY = 20, 5, 7
FIRST_SPILL = 4

THROTTLE = dataclasses.replace(
    handmade.BRANCHES[-1],
    name="throttle",
    cures=(),
    strategies=("direct",),
    cost=(2, 2),
    risk=(9, 9),
    delay=(10, 10),
)
CONFIG = handmade.CONFIG.replace(
    order=True,
    traits=True,
    stopgaps=True,
    neglect=True,
    branches=(*handmade.BRANCHES, THROTTLE),
    trait_risk=0,
    max_changes=8,
    budget=300,
    deadline=120,
)
_THROTTLE_TERMS = {
    "branch_cures": 0,
    "branch_requires": 0b10000,
    "branch_strategies": 0b01,
    "branch_cost": 2,
    "branch_risk": 9,
    "branch_min_delay": 10,
    "branch_max_delay": 10,
    "branch_wide_spill": False,
    "branch_recovery": 1,
}


def scenario(first, second=(), *, fuse=200, lies=None, risky=None, **others):
    """As `handmade.scenario`. `lies` and `risky` give rows and strategies by class."""
    plain = handmade.scenario(first, second, **{"budget": 200, "deadline": 100} | others)
    terms = plain.public.terms
    shortest, longest = np.broadcast_to(fuse, 2).astype(np.int32)
    branches = {
        name: np.append(getattr(terms, name), value).astype(getattr(terms, name).dtype)
        for name, value in _THROTTLE_TERMS.items()
    }
    terms = terms.replace(
        **branches,
        surge_penalty=np.int32(SURGE_PENALTY),
        component_class=np.array([0, 0, 1, 1, 2, 3], np.int32),
        trait_risk=np.int32(TRAIT_RISK),
        stopgaps=np.uint32(0b10000),
        min_fuse=shortest,
        max_fuse=longest,
        seed_penalty=np.int32(SEED_PENALTY),
    )
    return plain.replace(
        public=plain.public.replace(terms=terms),
        hidden=plain.hidden.replace(lies=_by_class(lies or {}), risky=_by_class(risky or {})),
    )


def throttle(component):
    """Five ticks and a cost of 6. The fault returns 17 ticks after the first of them."""
    return [f"probe_state({component})", *change(component, "throttle", "direct")]


def _by_class(members):
    return np.array([sum(1 << m for m in members.get(each, ())) for each in range(4)], np.uint32)
