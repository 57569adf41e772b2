"""Places a dependency graph in layers, so that no edge runs through a component.

It reads the documented edges alone, so a picture's shape says nothing of the hidden half.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean

from bdr_jax.viewer.layers import Edge, layers_of

_SWEEPS = 8
_LANE_ROOM = 0.3  # Of a component's.

# A layer and a component: the component itself or, in later layers, the lane of its long edges.
# An edge that runs back has a lane apart from those, numbered from N up.
_Stop = tuple[int, int]


@dataclass(frozen=True)
class Route:
    source: int
    target: int
    across: list[float]  # In each layer from the source's to the target's.


@dataclass(frozen=True)
class Layout:
    """`across` starts at 0, and two components of a layer are at least 1 apart."""

    layer: list[int]  # [N]
    across: list[float]  # [N]
    routes: list[Route]
    breadth: float  # The highest `across`, of components and routes.


def layered(size: int, edges: Sequence[Edge]) -> Layout:
    """An edge that closes a cycle runs back through the layers."""
    layer = _layers(size, edges)
    paths = {(i, j): _stops(i, j, layer) for i, j in edges}
    homes = [(layer[c], c) for c in range(size)]
    room = {stop: _LANE_ROOM for path in paths.values() for stop in path}
    room |= dict.fromkeys(homes, 1.0)
    place = _untangled(room, {link for path in paths.values() for link in pairwise(sorted(path))})
    least = min(place.values())
    across = {stop: round(value - least, 6) for stop, value in place.items()}
    return Layout(
        layer=layer,
        across=[across[home] for home in homes],
        routes=[Route(*edge, [across[stop] for stop in path]) for edge, path in paths.items()],
        breadth=max(across.values()),
    )


def _stops(source: int, target: int, layer: list[int]) -> list[_Stop]:
    first, last = layer[source], layer[target]
    step, lane = (1, source) if first < last else (-1, len(layer) + source)
    between = [(at, lane) for at in range(first + step, last, step)]
    return [(first, source), *between, (last, target)]


def _layers(size: int, edges: Sequence[Edge]) -> list[int]:
    layer = layers_of(size, edges)
    # What depends on nothing moves up to its nearest dependant, which shortens its edges.
    for root in {i for i, _ in edges} - {j for _, j in edges}:
        layer[root] = min(layer[j] for i, j in edges if i == root) - 1
    return layer


def _untangled(room: dict[_Stop, float], links: set[tuple[_Stop, _Stop]]) -> dict[_Stop, float]:
    """Sweeps back and forth, pulling each stop to the mean of its neighbours in the last layer."""
    layers = [sorted(s for s in room if s[0] == at) for at in range(max(room)[0] + 1)]
    neighbours = {
        stop: sorted(a if b == stop else b for a, b in links if stop in (a, b)) for stop in room
    }
    place = dict.fromkeys(room, 0.0)
    tried = []
    for sweep in range(_SWEEPS):
        step = -1 if sweep % 2 else 1
        for stops in layers[::step]:
            wanted = {
                stop: fmean(
                    [place[n] for n in neighbours[stop] if n[0] == stop[0] - step] or [place[stop]]
                )
                for stop in stops
            }
            stops.sort(key=wanted.__getitem__)
            place |= _spaced(stops, wanted, room)
        tried.append(dict(place))
    return min(tried, key=lambda each: _untidiness(each, links))


def _spaced(
    stops: list[_Stop], wanted: dict[_Stop, float], room: dict[_Stop, float]
) -> dict[_Stop, float]:
    """The places nearest to those wanted that keep the order and the room: isotonic regression."""
    offsets = [0.0]
    for before, after in pairwise(stops):
        offsets.append(offsets[-1] + (room[before] + room[after]) / 2)
    blocks: list[list[float]] = []
    for stop, offset in zip(stops, offsets, strict=True):
        blocks.append([wanted[stop] - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [fmean(block) for block in blocks for _ in block]
    return {
        stop: start + offset for stop, start, offset in zip(stops, starts, offsets, strict=True)
    }


def _untidiness(place: dict[_Stop, float], links: set[tuple[_Stop, _Stop]]) -> float:
    crossings = sum(
        a[0] == c[0] and (place[a] - place[c]) * (place[b] - place[d]) < 0
        for (a, b), (c, d) in combinations(links, 2)
    )
    return crossings + 2 * (max(place.values()) - min(place.values()))
