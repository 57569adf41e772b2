"""Turns a command, or an agent to be sealed, into an entrant, and imports none of their code."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bdr_agents.ppo.settings import OwnNetwork
from bdr_jax.errors import InputError
from bdr_jax.evaluation.players import Entrant, entrants_of, names_code
from bdr_jax.evaluation.sealing import sandbox
from bdr_jax.evaluation.sealing.process import Launch
from bdr_jax.evaluation.sealing.remote import Remote, RemotePlayer
from bdr_jax.evaluation.user_agents.imports import source_of
from bdr_jax.limits import Flag, Real, refuse
from bdr_jax.outputs import Paths

DEFAULT_SECONDS = 120.0
_LONGEST = 86_400  # Seconds.


@dataclass
class Remotes:
    """A sweep's agents in other processes, and the terms on which they play."""

    are_sealed: bool
    shared: Sequence[Any]  # Paths.
    seconds: float
    guarded: Paths  # What no sealed agent may be able to read.
    by_name: dict[str, Remote] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.are_sealed = Flag().check("sealed", self.are_sealed)
        self.seconds = Real(_LONGEST, positive=True).check("agent_timeout", self.seconds)
        if self.shared and not self.are_sealed:
            raise InputError("share: it names what a sealed agent may read, so it needs sealed")
        for path in self.shared:
            if not isinstance(path, str | os.PathLike) or not os.path.exists(path):
                raise InputError(f"share: there is no file or folder {path}")

    def stop(self) -> None:
        for remote in self.by_name.values():
            remote.stop()

    def sealed(self, agent: Any, networks: Sequence[Any]) -> list[Entrant]:
        """`oracle` and `blind` are left as they are, since they read no observations."""
        for place, given in (("agent", agent), *(("network", each) for each in networks)):
            if not isinstance(given, str | Path):
                raise InputError(
                    f"{place}: an object of this process cannot be sealed; give it by name, as "
                    "module:name or FILE.py:name"
                )
        if names_code(agent):
            source = source_of(agent)
            remote = self._served(agent, [agent], [source])
            return [self._through(remote, [source] if source.is_file() else [])]
        unimported = [OwnNetwork(name, None) for name in networks if ":" in name]
        return [self._sealed(entrant) for entrant in entrants_of(agent, unimported)]

    def command(self, command: Any) -> Entrant:
        """No shell reads it. Under a seal, it sees its program and the files among its words."""
        if os.name != "posix":
            raise InputError("agent_command: it needs Linux or macOS; on Windows, use WSL")
        words = _words(command)
        program = shutil.which(words[0], path=sandbox.SEARCH_PATH) if self.are_sealed else None
        if (program := program or shutil.which(words[0])) is None:
            raise InputError(f"agent_command: {words[0]} is not a program that can be run")
        words[0] = os.path.abspath(program)
        files = [Path(word) for word in words if os.path.isfile(word)]
        return self._through(self._remote(command, words, files), files)

    def _sealed(self, entrant: Entrant) -> Entrant:
        if entrant.agent_for is None:
            return entrant
        words, files = [entrant.name], []
        if entrant.policy:
            words, files = [os.path.abspath(entrant.files[0])], list(entrant.files)
            if own := entrant.policy.architecture.own:
                words, files = [f"--network={own.name}", *words], [*files, source_of(own.name)]
        through = self._through(self._served(entrant.name, words, files))
        return replace(entrant, player_for=through.player_for, is_thread_safe=False)

    def _served(self, name: str, words: Sequence[str], files: Sequence[Path]) -> Remote:
        command = [sys.executable, "-P", "-m", "bdr_jax.cli", "serve", *words[:-1], "--", words[-1]]
        return self._remote(name, command, files)

    def _remote(self, name: str, words: Sequence[str], files: Sequence[Path]) -> Remote:
        if self.are_sealed:
            launch = sandbox.sealed(words, [*files, *map(Path, self.shared)], self.guarded)
        else:
            kept = {k: v for k, v in os.environ.items() if not k.startswith("BDR_SECRET")}
            launch = Launch(words, kept)
        self.by_name[name] = Remote(name, launch, self.seconds, self.are_sealed)
        return self.by_name[name]

    @staticmethod
    def _through(remote: Remote, files: Sequence[Path] = ()) -> Entrant:
        return Entrant(
            remote.name,
            lambda env: RemotePlayer(remote, env),
            is_thread_safe=False,
            files=tuple(files),
            is_users=True,
        )


def _words(command: Any) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) and "\0" not in command else []
    except ValueError as error:
        raise InputError(f"agent_command: {str(error).lower()} in {command}") from None
    if not words:
        refuse("agent_command", "a command line", command)
    return words
