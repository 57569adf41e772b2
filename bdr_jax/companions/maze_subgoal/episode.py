"""One maze as one question, and the reading of its answer."""

import re
from collections.abc import Sequence

from bdr_jax.companions.episode import Episode
from bdr_jax.companions.maze_subgoal import scoring
from bdr_jax.companions.maze_subgoal.grid import Cell
from bdr_jax.companions.maze_subgoal.mazes import START, Maze
from bdr_jax.text.replies import Unclear, without_reasoning

# Every run is bounded, so that no reply can make a search slow.
_GAP, _MARKS = r"\s{0,99}", r"[\s*_`\"]{0,12}"
_PAIR = rf"[(\[]{_GAP}(-?[0-9]{{1,9}}){_GAP},{_GAP}(-?[0-9]{{1,9}}){_GAP}[)\]]"
_LIST = re.compile(rf"\[{_GAP}(?:{_PAIR}{_GAP}(?:,{_GAP})?)+\]")
_LABEL = re.compile(rf"waypoints{_MARKS}[:=]{_MARKS}(?=\[)", re.IGNORECASE)
_COUNT = re.compile(rf"number of stages{_MARKS}[:=]{_MARKS}([0-9]{{1,9}})", re.IGNORECASE)


class MazeEpisode(Episode):
    rules = """\
Split the way through a maze into stages, by giving one waypoint for each stage.

A cell is (row,column), both counted from 0 at the top left. `.` is open and `#` is a wall. A move \
goes up, down, left or right. The maze has no loops, so one path leads from the start to the goal.

Give exactly K different cells of that path, in its order. The first is the start, and the last is \
the goal. Any other answer scores 0.

The best waypoints follow this rule. Let the path have L moves, and number its cells from 0 to L. \
A landmark is a cell between its ends where it turns, or which has three or more open neighbours. \
For j from 1 to K-2, the j-th waypoint after the start is the landmark whose number is nearest to \
j*L/(K-1), and the earlier one on a tie.

You may reason first. End your reply with two lines of this form:
Waypoints: [(row,column), (row,column), ...]
Number of stages: K"""

    def __init__(self, maze: Maze) -> None:
        super().__init__(max_turns=1)
        self.maze = maze
        self.flaw: str | None = None
        self._scores = dict.fromkeys(scoring.WEIGHTS, 0.0)

    def observation(self) -> str:
        maze, side = self.maze, len(self.maze.layout)
        lines = [f"Grid: {side}x{side}", f"Start: {_shown(START)}", f"Goal: {_shown(maze.goal)}"]
        return "\n".join([*lines, "Layout:", *maze.layout, f"K: {maze.stages}"])

    def reward(self) -> float:
        return scoring.weighted(self._scores)

    def _act(self, reply: str) -> bool:
        try:
            waypoints, stated = _read(reply)
        except Unclear:
            self.flaw = "unparseable"
            return False
        agrees = stated in (None, len(waypoints))
        self.flaw = scoring.first_flaw(self.maze, waypoints) if agrees else "wrong_count"
        if self.flaw is None:
            self._scores = scoring.components(self.maze, waypoints)
        return self.flaw is None

    def _own_metrics(self) -> dict[str, float]:
        return self._scores | {flaw: float(flaw == self.flaw) for flaw in scoring.FLAWS}


def reply_with(waypoints: Sequence[Cell]) -> str:
    return f"Waypoints: [{', '.join(map(_shown, waypoints))}]\nNumber of stages: {len(waypoints)}"


def _shown(cell: Cell) -> str:
    return f"({cell[0]},{cell[1]})"


def _read(reply: str) -> tuple[list[Cell], int | None]:
    """The last list, and the number of stages if it follows. A label outranks a bare list."""
    answer = without_reasoning(reply)
    labelled = [_LIST.match(answer, label.end()) for label in _LABEL.finditer(answer)]
    *_, last = labelled or [None, *_LIST.finditer(answer)]
    if last is None:
        raise Unclear("the reply gives no list of waypoints")
    stated = _COUNT.search(answer, last.end())
    cells = [(int(row), int(column)) for row, column in re.findall(_PAIR, last[0])]
    return cells, int(stated[1]) if stated else None
