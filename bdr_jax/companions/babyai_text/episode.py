"""One mission: a command a turn, carried out step by step in `minigrid`."""

from minigrid.core.actions import Actions

from bdr_jax.companions.babyai_text.actions import Refused, primitives
from bdr_jax.companions.babyai_text.commands import read_command
from bdr_jax.companions.babyai_text.levels import MAX_TURNS, make_level
from bdr_jax.companions.babyai_text.sight import Sight
from bdr_jax.companions.babyai_text.subgoals import Progress
from bdr_jax.companions.episode import Episode
from bdr_jax.text.replies import CUE, Unclear


class BabyAIEpisode(Episode):
    rules = """\
You are in a grid of rooms, and have a mission. You see up to 6 cells ahead and 3 to each side, \
but not through walls or shut doors. Things in view are listed nearest first, and are numbered \
afresh on every turn. You can carry one thing at a time.

Actions:
- turn left, turn right: a quarter turn on the spot.
- move forward: one cell.
- drop: put what you carry on the empty cell in front of you.
- toggle: open the door right in front of you. A locked one needs you to carry a key of its colour.
- go to <name>: walk up to a thing or a door, and face it.
- pickup <name>: walk up to a ball, a box or a key, and take it. Your hands must be empty.
- go through <name>: walk through an open door.
- toggle and go through <name>: walk up to a closed or locked door, open it and walk through.
A name must be one of the latest observation, in full. A walk takes one turn however long it is, \
and uses only free cells that you can see.

Keep to the order that the mission gives: "A, then B" and "B after you A" both put A first. Left, \
right, in front and behind in a mission are as you stand at the start. In some missions, opening \
the wrong door or picking up the wrong thing ends the mission as a failure.

You may reason first. End each reply with one line that gives exactly one action. A reply that is \
unclear, or an action that cannot be done, wastes its turn.

An example, for the mission "open the yellow door":
Observation: 20 turns left.
You see:
- yellow key 1: 1 ahead, 2 to the left
- yellow locked door 1: 4 ahead, 1 to the right
Straight ahead: a wall, 4 away.
You carry nothing.
Action: pickup yellow key 1
Observation: 19 turns left.
You see no object or door.
Straight ahead: a wall, 2 away.
You carry a yellow key.
Action: turn right
Observation: 18 turns left.
You see:
- yellow locked door 1: 3 ahead, 2 to the right
Straight ahead: a wall, 3 away.
You carry a yellow key.
Action: toggle and go through yellow locked door 1"""

    def __init__(self, family: str, seed: int, max_turns: int = MAX_TURNS) -> None:
        super().__init__(max_turns)
        self.level = make_level(family, seed)
        self.sight, self.progress = Sight(self.level), Progress(self.level)
        self._terminated = False
        self._complaint = ""

    @property
    def finished(self) -> bool:
        return self._terminated or super().finished

    def opening(self) -> str:
        return f"Mission: {self.level.mission}\n\n{self.observation()}"

    def observation(self) -> str:
        left = self.max_turns - self.turns
        clock = f"Observation: {left} turn{'s' * (left != 1)} left."
        return "\n".join(filter(None, [clock, self._complaint, *self.sight.lines()])) + CUE

    def reward(self) -> float:
        return self.progress.rate

    def _act(self, reply: str) -> bool:
        self._complaint = ""
        try:
            command = read_command(reply)
            self._take(primitives(command, self.sight))
        except Unclear as error:
            self._complaint = f"> not understood: {error}"
        except Refused as error:
            self._complaint = f"> {command} was refused: {error}"
        return not self._complaint

    def _take(self, steps: list[Actions]) -> None:
        for step in steps:
            _, reward, self._terminated, _, _ = self.level.step(step)
            self.sight = Sight(self.level)
            self.progress.update(self.sight, success=self._terminated and reward > 0)
            if self._terminated:
                return

    def _own_metrics(self) -> dict[str, float]:
        return {"progress_rate": self.progress.rate, "success": float(self.progress.success)}
