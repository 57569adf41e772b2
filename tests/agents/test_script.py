"""The script's scores are the log-odds that the rules imply, whatever the error rates."""

import dataclasses
import math

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents import script_agent
from bdr_agents.script import Script
from bdr_agents.script_0_1 import ReleasedScript
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Reading
from bdr_jax.evaluation.players import LADDER, entrant_of
from bdr_jax.validity.audit.scripts import SCRIPT_CHOICES

ENV = bdr_jax.make("easy")
# 1 and 2 form a cycle, the edge from 3 to 4 is undocumented, and 5 stands alone.
GRAPH = np.zeros((6, 6), np.int8)
GRAPH[[0, 1, 2, 2], [1, 2, 1, 3]], GRAPH[3, 4] = DOCUMENTED, UNDOCUMENTED
REACH = np.linalg.matrix_power(np.eye(6) + GRAPH, 6) > 0


@pytest.fixture(scope="module")
def first():
    return ENV.reset(ENV.generate(jax.random.key(0)))[1]


def with_rates(observation, errors, false_alarm, neighbour_alarm):
    terms = observation.terms.replace(
        sensor_error=np.int32(errors), false_alarm=false_alarm, neighbour_alarm=neighbour_alarm
    )
    return observation.replace(graph=GRAPH, terms=terms)


def chance_of_yes(terms, row, component, site):
    """In percent. A site of `None` is no fault."""
    is_degraded = site is not None and REACH[site, component]
    error = terms.sensor_error[row]
    if row == Reading.ALARM and not is_degraded:
        is_neighbour = site is not None and GRAPH[component, site] == DOCUMENTED
        return terms.neighbour_alarm if is_neighbour else terms.false_alarm
    is_so = is_degraded if row in (Reading.ALARM, Reading.METRICS) else component == site
    return 100 - error if is_so else error


@pytest.mark.parametrize("row", [Reading.ALARM, Reading.METRICS, Reading.COMPONENT, Reading.PROBE])
@pytest.mark.parametrize("count", [1, -1, 2])
def test_a_score_is_the_log_of_a_likelihood_ratio(first, row, count):
    seen = with_rates(first.observation, [40, 20, 25, 10, 12, 0, 15], 8, 80)
    for component in range(6):
        tally = np.zeros((7, 6), np.float32)
        tally[row, component] = count
        yes = [chance_of_yes(seen.terms, row, component, site) for site in (*range(6), None)]
        *given, otherwise = (chance if count > 0 else 100 - chance for chance in yes)
        expected = [abs(count) * math.log(chance / otherwise) for chance in given]
        np.testing.assert_allclose(Script().scores(seen, tally, REACH), expected, atol=0.04)


def test_readings_add_up_exactly_in_any_order(first):
    seen = with_rates(first.observation, [40, 20, 25, 10, 12, 0, 15], 8, 80)
    tally = np.float32(np.random.default_rng(0).integers(-3, 4, (7, 6)))
    cells = np.eye(tally.size, dtype=np.float32).reshape(-1, *tally.shape) * tally
    apart = sum(Script().scores(seen, cell, REACH) for cell in cells)
    np.testing.assert_array_equal(Script().scores(seen, tally, REACH), apart)


@pytest.mark.parametrize(("error", "sign"), [(0, 1), (50, 0), (100, -1)])
def test_a_perfect_sensor_counts_finitely_a_coin_not_at_all_and_a_liar_in_reverse(
    first, error, sign
):
    seen = with_rates(first.observation, [error] * 7, error, error)
    for answer in (1, -1):
        scores = Script().scores(seen, np.full((7, 6), answer, np.float32), REACH)
        assert np.isfinite(scores).all()
        assert (np.sign(scores) == sign * answer).all()


def test_no_weight_of_readings_revives_a_site_that_is_ruled_out(first):
    seen = with_rates(first.observation, [0] * 7, 0, 0)
    seen = seen.replace(graph=np.zeros((256, 256), np.int8))
    loudest = Script().scores(seen, np.full((7, 256), 12, np.float32), np.ones((256, 256), bool))
    assert 2 * loudest.max() < Script().ruled_out


def test_it_asks_only_the_sensors_that_there_are():
    env = bdr_jax.make(
        "easy",
        sensors={"active": ["metrics", "component", "probe"]},
        branches={"rollback": {"requires": []}, "reconfigure": {"requires": []}},
        max_undocumented_edges=0,
        family_weights=[0, 1, 1],
    )
    _, seen = env.reset(env.generate(jax.random.key(0)))
    _, action = jax.jit(script_agent().act)((), seen.observation, seen.action_mask, None)
    assert env.action_names[action].startswith("inspect_metrics")


def test_the_audit_searches_every_choice_and_the_released_script_fixes_each():
    choices = {field.name: field.default for field in dataclasses.fields(Script)}
    assert ReleasedScript.__annotations__.keys() == choices.keys()
    assert choices.keys() - SCRIPT_CHOICES.keys() == {"ruled_out"}
    assert all(choices[name] in values for name, values in SCRIPT_CHOICES.items())


def test_the_released_script_has_a_name_but_no_rung():
    assert entrant_of("Script_0.1").name == "script-0.1"
    assert "script-0.1" not in LADDER
    with pytest.raises(bdr_jax.InputError, match=r"script, script-0\.1, "):
        entrant_of("script-0.2")
