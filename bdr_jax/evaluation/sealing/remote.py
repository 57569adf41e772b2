"""Plays batches with an agent in another process, and starts it again after it has failed."""

import itertools
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.rollout import Episodes, run
from bdr_jax.evaluation.sealing import protocol
from bdr_jax.evaluation.sealing.process import AgentProcess, Launch
from bdr_jax.evaluation.sealing.protocol import Forfeit, Refusal
from bdr_jax.printing import printable

MOST_LINES = 200  # Of an agent's stderr, that a sweep passes on.
MOST_SILENCES = 3  # Batches in a row in which it hangs before its first action.
_MISSING = ("No such file", "No module named")

_log = logging.getLogger(__name__)


@dataclass
class Remote:
    """Each value of a knob has its own process, since all values meet the same faults."""

    name: str
    launch: Launch
    seconds: float  # For one answer.
    is_sealed: bool
    _processes: dict[float | None, AgentProcess] = field(default_factory=dict)
    _games: dict[float | None, Env] = field(default_factory=dict)  # What each was last told.
    _has_agreed: bool = False
    _has_forfeited: bool = False
    _silences: int = 0
    _lines: "itertools.count[int]" = field(default_factory=itertools.count)

    def start(self, value: float | None) -> None:
        """It does not wait, so the agent can load while the game compiles."""
        with suppress(Forfeit):
            self._process(value)

    def knows(self, env: Env, value: float | None) -> bool:
        return self._games.get(value) is env

    def check(self, env: Env) -> None:
        """Raises `InputError` if the agent refuses the game. Any other fault waits for its turn."""
        with suppress(Forfeit):
            self._greeted(env, None)
        self._has_agreed = True  # From now on, others have work to lose.
        self.stop()

    def stop(self) -> None:
        for value in list(self._processes):
            self._stop(value, gently=not self.is_sealed)  # A sealed one has nothing to save.

    def actions(
        self, env: Env, value: float | None, tick: int, arrays: protocol.Arrays
    ) -> np.ndarray:
        """int32[B]. Raises `Forfeit`."""
        if self._silences >= MOST_SILENCES:
            raise Forfeit(FailureMode.AGENT_HUNG, f"it hung {MOST_SILENCES} times in a row")
        episodes = len(arrays["done"])
        try:
            answer = self._greeted(env, value).ask(
                protocol.step_message(tick, arrays), protocol.longest_answer(episodes), self.seconds
            )
            self._silences = 0
            return protocol.checked_actions(answer, episodes)
        except Forfeit as forfeit:
            self._has_agreed = True
            self._silences += forfeit.mode == FailureMode.AGENT_HUNG and tick == 0
            self._stop(value, gently=False)
            if not self._has_forfeited:  # The result may be a long way off.
                self._pass_on(f"(it forfeits a batch: {forfeit})")
            self._has_forfeited = True
            raise Forfeit(forfeit.mode, self._with_advice(forfeit)) from None

    def _process(self, value: float | None) -> AgentProcess:
        if value not in self._processes:
            try:
                self._processes[value] = AgentProcess(self.launch, self._pass_on)
            except OSError as error:
                self._refuse(Refusal(f"it cannot start: {error.strerror}; check its #! line"))
        return self._processes[value]

    def _greeted(self, env: Env, value: float | None) -> AgentProcess:
        process = self._process(value)
        if self.knows(env, value):
            return process
        answer = process.ask(protocol.game_message(env), protocol.longest_answer(0), self.seconds)
        try:
            protocol.check_greeting(answer)
        except Refusal as refusal:
            self._refuse(refusal)
        self._games[value], self._has_agreed = env, True
        return process

    def _refuse(self, refusal: Refusal) -> NoReturn:
        if self._has_agreed:
            raise refusal
        raise InputError(f"agent: {self.name}: {self._with_advice(refusal)}") from None

    def _stop(self, value: float | None, gently: bool) -> None:
        self._games.pop(value, None)
        if process := self._processes.pop(value, None):
            process.stop(gently)

    def _with_advice(self, forfeit: Forfeit) -> str:
        if self.is_sealed and any(sign in str(forfeit) for sign in _MISSING):
            return f"{forfeit}; a sealed agent sees only its own file and what --share names"
        is_slow = forfeit.mode == FailureMode.AGENT_HUNG
        return f"{forfeit}; if it is only slow, raise --agent-timeout" if is_slow else str(forfeit)

    def _pass_on(self, text: str) -> None:
        if (number := next(self._lines)) <= MOST_LINES:
            shown = text if number < MOST_LINES else "(the rest of what it prints is left out)"
            _log.warning("%s", printable(f"[{self.name}] {shown}"))


@dataclass(frozen=True)
class RemotePlayer:
    remote: Remote
    env: Env
    count: int = 0  # The scenarios after so many only fill up the batch.
    value: float | None = None

    def __call__(self, scenarios: Scenario, keys: np.ndarray) -> Episodes:
        """An episode is never played again, or an agent could crash whenever it is losing."""
        forfeits = list[Forfeit]()

        def one_idle_tick(tick: int, seen: TimeStep) -> np.ndarray | None:
            return None if tick else np.zeros(len(keys), np.int32)

        def choose(tick: int, seen: TimeStep) -> np.ndarray | None:
            arrays = protocol.shown(seen, keys, self.count)
            try:
                with ThreadPoolExecutor(1) as meanwhile:
                    if not self.remote.knows(self.env, self.value):  # So both compile at once.
                        meanwhile.submit(run, self.env, scenarios, one_idle_tick)
                    return self.remote.actions(self.env, self.value, tick, arrays)
            except Forfeit as forfeit:
                forfeits.append(forfeit)
                return None

        episodes = run(self.env, scenarios, choose, self.count)
        if not forfeits:
            return episodes
        outcome = episodes.outcome
        modes = np.where(outcome.report.terminal, outcome.failure_mode, forfeits[0].mode)
        return episodes.replace(outcome=outcome.replace(failure_mode=modes), fault=str(forfeits[0]))
