"""The table of sensors, and games that have other sensors than the released tiers."""

import pickle
from random import Random

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax import Config, InputError, Reading
from bdr_jax.core.ops.trees import row
from bdr_jax.core.sensors import PROBE_KIND, SENSORS
from bdr_jax.core.tables import ALL_SENSORS, Channel, Verb
from bdr_jax.reference.game import Game
from bdr_jax.validity.parity import columns
from bdr_jax.validity.parity.players import choose_player

EASY = Config.for_tier("easy")
# The most branches and strategies, which with the verbs are more than one uint32 has bits for.
CROWDED = EASY.replace(
    sensors={"active": ALL_SENSORS},
    branches=[
        vars(branch) | {"name": f"{branch.name}{copy}", "strategies": ["canary", "s3", "s4"]}
        for branch in EASY.branches
        for copy in range(2)
    ],
    strategies=[*EASY.strategies, *(vars(EASY.strategies[0]) | {"name": n} for n in ("s3", "s4"))],
)
FEW = EASY.replace(
    sensors={"active": ["probe", "metrics", "component"]},
    branches={"rollback": {"requires": []}, "reconfigure": {"requires": ["probe"]}},
    max_undocumented_edges=0,
    family_weights=[0, 1, 1],
)


def scenario_of(env, seed=0):
    return env.generate(jax.random.key(seed))


def test_each_sensor_has_its_verb_and_a_channel_of_its_own():
    assert [sensor.verb for sensor in SENSORS] == list(Verb.labels()[: len(SENSORS)])
    assert [s.reading for s in (*SENSORS[:6], PROBE_KIND)] == list(Reading.labels())
    channels = [sensor.channel for sensor in (PROBE_KIND, *SENSORS)]
    assert channels[:8] == [6, 0, 1, 2, 3, 4, 5, 7]  # Stored episodes depend on these.
    assert len({*channels, *Channel} & set(range(16))) == len(channels) + len(Channel)
    assert len(set(ALL_SENSORS)) == len(SENSORS)
    assert all(sensor.per_component for sensor in SENSORS[len(Reading) :])


@pytest.mark.parametrize("config", [CROWDED, FEW], ids=["all", "few"])
def test_the_engines_agree_on_every_sensor_and_every_choice(config):
    env, rng, count = bdr_jax.make(config), Random(0), 48
    scenarios = jax.device_get(jax.vmap(env.generate)(jax.random.split(jax.random.key(0), count)))
    actions, frames, used = np.zeros((count, config.deadline), np.int32), [], set()
    for episode in range(count):
        game = Game(env, row(scenarios, episode))
        player = choose_player(game, rng)
        frames.append(columns.reference_frame(game, 0.0))
        for tick in range(config.deadline):
            actions[episode, tick] = action = 0 if game.finished else next(player)
            frames.append(columns.reference_frame(game, game.step(action)))
        used |= {step.action for step in game.record.steps if step.receipt.label == "accepted"}
    episodes, ticks = np.indices((count, config.deadline + 1)).reshape(2, -1)
    core = columns.core_columns(columns.core_replayer(env)(scenarios, actions), episodes, ticks)
    reference = columns.reference_columns(frames, row(scenarios, episodes))
    assert columns.first_difference(core, reference) is None
    names = {env.action_names[action] for action in used}
    verbs = {sensor.verb for sensor in SENSORS if sensor.name in config.sensors.active}
    assert verbs <= {name.partition("(")[0] for name in names}
    assert f"select_strategy({config.strategies[-1].name})" in names


def test_a_sensor_that_is_left_out_has_no_actions_and_changes_no_other_answer():
    few, usual = bdr_jax.make(FEW), bdr_jax.make(FEW, sensors={"active": EASY.sensors.active})
    gone = ("inspect_system", "inspect_history", "inspect_dependency", "query_validation")
    assert few.action_names == tuple(a for a in usual.action_names if not a.startswith(gone))
    games = [Game(env, scenario_of(env)) for env in (few, usual)]
    for name in few.action_names[:18]:
        for env, game in zip((few, usual), games, strict=True):
            game.step(env.action_names.index(name))
    assert games[0].ledger == games[1].ledger
    assert len(games[0].ledger.answers) >= 18


def test_the_text_tells_only_of_the_active_sensors():
    env = bdr_jax.make(FEW)
    game = bdr_jax.TextGame(env, scenario_of(env))
    assert "- probe_state(service)" in game.rules
    assert "inspect_history" not in game.rules + game.briefing + game.observation
    assert "this system has no inspect_history" in game.step("inspect_history(0)")
    assert "] probe " in game.step("probe_state(0)")


def test_the_order_of_the_list_does_not_matter_and_a_config_can_go_to_another_process():
    assert FEW.sensors.active == ("metrics", "component", "probe")
    assert Config().replace(**FEW.to_dict()) == FEW == pickle.loads(pickle.dumps(FEW))


@pytest.mark.parametrize(
    ("left_out", "message"),
    [
        ("history", "sensors.active: rollback requires history, whose sensor is left out"),
        ("dependency", "sensors.active: without dependency.*max_undocumented_edges"),
    ],
)
def test_a_config_that_needs_a_sensor_is_refused_without_it(left_out, message):
    with pytest.raises(InputError, match=message):
        EASY.replace(sensors={"active": [name for name in ALL_SENSORS if name != left_out]})


def test_a_scenario_must_fit_the_sensors_of_its_environment():
    few, usual = bdr_jax.make(FEW), bdr_jax.make(FEW, sensors={"active": EASY.sensors.active})
    with pytest.raises(InputError, match="for sensors it has"):
        few.reset(scenario_of(usual))
    scenario = scenario_of(few)
    terms = scenario.public.terms.replace(strategy_requires=np.uint32([1 << Reading.HISTORY] * 3))
    with pytest.raises(InputError, match=r"requires\[0\]: it names a sensor that is not active"):
        few.reset(scenario.replace(public=scenario.public.replace(terms=terms)))
