"""One log, a line a turn, and how well the notebook follows it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from statistics import fmean

from bdr_jax.companions.episode import Episode
from bdr_jax.companions.shadow_state.log import Line, log_lines
from bdr_jax.text.notebook import NOTEBOOK_RULES, Notebook, written
from bdr_jax.text.replies import CUE

MAX_CHARS, NOISE_RATIO, HORIZON = 1536, 0.75, 1000

Entries = Mapping[str, str]


class ShadowEpisode(Episode):
    rules = f"""\
You read a log, one line a turn, and keep a notebook that holds exactly its live keys and their \
current values. Only lines that start with one of these words change anything:
- `SET var_07 = 4312` makes var_07 live, with the value 4312.
- `DEFINE rule_03 = var_01 + var_02` makes rule_03 live, with the text var_01 + var_02 as its \
value. Do not work it out.
- `EXPIRE var_07` ends the life of var_07, and of no other key.
Every other line is noise, even if it names a key. After each of your edits you are scored: \
missing keys, keys that are not live and wrong values all count against you.

{NOTEBOOK_RULES}
You may reason first. End each reply with exactly one edit."""

    def __init__(self, lines: Iterable[Line], max_chars: int) -> None:
        self.lines = list(lines)
        super().__init__(len(self.lines))
        self.notebook = Notebook(max_chars)
        self._kept: list[Entries] = []  # The notebook after each turn.

    @staticmethod
    def drawn(
        seed: int,
        episode: int,
        max_chars: int = MAX_CHARS,
        noise_ratio: float = NOISE_RATIO,
        horizon: int = HORIZON,
    ) -> "ShadowEpisode":
        lines = log_lines(seed, episode, noise_ratio, max_chars)
        return ShadowEpisode(itertools.islice(lines, horizon), max_chars)

    def read_by(self, player: Callable[[str], str]) -> "ShadowEpisode":
        """Played to the end by one who gets each observation and nothing else."""
        return self.played_by(lambda episode: player(episode.observation()))

    def observation(self) -> str:
        return (
            f"Observation: line {self.turns + 1} of {self.max_turns}.\n"
            f"> {self.lines[self.turns].text}\n{self.notebook.page()}{CUE}"
        )

    def reward(self) -> float:
        shares = [
            len(kept.items() & oracle.items()) / len(kept.keys() | oracle.keys())
            for kept, oracle in self._steps()
            if kept or oracle
        ]
        return fmean(shares or [0])

    def _act(self, reply: str) -> bool:
        self.notebook.edit(reply, required=True)
        self._kept.append(dict(self.notebook.entries))
        return not self.notebook.error

    def _own_metrics(self) -> dict[str, float]:
        ever_live: set[str] = set()
        rows = []
        for kept, oracle in self._steps():
            ever_live |= oracle.keys()
            rows.append(_step_metrics(kept, oracle, expired=ever_live - oracle.keys()))
        return {name: fmean(row[name] for row in rows) for name in rows[0]}

    def _steps(self) -> Iterator[tuple[Entries, Entries]]:
        """Lines that were never shown count too, so that stopping early cannot pay."""
        kept = itertools.chain(self._kept, itertools.repeat(self.notebook.entries))
        return zip(kept, (line.oracle for line in self.lines), strict=False)


def _step_metrics(kept: Entries, oracle: Entries, expired: Set[str]) -> dict[str, float]:
    right, shared = kept.items() & oracle.items(), kept.keys() & oracle.keys()
    stale = {key: kept[key] for key in kept.keys() & expired}
    return {
        "hamming_distance": len(kept.keys() ^ oracle.keys()),
        "value_fidelity": len(right) / max(len(shared), 1),
        "staleness_ratio": len(written(stale)) / max(len(written(kept)), 1),
    }
