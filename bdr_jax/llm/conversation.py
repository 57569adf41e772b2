"""One attempt: what the model is sent, and what becomes of each reply."""

from bdr_jax.core.tables import NONE
from bdr_jax.llm.guardrail.loops import Guardrail
from bdr_jax.llm.guardrail.playbook import playbook
from bdr_jax.text.game import Move, TextEpisode
from bdr_jax.text.replies import CUE, UNFINISHED, clipped
from bdr_jax.text.view import abridged

PLAIN, GUARDED = "llm", "llm+guardrail"  # The names under which a model is scored.


class Conversation:
    """`history` is how many earlier turns the model is shown, or None for all.

    With a notebook, it is shown none. With a mechanism they are abridged, since hundreds of whole
    observations fit no context.
    """

    def __init__(
        self, episode: TextEpisode, history: int | None, guardrail: Guardrail | None
    ) -> None:
        self.episode, self._guardrail = episode, guardrail
        self.history = 0 if episode.notebook else history
        self.observation = episode.observation()
        self.shrinking_turns: set[int] = set()  # Their prompts may be shorter than the one before.
        self._turns: list[tuple[str, str]] = []

    @property
    def interventions(self) -> int:
        return self._guardrail.interventions if self._guardrail else 0

    @property
    def news(self) -> str:
        """All that this turn tells the model for the first time."""
        return self.observation if self._turns else self._after_briefing(self.observation)

    def messages(self) -> list[dict[str, str]]:
        first = 0 if self.history is None else max(len(self._turns) - self.history, 0)
        texts = [*(text for turn in self._turns[first:] for text in turn), self.observation]
        system = f"{self.episode.rules}\n\n{playbook(self.episode.game.world.mechanisms)}"
        if self.episode.version == 1:
            texts[0] = self._after_briefing(texts[0])
        else:  # An endpoint that is short of context drops the oldest turns, but keeps this.
            system += f"\n\n{self.episode.briefing}"
        roles = ("user", "assistant")
        chat = [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]
        return [{"role": "system", "content": system}, *chat]

    def play(self, reply: str, finish_reason: str = "stop") -> str | None:
        """Plays a reply. If the guardrail stepped in, gives what it did and why."""
        whole = UNFINISHED.get(finish_reason, reply)
        move, intervention = self._reviewed(self.episode.read(whole))
        self.episode.take_note(whole)
        self.episode.play(move)
        self._turns.append((self._recalled(self.observation), clipped(reply)))
        left_out = len(self.observation) - len(self._turns[-1][0])
        note = f"\nYou were looping, so a guardrail played {intervention}." if intervention else ""
        self.observation = self.episode.observation(note + CUE)
        if len(self.observation) - len(self._recalled(self.observation)) < left_out:
            self.shrinking_turns.add(len(self._turns))
        return intervention

    def _recalled(self, observation: str) -> str:
        if not self.episode.game.world.mechanisms.names:
            return observation
        return abridged(observation, self.episode.stored.observation_mode == "stream")

    def _reviewed(self, move: Move) -> tuple[Move, str | None]:
        if self._guardrail is None:
            return move, None
        game, names, clear = self.episode.game, self.episode.names, move.action != NONE
        proposal = names.space.meanings[move.action] if clear else None
        allowed = clear and game.mask()[move.action]
        step = self._guardrail.review(game.observation(), proposal, allowed)
        if step is None:
            return move, None
        action = names.space.number(step.verb, step.argument)
        return Move(action), f"{names.action(action)} ({step.why})"

    def _after_briefing(self, text: str) -> str:
        return f"{self.episode.briefing}\n\n{text}"
