"""Decides who plays each batch, and hands all of them to the leading host in the sweep's order."""

import hashlib
import itertools
import json
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.errors import InputError
from bdr_jax.evaluation.chunks import Batching, Cut
from bdr_jax.evaluation.players import Entrant
from bdr_jax.evaluation.sharing.batches import Batch, Key
from bdr_jax.evaluation.sharing.journal import SweepJournal, open_journal
from bdr_jax.hosts import Team


@dataclass
class Workload:
    """The batches never depend on the number of hosts, so neither do the rows."""

    team: Team
    batching: Batching = field(default_factory=Batching.here)
    journal: SweepJournal | None = None  # On the leader alone.
    stored: frozenset[Key] = frozenset()

    def open(
        self,
        settings: dict[str, Any],
        journal: str | Path | None,
        resume: bool,
        overwrite: bool,
        stack: ExitStack,
    ) -> None:
        """`settings` is all that the rows depend on, as plain data."""
        settings = json.loads(json.dumps(settings))
        leaders, *others = self.team.values_of_all(settings)
        for (host, theirs), name in itertools.product(enumerate(others, 1), leaders):
            if theirs.get(name) != leaders[name]:
                raise InputError(
                    f"distributed: host {host} has {name} {theirs.get(name)!r}, and host 0 has "
                    f"{leaders[name]!r}; all hosts need the same options, agents and secret"
                )
        if journal is not None and self.team.leads:
            self.journal = stack.enter_context(
                open_journal(Path(journal), settings, resume, overwrite)
            )
            self.batching, self.stored = self.journal.batching, frozenset(self.journal.places)
        batching, stored = self.team.values_of_all([self.batching, list(self.stored)])[0]
        self.batching, self.stored = Batching(*batching), frozenset(Key(*key) for key in stored)

    def batches(
        self,
        agent: str,
        part: int,
        cuts: Callable[[], Iterator[Cut]],
        play: Callable[[Iterator[Cut]], Generator[Batch, None, None]],
    ) -> Generator[tuple[Cut, Batch], None, None]:
        """Every host has to run through it, but only the leader is given anything."""

        def key_of(cut: Cut) -> Key:
            return Key(agent, part, cut.value, cut.start, cut.episodes)

        unplayed = (cut for cut in cuts() if key_of(cut) not in self.stored)
        team, journal = self.team, self.journal
        with closing(play(itertools.islice(unplayed, team.number, None, team.size))) as ours:
            if team.size == 1 and journal is None:
                yield from zip(cuts(), ours, strict=True)
                return
            arriving = self._from_all_hosts(ours)
            for cut in cuts():
                if (key := key_of(cut)) in self.stored:
                    yield from [(cut, journal.read(key))] if journal else []
                    continue
                data = next(arriving)
                if journal:
                    journal.write(key, data)
                if team.leads:
                    yield cut, Batch.from_bytes(data)

    def _from_all_hosts(self, ours: Iterator[Batch]) -> Iterator[bytes]:
        """In rounds of one batch from each host. In the last round, some have none."""
        while True:
            batch = next(ours, None)
            yield from self.team.bytes_of_all(batch.to_bytes() if batch else b"")


def digests(envs: Sequence[Env], entrants: Iterable[Entrant]) -> dict[str, Any]:
    """Of what a name does not pin down: the content of the tier, and of each agent's file."""
    defaults = Config().to_dict()  # Leaving them out lets a later release add fields.
    games = [
        [{k: v for k, v in e.config.to_dict().items() if v != defaults[k]}, getattr(e, "entry", {})]
        for e in envs
    ]
    found = {"a digest of the tier": hashlib.sha256(json.dumps(games, sort_keys=True).encode())}
    for path in (path for entrant in entrants for path in entrant.files if path.is_file()):
        with path.open("rb") as file:  # Hosts may keep it in different folders.
            found[f"a digest of {path.name} (file {len(found)})"] = hashlib.file_digest(
                file, "sha256"
            )
    return {name: digest.hexdigest()[:16] for name, digest in found.items()}
