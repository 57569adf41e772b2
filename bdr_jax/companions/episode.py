"""What every companion's episode has in common. It needs no library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self


class Episode(ABC):
    """Tell a player `rules` and `opening()`, and after each of its replies `observation()`."""

    rules: str

    def __init__(self, max_turns: int) -> None:
        self.max_turns = max_turns
        self.turns = self.invalid_actions = 0

    @property
    def finished(self) -> bool:
        return self.turns >= self.max_turns

    def opening(self) -> str:
        return self.observation()

    def play(self, reply: str) -> None:
        """Any text at all takes one turn. After the end it changes nothing."""
        if not self.finished:
            self.invalid_actions += not self._act(reply)
            self.turns += 1

    def played_by(self, player: Callable[[Self], str]) -> Self:
        while not self.finished:
            self.play(player(self))
        return self

    def metrics(self) -> dict[str, float]:
        """The task's own, and those that the main game reports too."""
        return self._own_metrics() | {
            "turns": self.turns,
            "invalid_actions": self.invalid_actions,
            "grounding": (self.turns - self.invalid_actions) / max(self.turns, 1),
        }

    @abstractmethod
    def observation(self) -> str:
        """What the player is to answer next."""

    @abstractmethod
    def reward(self) -> float:
        """From 0 to 1, also for an episode that was cut short."""

    @abstractmethod
    def _act(self, reply: str) -> bool:
        """Plays a reply, and says whether it was valid."""

    @abstractmethod
    def _own_metrics(self) -> dict[str, float]: ...
