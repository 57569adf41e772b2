"""The public face of the text interface."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bdr_jax.core.env import checked_for
from bdr_jax.errors import InputError
from bdr_jax.limits import check_count
from bdr_jax.text.episode import TextEpisode

if TYPE_CHECKING:
    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario
    from bdr_jax.reference.verifier import Verdict


class TextGame:
    """One episode. Tell a player `rules` and `briefing` once, and then each `observation`.

    With a `notebook` of so many characters, tell it all three on every turn, and nothing more.
    """

    def __init__(self, env: Env, scenario: Scenario, *, notebook: int | None = None) -> None:
        if notebook is not None:
            check_count("notebook", notebook)
        self._episode = TextEpisode.of(env, checked_for(env, scenario), notebook)
        self.rules: str = self._episode.rules
        self.briefing: str = self._episode.briefing

    @property
    def observation(self) -> str:
        return self._episode.observation()

    @property
    def finished(self) -> bool:
        return self._episode.finished

    @property
    def actions(self) -> list[int]:
        """One for each turn so far; -1 for an unclear one."""
        return self._episode.actions

    def step(self, reply: str) -> str:
        """Plays a reply, and gives the next observation. After the end it changes nothing."""
        if not isinstance(reply, str):
            raise InputError(f"reply: expected text, got {type(reply).__name__}")
        self._episode.take_note(reply)
        self._episode.play(self._episode.read(reply))
        return self.observation

    def verdict(self) -> Verdict:
        """The Verifier's, from a fresh replay. It draws on the hidden half: keep it for the end."""
        return self._episode.verdict()
