"""One episode in text. The NumPy reference plays it, so a turn compiles nothing."""

from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from bdr_jax.core.env import Env, checked_for
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE, Receipt, Status
from bdr_jax.errors import InputError
from bdr_jax.limits import check_count, check_kind
from bdr_jax.reference.game import Game
from bdr_jax.reference.verifier import Verdict, verify
from bdr_jax.text import parsing, version_1
from bdr_jax.text.briefing import briefing
from bdr_jax.text.names import Names, service_names
from bdr_jax.text.notebook import Notebook
from bdr_jax.text.replies import CUE, Unclear
from bdr_jax.text.rules import REPLY_IN_TEXT, REPLY_WITH_NOTEBOOK, rules
from bdr_jax.text.view import refusal, view
from bdr_jax.trajectories.environment import StoredEnv, given_names, own_size
from bdr_jax.versions import TEXT

_ENDINGS = {
    Status.RUNNING: "its step limit was reached",
    Status.SUCCESS: "global validation passed",
    Status.FAILED_VALIDATION: "global validation failed",
    Status.OUT_OF_BUDGET: "the recovery could not be paid for",
    Status.TIMEOUT: "the deadline has passed",
}


class Move(NamedTuple):
    action: int
    reason: str = ""  # Why the action is -1.


class TextEpisode:
    def __init__(self, stored: StoredEnv, scenario: Scenario, story: str = "") -> None:
        if stored.observation_mode == "full":
            raise InputError("observation: full shows the hidden half, so it has no text view")
        self.stored, self.scenario = stored, scenario
        self.game = Game(stored.for_reference(), scenario)
        world, count = self.game.world, len(self.game.world.components)
        names = stored.component_names[:count], stored.branch_names, stored.strategy_names
        self.names = Names(*names, world.sensors, padding=world.size - count)
        self.briefing = story + briefing(self.game.observation(), self.names)
        self.notebook: Notebook | None = None
        self.version = TEXT.current
        self._reason = ""

    @staticmethod
    def of(env: Env, scenario: Scenario, notebook: int | None = None) -> "TextEpisode":
        """`notebook` is the size of the player's notebook, in characters, if it has one."""
        terms = scenario.public.terms
        count = own_size(terms, env.config.num_components)
        classes = np.asarray(terms.component_class).tolist() if terms.mechanisms.traits else None
        stored = StoredEnv.of(env, given_names(env, count) or service_names(count, classes))
        parts = (" ".join(getattr(env, part, "").split()) for part in ("title", "description"))
        story = " - ".join(filter(None, parts))
        episode = TextEpisode(stored, scenario, f"Incident: {story}\n\n" if story else "")
        episode.notebook = Notebook(notebook) if notebook else None
        return episode

    @property
    def rules(self) -> str:
        return self.rules_with(REPLY_WITH_NOTEBOOK if self.notebook else REPLY_IN_TEXT)

    def rules_with(self, how_to_reply: str) -> str:
        # A cycle that an undocumented edge closes is hidden, so the rules must not tell of it.
        world = self.game.world
        return rules(world.terms, world.sensors, how_to_reply, _has_cycle(world.documented))

    @property
    def finished(self) -> bool:
        return self.game.finished

    @property
    def actions(self) -> list[int]:
        return [step.action for step in self.game.record.steps]

    def observation(self, cue: str = CUE) -> str:
        game = self.game
        if game.finished:
            seen = view(game.observation(), None, self.names, self._reason)
            return f"{seen}\nThe incident is over: {_ENDINGS[game.status]}."
        page = f"\n{self.notebook.page()}" if self.notebook else ""
        return view(game.observation(), game.mask(), self.names, self._reason) + page + cue

    def take_note(self, reply: str) -> None:
        """Makes the reply's edit, whatever becomes of its action."""
        if self.notebook and not self.finished:
            self.notebook.edit(reply, required=False, version=self.version)

    def read(self, reply: str) -> Move:
        parse = version_1.parse if self.version == 1 else parsing.parse
        try:
            return Move(parse(reply, self.names))
        except Unclear as error:
            return Move(NONE, str(error))

    def play(self, move: Move) -> None:
        game = self.game
        if game.finished:
            return
        before = game.observation()
        game.step(move.action)
        refused = game.receipt == Receipt.INVALID and move.action != NONE
        self._reason = refusal(before, self.names, move.action) if refused else move.reason

    def verdict(self) -> Verdict:
        return verify(self.stored.for_reference(), self.scenario, self.actions)

    def rates(self) -> dict[str, float]:
        """The share cured of the scenario's own faults, and of the turns with a valid action."""
        game = self.game
        faults = sum(len(chain.faults) for chain in game.own_chains)
        return {
            "progress_rate": sum(chain.cured for chain in game.own_chains) / max(faults, 1),
            "grounding": (game.tick - game.counters.invalid_actions) / max(game.tick, 1),
        }


def _has_cycle(dependants: list[set[int]]) -> bool:
    try:
        TopologicalSorter(dict(enumerate(dependants))).prepare()
    except CycleError:
        return True
    return False


class TextGame:
    """One episode. Tell a player `rules` and `briefing` once, and then each `observation`.

    With a `notebook` of so many characters, tell it all three on every turn, and nothing more.
    """

    def __init__(self, env: Env, scenario: Scenario, *, notebook: int | None = None) -> None:
        if notebook is not None:
            notebook = check_count("notebook", notebook)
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
        check_kind("reply", reply, str, "text")
        self._episode.take_note(reply)
        self._episode.play(self._episode.read(reply))
        return self.observation

    def verdict(self) -> Verdict:
        """The Verifier's, from a fresh replay. It draws on the hidden half: keep it for the end."""
        return self._episode.verdict()
