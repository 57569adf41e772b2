import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bdr_jax
from bdr_jax import Config, InputError
from bdr_jax.core.config import FRONTIER_TIERS, TIERS
from bdr_jax.core.tables import Mechanisms


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tier": "nightmare"}, "tier: unknown tier 'nightmare'"),
        ({"observation": "all"}, "observation: unknown mode"),
        ({"reward": "dense"}, "reward: unknown mode"),
        ({"discount": 1.5}, "discount:"),
        ({"max_steps": 0}, "max_steps:"),
        ({"budget": 20}, "budget: 20 cannot solve every scenario"),
        ({"deadline": 20}, "deadline: 20 cannot solve every scenario"),
        ({"budget": 90.5}, "budget: expected a whole number"),
        ({"budgt": 90}, "budgt: unknown field; did you mean budget"),
        ({"num_components": 257}, "num_components:"),
        ({"max_changes": 2}, "max_changes:"),
        ({"max_faults": 1}, "max_faults: the cascade family"),
        ({"max_undocumented_edges": 0}, "max_undocumented_edges:"),
        ({"family_weights": [0, 0, 0]}, "family_weights:"),
        ({"tolerance_hint": [1, 9]}, "tolerance_hint:"),
        ({"tolerance_hint": [9, 3]}, "tolerance_hint: expected a lowest and a highest"),
        ({"invalid_weight": 0.45}, "invalid_weight:"),
        ({"sensors": {"probe_error": 101}}, "sensors.probe_error:"),
        ({"branches": {"rollback": {"cures": ["gremlins"]}}}, r"rollback.cures\[0\]: unknown"),
        ({"branches": {"rollback": {"delay": [0, 3]}}}, r"rollback.delay\[0\]: .* from 1"),
        ({"branches": {"reboot": {}}}, "branches: unknown name 'reboot'"),
        ({"branches": [{"name": "a", "cures": [], "requires": []}]}, "branches: no branch cures"),
        ({"strategies": [{"name": "direct"}]}, r"strategies\[0\].cost: this field is required"),
        ({"order": 1}, "order: expected"),
        ({"order_depth": [0, 2]}, r"order_depth\[0\]: .* from 1"),
        ({"fuse": [0, 9]}, r"fuse\[0\]: .* from 1"),
        ({"fuse": [9, 3]}, "fuse: expected a lowest and a highest"),
        ({"trait_chance": 101}, "trait_chance:"),
        ({"neglect": True, "max_changes": 3}, "max_changes: must be at least 4, since neglect"),
        ({"neglect": True}, "budget: 90 cannot solve every scenario"),
        (
            {
                "order": True,
                "sensors": {"active": ["metrics", "component", "history", "dependency"]},
                "branches": {"reroute": {"requires": []}},
            },
            "sensors.active: without probe, no surge could be prevented",
        ),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        bdr_jax.make(**options)


@pytest.mark.parametrize("tier", TIERS)
def test_a_config_survives_json(tier):
    config = Config.for_tier(tier)
    assert Config().replace(**json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize("name", Mechanisms._fields)
@pytest.mark.parametrize("tier", TIERS)
def test_a_mechanism_switches_on_and_off_alone(tier, name):
    config, is_on = TIERS[tier].replace(budget=2000, deadline=2000), tier in FRONTIER_TIERS
    switched = config.replace(**{name: not is_on})
    assert switched.mechanisms == config.mechanisms._replace(**{name: not is_on})
    assert any(not branch.cures for branch in switched.branches) == switched.stopgaps
    if is_on and name == "stopgaps":  # It gets the default ones, which need not be the tier's.
        assert switched.replace(stopgaps=True).mechanisms == config.mechanisms
    else:
        assert switched.replace(**{name: is_on}) == config


def test_a_config_with_a_stopgap_of_its_own_gets_no_others():
    branches = [*Config().to_dict()["branches"], {"name": "pause", "cures": [], "requires": []}]
    config = Config().replace(stopgaps=True, branches=branches, deadline=99)
    assert [branch.name for branch in config.branches if not branch.cures] == ["pause"]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["rollback", "x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "cost", "rollback", "probe_price"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(sorted(Config().to_dict())), ANY_JSON)
def test_any_value_is_taken_or_refused_by_name(field, value):
    try:
        outcome = Config().replace(**{field: value})
    except InputError as error:
        outcome = str(error).split(":")[0].split(".")[0].split("[")[0]
    assert isinstance(outcome, Config) or outcome in Config().to_dict()
