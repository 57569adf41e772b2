"""Sets and graphs of either width, against Python's own sets."""

import jax
import numpy as np
import pytest

from bdr_jax.core.ops import bits, chance, graphs
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.reference.chance import word

SIZES = [5, 32, 33, 100, 256]


def flags(size, *shape, share=0.3, seed=0):
    return np.random.default_rng(seed).random((*shape, size)) < share


def sparse(size, seed=0):
    """It has cycles, and is not all one of them."""
    return flags(size, size, share=1.3 / size, seed=seed) & ~np.eye(size, dtype=bool)


@pytest.mark.parametrize("size", SIZES)
def test_sets_answer_as_their_flags_do(size):
    first, second = flags(size, 3), flags(size, 3, seed=1)
    first[:, -1] = True
    indices = np.array([-1, 0, size // 2, size - 1], np.int32)

    @jax.jit
    def answers(first, second, indices):
        a, b = bits.pack(first), bits.pack(second)
        sets = {
            "mixed": a & ~b | b ^ bits.everyone(size),
            "union": bits.union(a),
            "only": bits.only(indices, size),
            "first": bits.first(indices + 1, size),
            "chosen": bits.when(np.array([True, False, True]), a),
        }
        return {name: bits.unpack(each, size) for name, each in sets.items()} | {
            "count": bits.count(a),
            "has": bits.has(a[:, None], indices),
            "last": bits.nth(a, bits.count(a) - 1),
            "least": bits.nth(a, 0 * bits.count(a)),
            "is_empty": (a & ~a | bits.when(np.array([False, True, False]), a)) == 0,
        }

    expected = {
        "mixed": first & ~second | ~second,
        "union": first.any(axis=0),
        "only": indices[:, None] == np.arange(size),
        "first": indices[:, None] >= np.arange(size),
        "chosen": first & [[True], [False], [True]],
        "count": first.sum(axis=1),
        "has": first[:, indices] & (indices >= 0),
        "last": [size - 1] * 3,
        "least": first.argmax(axis=1),
        "is_empty": [True, False, True],
    }
    np.testing.assert_equal(jax.device_get(answers(first, second, indices)), expected)


@pytest.mark.parametrize("size", SIZES)
def test_graphs_answer_as_their_matrices_do(size):
    edges, members = sparse(size), flags(size)

    def answers(edges, members):
        table, chosen = bits.pack(edges), bits.pack(members)
        graph = graphs.stored(table, 2 * size)
        sets = {
            "closure": graphs.closure(table),
            "closure of the stored": graphs.closure(graph),
            "transposed": graphs.transposed(table),
            "dependants": graphs.dependants_of(chosen, graph),
            "sources": graphs.sources(graph),
            "targets": graphs.targets(graph),
            "of_one": graph[1],
        }
        return {name: bits.unpack(each, size) for name, each in sets.items()} | {
            "again": graphs.flags_of(graph),
            "serves": graphs.serves_any(chosen, graph),
            "touching": graphs.flags_of(graphs.touching(chosen, graph)),
        }

    reach = edges | np.eye(size, dtype=bool)
    for via in range(size):
        reach |= reach[:, via, None] & reach[via]
    expected = {
        "closure": reach,
        "closure of the stored": reach,
        "transposed": edges.T,
        "dependants": edges[members].any(axis=0),
        "sources": edges.any(axis=1),
        "targets": edges.any(axis=0),
        "of_one": edges[1],
        "again": edges,
        "serves": edges[:, members].any(axis=1),
        "touching": edges & (members[:, None] | members),
    }
    np.testing.assert_equal(jax.device_get(jax.jit(answers)(edges, members)), expected)
    with accelerator_path():
        doubled = jax.jit(lambda edges: graphs.flags_of(graphs.closure(bits.pack(edges))))(edges)
    np.testing.assert_equal(np.asarray(doubled), reach)


def test_the_slots_of_found_edges_tell_nothing_of_the_others():
    def found(*edges):
        source, target = np.array([*edges, *[(0, 0)] * (3 - len(edges))], np.int32).T
        seen = graphs.touching(bits.only(35, 40), graphs.Edges(source, target, 40))
        return seen.source.tolist(), seen.target.tolist()

    assert found((1, 2), (3, 4), (35, 7)) == found((35, 7)) == ([35, 0, 0], [7, 0, 0])


def test_no_two_components_or_epochs_share_their_noise():
    epochs, channels, components = np.meshgrid([0, 1, 2, 10_000], range(16), range(256))
    stream = np.array([5, 6], np.uint32)
    words = np.asarray(chance.rules_word(stream, epochs, channels, components))
    assert len(np.unique(words)) == words.size
    for place in [(0, 0, 32), (3, 3, 255), (15, 1, 31)]:
        numbers = (int(each[place]) for each in (epochs, channels, components))
        assert word([5, 6], *numbers) == words[place]
