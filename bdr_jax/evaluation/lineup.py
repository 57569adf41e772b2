"""Who plays in a sweep, and where: in this process, in another, or behind an endpoint."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.evaluation.external_agents import OutsideAgent
from bdr_jax.evaluation.players import Entrant, entrant_of, entrants_of, is_built_in
from bdr_jax.evaluation.sealing.entrants import Remotes
from bdr_jax.evaluation.sealing.remote import Remote
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.limits import refuse


class Lineup(NamedTuple):
    names: list[str]  # Of all entries, in the order of the results.
    entrants: dict[str, Entrant]  # Those who play in the core.
    remotes: dict[str, Remote]  # Of those, the ones who choose in another process.
    outsider: OutsideAgent | None

    def seals(self, name: str) -> bool:
        return name in self.remotes and self.remotes[name].is_sealed

    def trained_on(self, field: str, option: str) -> Any:
        """What the policies from files have in common, or None if there are none."""
        values = [getattr(e.policy, field) for e in self.entrants.values() if e.policy]
        if any(value != values[0] for value in values):
            raise InputError(f"{option}: the policies were trained on different ones; choose one")
        return values[0] if values else None


def listed(given: Any) -> Sequence[Any]:
    """An option that takes one value or several."""
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


def lineup_of(agents: Any, commands: Any, network: Any, remotes: Remotes) -> Lineup:
    names, entrants, outsider = list[str](), list[Entrant](), None
    given = listed(network)
    networks = [] if remotes.are_sealed else [own for own in map(own_network, given) if own]
    for agent in listed(agents):
        if not isinstance(agent, OutsideAgent):
            found = (
                remotes.sealed(agent, given) if remotes.are_sealed else entrants_of(agent, networks)
            )
            entrants += found
            names += [entrant.name for entrant in found]
        elif remotes.are_sealed:
            raise InputError("sealed: a language model plays behind its endpoint; leave this out")
        else:
            outsider = agent
            names += agent._arms()
    for command in listed(commands):
        entrants.append(remotes.command(command))
        names.append(command)
    if given and not any(e.policy and e.policy.architecture.own for e in entrants):
        raise InputError("network: it is for a policy of your own network, and no agent is one")
    if not names:
        raise InputError("agent: name at least one")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"agent: {name} is named twice")
    return Lineup(names, {e.name: e for e in entrants}, remotes.by_name, outsider)


def references_of(further: str | Sequence[str], episodes: int) -> tuple[str, ...]:
    """The built-in agents that regret is measured against."""
    named = listed(further)
    if named and not episodes:
        raise InputError("regret_against: it needs some episodes, but regret is 0")
    return tuple(dict.fromkeys(["bayes", *baselines_of("regret_against", named), "oracle"]))


def baselines_of(option: str, names: Sequence[Any]) -> list[str]:
    """The proper names of built-in agents, each once."""
    for name in names:
        if not isinstance(name, str) or not is_built_in(name):
            refuse(option, "the name of a built-in agent, such as search", name)
    return list(dict.fromkeys(entrant_of(name).name for name in names))
