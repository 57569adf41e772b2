"""Turns an entry's names into the game's numbers, and refuses a graph that is not sound."""

from dataclasses import dataclass

from bdr_jax.core.config import LIMITS
from bdr_jax.core.tables import MAX_EDGES, Family, Kind
from bdr_jax.errors import InputError
from bdr_jax.limits import advice
from bdr_jax.scenarios.files.models import MAX_FAULTS, Chain, Component, Entry

Needs = dict[str, list[str]]  # What each component depends on directly.


@dataclass(frozen=True)
class System:
    """A user's components in the game's order. A "set" is an integer with one bit per member."""

    components: list[Component]  # [N]
    documented: list[int]  # [N] sets of dependants
    undocumented: list[int] | None  # [N] sets; None if they are left to the generator
    chains: list[list[tuple[int, int]]] | None  # Each fault is a site and a kind; None likewise.

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(component.name for component in self.components)

    @property
    def num_undocumented_edges(self) -> int:
        return sum(members.bit_count() for members in self.undocumented or ())

    @property
    def num_documented_edges(self) -> int:
        return sum(members.bit_count() for members in self.documented)

    def widening_sites(self) -> int:
        """The set where a fault of the dependency family can lie."""
        size, reach = len(self.components), closure(self.documented)
        if self.undocumented is not None:
            return sum(1 << c for c in range(size) if self.undocumented[c] & ~reach[c])
        # In the game's order, a later component that is not downstream is not upstream either.
        return sum(1 << c for c in range(size) if (1 << size) - (2 << c) & ~reach[c])


def closure(dependants: list[int]) -> list[int]:
    """Each component with all that depend on it, however indirectly."""
    reach = [members | 1 << c for c, members in enumerate(dependants)]
    for via in range(len(reach)):
        reach = [members | reach[via] if members >> via & 1 else members for members in reach]
    return reach


def system_of(entry: Entry) -> System | None:
    components = entry.components
    if components is None:
        if entry.faults is not None:
            raise InputError("components: this field is required, since the faults name them")
        return None
    documented = {c.name: c.depends_on for c in components}
    undocumented = {c.name: c.undocumented_depends_on or [] for c in components}
    _check_edges(documented, undocumented)
    _check_names(components)

    order = _game_order(documented)
    by_name = {component.name: component for component in components}
    edges_given = entry.faults or any(c.undocumented_depends_on is not None for c in components)
    system = System(
        components=[by_name[name] for name in order],
        documented=_dependants(documented, order),
        undocumented=_dependants(undocumented, order) if edges_given else None,
        chains=_chains(entry.faults, order) if entry.faults else None,
    )
    _check_family(entry.scenario_family, system)
    return system


def _check_names(components: list[Component]) -> None:
    names = [component.name for component in components]
    for index, component in enumerate(components):
        if component.name in names[:index]:
            raise InputError(f"components[{index}].name: the name {component.name!r} is used twice")
    for index, component in enumerate(components):
        for field in ("depends_on", "undocumented_depends_on"):
            needs = getattr(component, field) or []
            for position, need in enumerate(needs):
                place = f"components[{index}].{field}[{position}]"
                _check_known(place, need, names)
                if need == component.name:
                    raise InputError(f"{place}: {need!r} cannot depend on itself")
                if need in needs[:position]:
                    raise InputError(f"{place}: the name {need!r} is listed twice")
                if field != "depends_on" and need in component.depends_on:
                    raise InputError(
                        f"{place}: the dependency of {component.name!r} on {need!r} "
                        "is both documented and undocumented"
                    )


def _check_known(place: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise InputError(f"{place}: unknown component {name!r}; {advice(name, names)}")


def _check_edges(documented: Needs, undocumented: Needs) -> None:
    limits = {
        "documented": (documented, MAX_EDGES),
        "undocumented": (undocumented, LIMITS["max_undocumented_edges"].most),
    }
    for kind, (needs, most) in limits.items():
        if (count := sum(map(len, needs.values()))) > most:
            raise InputError(
                f"components: expected at most {most} {kind} dependencies, got {count}"
            )


def _game_order(documented: Needs) -> list[str]:
    """Dependencies first, and ties by name: neither the hidden half nor the listing has a say.

    The members of a cycle tie with one another, once all that any of them needs has gone before.
    """
    names = sorted(documented)
    reach = closure(_dependants(documented, names))
    upstream = [
        {o for o, below in enumerate(reach) if below >> c & 1 and not reach[c] >> o & 1}
        for c in range(len(names))
    ]
    order: list[int] = []
    while len(order) < len(names):
        placed = set(order)
        order.append(
            next(c for c, needs in enumerate(upstream) if c not in placed and needs <= placed)
        )
    return [names[c] for c in order]


def _dependants(needs: Needs, order: list[str]) -> list[int]:
    sets = dict.fromkeys(order, 0)
    for index, name in enumerate(order):
        for need in needs[name]:
            sets[need] |= 1 << index
    return list(sets.values())


def _chains(chains: list[Chain], order: list[str]) -> list[list[tuple[int, int]]]:
    for index, chain in enumerate(chains):
        _check_known(f"faults[{index}].site", chain.site, order)
        for position, fault in enumerate(chain.follow_ups):
            _check_known(f"faults[{index}].follow_ups[{position}].site", fault.site, order)
        if len(chain.faults) * len(chains) > MAX_FAULTS:
            raise InputError(
                f"faults[{index}].follow_ups: with {len(chains)} faults at once, each can have "
                f"at most {MAX_FAULTS // len(chains) - 1}, got {len(chain.follow_ups)}"
            )
    return [
        [(order.index(fault.site), Kind.labels().index(fault.kind)) for fault in chain.faults]
        for chain in chains
    ]


def _check_family(family: str | None, system: System) -> None:
    """Results are broken down by family, so a wrong one would mislead."""
    if system.chains is None:
        return
    if family == Family.DEPENDENCY.label and not system.num_undocumented_edges:
        raise InputError("scenario_family: dependency needs an undocumented dependency")
    if family == Family.CASCADE.label and max(map(len, system.chains)) < 2:
        raise InputError("scenario_family: cascade needs a fault with follow_ups")
