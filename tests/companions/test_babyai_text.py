"""`babyai-text` against `minigrid` itself: its actions, its words and its subgoals."""

import random
import re

import gymnasium
import numpy as np
import pytest
from minigrid.core.actions import Actions
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT
from minigrid.core.world_object import Ball

from bdr_jax.companions.babyai_text import players
from bdr_jax.companions.babyai_text.commands import AIMED_VERBS, PLAIN_VERBS, read_command
from bdr_jax.companions.babyai_text.episode import BabyAIEpisode
from bdr_jax.companions.babyai_text.expert import ENOUGH_TURNS, expert
from bdr_jax.companions.babyai_text.levels import episodes_of
from bdr_jax.companions.babyai_text.sight import Sight
from bdr_jax.text.replies import Unclear

PRIMITIVES = {
    "turn left": Actions.left,
    "turn right": Actions.right,
    "move forward": Actions.forward,
    "drop": Actions.drop,
    "toggle": Actions.toggle,
}
TRAIN_IS_SLOW = ["eval", pytest.param("train", marks=pytest.mark.slow)]


def reached(episode):
    return [subgoal.name for subgoal in episode.progress.subgoals if subgoal.reached]


def turn_to(episode, name):
    for _ in range(4):
        if f"- {name}:" in episode.observation():
            return
        episode.play("turn right")
    raise AssertionError(f"{name} is not in sight")


def test_the_splits_have_84_and_28_episodes():
    train, held_out = episodes_of("train"), episodes_of("eval")
    assert (len(set(train)), len(set(held_out)), episodes_of("all")) == (84, 28, train + held_out)
    assert [{seed for _, seed in each} for each in (train, held_out)] == [
        {1234, 1235, 1236},
        {1237},
    ]


@pytest.mark.parametrize("split", TRAIN_IS_SLOW)
def test_the_expert_reaches_every_subgoal_and_wins(split, capsys):
    for family, seed in episodes_of(split):
        episode, rates = BabyAIEpisode(family, seed, ENOUGH_TURNS), [0]
        assert episode.reward() == 0
        while not episode.finished:
            episode.play(expert(episode))
            rates.append(episode.reward())
        assert (episode.metrics()["success"], episode.invalid_actions) == (1, 0), (family, seed)
        assert len(reached(episode)) == len(episode.progress.subgoals)
        assert rates == sorted(rates)
        assert rates[-2] < rates[-1] == 1
    assert capsys.readouterr().out == ""


def things_in(image):
    """From minigrid's own encoding, uint8[7, 7, 3]: what each thing is, how far ahead and aside."""
    for (column, row), kind in np.ndenumerate(image[:, :, 0]):
        if IDX_TO_OBJECT[kind] in ("ball", "box", "key", "door") and (column, row) != (3, 6):
            _, colour, state = image[column, row]
            door = f"{('open', 'closed', 'locked')[state]} " * (IDX_TO_OBJECT[kind] == "door")
            yield f"{IDX_TO_COLOR[colour]} {door}{IDX_TO_OBJECT[kind]}", 6 - row, column - 3


def things_told(text):
    pattern = r"^- (.*) \d+: (\d) ahead(?:, (\d) to the (left|right))?$"
    for name, ahead, aside, side in re.findall(pattern, text, re.MULTILINE):
        yield name, int(ahead), int(aside or 0) * (-1 if side == "left" else 1)


@pytest.mark.parametrize("split", TRAIN_IS_SLOW)
def test_primitive_moves_and_what_is_told_match_minigrid_step_for_step(split):
    chance, taken = random.Random(0), set()
    for family, seed in episodes_of(split):
        episode = BabyAIEpisode(family, seed, max_turns=60 if split == "eval" else 150)
        twin = gymnasium.make(episode.level.spec.id).unwrapped
        twin.reset(seed=seed)
        while not episode.finished:
            ahead = twin.grid.get(*twin.front_pos)
            moves = {move: PRIMITIVES[move] for move in PRIMITIVES if move != "toggle"}
            if ahead and ahead.type == "door" and not ahead.is_open and not ahead.is_locked:
                moves["toggle"] = Actions.toggle
            if ahead and ahead.can_pickup():
                name = re.search(r"^- (.*): 1 ahead$", episode.observation(), re.MULTILINE)[1]
                moves[f"pickup {name}"] = Actions.pickup
            move = chance.choice([*moves, "move forward", "move forward"])
            episode.play(move)
            seen, reward, terminated, _, _ = twin.step(moves[move])
            taken |= set() if "refused" in episode.observation() else {moves[move]}

            assert np.array_equal(episode.level.gen_obs()["image"], seen["image"])
            assert (episode.sight.pose.place, episode.level.agent_dir) == (
                tuple(twin.agent_pos),
                twin.agent_dir,
            )
            assert episode.finished == (terminated or episode.turns == episode.max_turns)
            assert episode.progress.success == (terminated and reward != 0)
            told = list(things_told(episode.observation()))
            assert sorted(told) == sorted(things_in(seen["image"]))
            assert told == sorted(told, key=lambda thing: thing[1] + abs(thing[2]))
    assert taken == {*PRIMITIVES.values(), Actions.pickup}


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("OpenRedDoor", "red door done"),
        ("GoToDoor", "red door seen, red door done"),  # A locked door that need not be opened.
        ("Unlock", "blue key held, blue door seen, blue door done"),
        ("UnlockPickupDist", "red key held, red door opened, yellow box seen, yellow box done"),
        (
            "UnlockToUnlock",
            "yellow key held, yellow door opened, green key held, green door opened, "
            "any ball seen, any ball done",
        ),
    ],
)
def test_subgoals_come_from_the_mission_and_the_grid(family, names):
    subgoals = BabyAIEpisode(family, 1234).progress.subgoals
    assert ", ".join(subgoal.name for subgoal in subgoals) == names


def test_order_is_told_and_kept_and_a_failing_end_is_no_success():
    episode = BabyAIEpisode("OpenRedBlueDoorsDebug", 1234)
    assert episode.opening().startswith("Mission: open the red door, then open the blue door\n")
    turn_to(episode, "blue closed door 1")
    episode.play("toggle and go through blue closed door 1")
    assert (episode.finished, episode.metrics()["success"]) == (True, 0)
    assert not {"blue door seen", "blue door done"} & set(reached(episode))


def test_a_walk_stops_where_the_mission_ends():
    episode = BabyAIEpisode("GoToRedBallNoDists", 1234)
    turn_to(episode, "red ball 1")
    episode.play("pickup red ball 1")
    assert (episode.progress.success, episode.level.carrying) == (True, None)


def test_a_success_counts_after_minigrids_limit_on_steps():
    episode = BabyAIEpisode("GoToObjS6", 1234, ENOUGH_TURNS)
    for _ in range(60):  # Its limit is 36.
        episode.play("turn left")
    assert episode.played_by(expert).progress.success


def test_walks_keep_to_free_cells_in_view():
    episode = BabyAIEpisode("UnlockPickupDist", 1234)
    level = episode.level
    level.agent_pos, level.agent_dir = (1, 1), 0
    for place, colour in (((2, 1), "blue"), ((1, 2), "blue"), ((3, 1), "grey")):
        level.grid.set(*place, Ball(colour))
    episode.sight = Sight(level)
    episode.play("go to grey ball 1")
    assert "go to grey ball 1 was refused: no free way" in episode.observation()
    episode.play("go to blue ball 2")  # In front already. The other is as near, but not ahead.
    assert (episode.invalid_actions, episode.sight.pose) == (1, ((1, 1), 0))


def test_what_cannot_be_done_costs_a_turn_and_gets_a_reason():
    episode = BabyAIEpisode("BlockedUnlockPickup", 1234, ENOUGH_TURNS)
    for reply, reason in (
        ("drop", "you carry nothing"),
        ("toggle", "no door is right in front"),
        ("go to red key 2", "you see no red key 2"),
        ("go through red key 1", "not a door"),
        ("check valid actions", "not understood"),
        ("turn right", None),
        ("pickup red locked door 1", "cannot be picked up"),
        ("go through red locked door 1", "not open"),
        ("toggle and go through red locked door 1", "you carry no red key"),
        ("pickup green ball 1", None),
        ("go to red locked door 1", None),
        ("toggle", "you carry no red key"),
        ("move forward", "a red locked door is in the way"),
        ("drop", "not empty"),
        ("turn left", None),
        ("pickup red key 1", "your hands are full"),
    ):
        before, invalid = episode.level.step_count, episode.invalid_actions
        episode.play(reply)
        assert episode.invalid_actions - invalid == (episode.level.step_count == before)
        assert (reason or "You see") in episode.observation().split("\n")[1], reply
    assert episode.metrics()["grounding"] == 4 / 16


def test_idling_scores_0_and_every_action_is_in_the_prompt():
    episode = BabyAIEpisode("GoToRedBall", 1234).played_by(players.idle)
    assert (episode.reward(), episode.turns, episode.invalid_actions) == (0, 20, 20)
    grammar = " ".join(re.findall(r"^- ([^:\d]*):", episode.rules, re.MULTILINE))
    assert all(verb in grammar for verb in (*PLAIN_VERBS, *AIMED_VERBS))


@pytest.mark.parametrize(
    "reply",
    [
        "Pick up red key 1.",
        "```\npickup red key 1\n```",
        '{"action": "pickup red key 1"}',
        "Turn left would lose it.\n**Action:** pickup  Red key 1. Then I will unlock the door.",
    ],
)
def test_the_forms_of_a_reply(reply):
    assert read_command(reply) == ("pickup", "red key 1")


@pytest.mark.parametrize(
    "reply",
    ["pickup the key", "turn left twice", "turn left\nmove forward", '{"action": ["drop"]}'],
)
def test_nothing_is_guessed(reply):
    with pytest.raises(Unclear):
        read_command(reply)
