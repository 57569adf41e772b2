"""The mazes of `maze-subgoal`, its gate, its ten components and its public functions."""

import random

import pytest

from bdr_jax import InputError
from bdr_jax.companions.maze_subgoal import players, potential, shaping, stage_map
from bdr_jax.companions.maze_subgoal.episode import MazeEpisode, reply_with
from bdr_jax.companions.maze_subgoal.grid import distances, neighbours
from bdr_jax.companions.maze_subgoal.mazes import Maze, draw_maze
from bdr_jax.companions.maze_subgoal.scoring import FLAWS, WEIGHTS

# Its path has 8 moves, and landmarks after 2, 4 and 6.
SMALL = (".....", ".#.##", ".#...", ".###.", "...#.")
BEST = "[(0,0), (2,2), (4,4)]"
SIZES = {1: (5, {2, 3}), 2: (7, {3}), 3: (11, {3, 4}), 4: (15, {5, 6}), 5: (21, {7, 8})}


def answered(reply, stages=3):
    return MazeEpisode(Maze(SMALL, stages)).played_by(lambda episode: reply)


@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("level", SIZES)
def test_the_reference_scores_1_on_perfect_mazes(level, count):
    mazes, chance = [draw_maze(42, level, number) for number in range(count)], random.Random(0)
    side, stages = SIZES[level]
    assert {(len(m.layout), m.stages) for m in mazes} == {(side, k) for k in stages}
    for maze in mazes:
        assert distances([(0, 0)], maze.cells).keys() == maze.cells
        passages = sum(len(neighbours(cell, maze.cells)) for cell in maze.cells) // 2
        assert passages == len(maze.cells) - 1
        assert MazeEpisode(maze).played_by(players.reference).reward() == 1
        careless = MazeEpisode(maze).played_by(lambda e: players.random_on_path(chance, e))
        assert 0.26 <= careless.reward() <= 1


def test_landmarks_are_turns_or_junctions_and_a_tie_goes_to_the_earlier():
    assert Maze(SMALL, 3).landmarks == [(0, 2), (2, 2), (2, 4)]
    straight_past_a_junction = Maze((".....", ".#.#.", ".#.#.", ".#.#.", ".#.#."), 3)
    assert straight_past_a_junction.landmarks == [(0, 2), (0, 4)]
    winding = Maze((".....", "####.", ".....", ".####", "....."), 3)
    assert winding.reference == [(0, 0), (2, 4), (4, 4)]


def test_the_components_of_a_worked_example():
    def terms(stages):
        return [t / 8 / stages[t] - 0.99 * (t + 1) / 8 / stages[t + 1] for t in range(8)]

    given, wanted = terms([1, 1, 2, 2, 2, 2, 3, 3, 3]), terms([1, 1, 1, 2, 2, 2, 2, 3, 3])
    apart = sum(abs(a - b) for a, b in zip(given, wanted, strict=True))
    expected = {
        "shortest_path_membership": (0.08, 1),
        "stage_map_agreement": (0.08, 13 / 17),
        "reference_stage_exactness": (0.06, (8 / 11 + 3 / 4 + 1) / 3),
        "stage_map_quality": (0.10, 1),
        "pbrs_alignment": (0.06, 1 - apart / sum(map(abs, given + wanted))),
        "pbrs_signal_quality": (0.08, 1),
        "exact_stage_placement": (0.20, 0),
        "turn_anchor_score": (0.20, 1 / 2),
        "path_stage_agreement": (0.08, 7 / 9),
        "boundary_alignment": (0.06, 3 / 4),
    }
    episode = answered(reply_with([(0, 0), (1, 2), (4, 4)]))
    for name, (_, score) in expected.items():
        assert episode.metrics()[name] == pytest.approx(score), name
    assert episode.reward() == pytest.approx(sum(w * score for w, score in expected.values()))


@pytest.mark.parametrize(
    ("reply", "stages", "flaw"),
    [
        ("Go right, then down.", 3, "unparseable"),
        (f"Waypoints: {BEST}\nNo. Waypoints: [(0,0), (2,", 3, "unparseable"),
        (f"<think>Waypoints: {BEST}", 3, "unparseable"),
        ("[(0,0), (2.0,2), (4,4)]", 3, "unparseable"),
        pytest.param(f"[(0,0), ({'9' * 5000},2), (4,4)]", 3, "unparseable", id="a huge number"),
        pytest.param("[" + "(0,0), " * 25_000, 3, "unparseable", id="an endless list"),
        ("[(0,0), (4,4)]", 3, "wrong_count"),
        (f"Waypoints: {BEST}\nNumber of stages: 2", 3, "wrong_count"),
        ("[(0,0), (1,1), (4,4)]", 3, "invalid_cell"),
        ("[(0,0), (-1,2), (4,4)]", 3, "invalid_cell"),
        ("[(0,0), (0,5), (4,4)]", 3, "invalid_cell"),
        ("[(0,0), (0,0), (4,4)]", 3, "repeated_stage"),
        ("[(0,1), (2,2), (4,4)]", 3, "wrong_endpoints"),
        ("[(4,4), (2,2), (0,0)]", 3, "wrong_endpoints"),
        ("[(0,0), (0,3), (4,4)]", 3, "off_path"),
        ("[(0,0), (2,4), (0,2), (4,4)]", 4, "off_path"),
    ],
)
def test_each_kind_of_invalid_answer_scores_0(reply, stages, flaw):
    episode = answered(reply, stages)
    metrics = episode.metrics()
    assert (episode.reward(), metrics["invalid_actions"]) == (0, 1)
    assert [name for name in (*WEIGHTS, *FLAWS) if metrics[name]] == [flaw]


@pytest.mark.parametrize(
    "reply",
    [
        f"First try: Waypoints: [(0,0), (4,4)]\nNumber of stages: 2\nWaypoints: {BEST}",
        f"**Waypoints:** `{BEST}`\n**Number of stages:** 3\nThe turns were [(0,2), (2,2)].",
        '```json\n{"waypoints": [[0, 0], [2, 2],\n [4, 4]]}\n```',
        f"The path starts [(0,0), (0,1)], so I answer {BEST}.",
    ],
)
def test_the_last_list_is_the_answer(reply):
    assert answered(reply).reward() == 1


def test_the_stage_map_follows_maze_distance_in_any_layout():
    ring = ["...#.", ".#.##", "...##"]
    assert stage_map(ring, [(0, 0), [2, 2]]) == {
        **dict.fromkeys([(0, 0), (0, 1), (1, 0), (0, 2), (2, 0)], 1),
        **dict.fromkeys([(1, 2), (2, 1), (2, 2)], 2),
    }
    assert potential(stage=2, t=50, horizon=100) == -0.25
    assert shaping(1, 2, t=49, horizon=100) == pytest.approx(0.49 - 0.99 * 0.25)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (stage_map, ("..\n..", [(0, 0)]), "layout"),
        (stage_map, ([".x"], [(0, 0)]), "layout"),
        (stage_map, (SMALL, []), "at least one"),
        (stage_map, (SMALL, [(1, 1)]), "not an open cell"),
        (stage_map, (SMALL, [3]), "a row and a column"),
        (potential, (0, 1, 10), "stage"),
        (shaping, (1, 1, 0, 0), "horizon"),
    ],
)
def test_a_bad_argument_is_named(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
