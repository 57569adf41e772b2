import functools
import hashlib

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.tables import Family
from bdr_jax.scenarios.splits import drawer
from bdr_jax.versions import GENERATOR

COUNT = 256
# A change here changes what every stored seed means, so it needs a new GENERATOR.current.
GOLDEN = {
    ("easy", "test"): "ab3ac1a9c08d5693",
    ("medium", "test"): "e4f12e5ac957f7ea",
    ("hard", "test"): "90b51c5d13651ff8",
    ("very_hard", "test"): "229df611204b057c",
    ("hard", "shifted"): "7323033eefc62404",
}


@functools.cache
def drawn(tier, split="test"):
    return jax.device_get(drawer(bdr_jax.make(tier), split)(np.arange(COUNT)).scenarios)


def digest(tier, split):
    leaves = (leaf.astype("<i8").tobytes() for leaf in jax.tree.leaves(drawn(tier, split)))
    return hashlib.sha256(b"".join(leaves)).hexdigest()[:16]


def reach(dependants):
    return np.asarray(jax.vmap(graphs.closure)(dependants))


@pytest.mark.parametrize(("tier", "split"), GOLDEN)
def test_the_generator_is_pinned(tier, split):
    assert (GENERATOR.current, digest(tier, split)) == (2, GOLDEN[tier, split])


def test_typed_and_raw_keys_give_the_same_scenario():
    env = bdr_jax.make("easy")
    typed, raw = env.generate(jax.random.key(5)), env.generate(jax.random.PRNGKey(5))
    assert jax.tree.all(jax.tree.map(np.array_equal, typed, raw))


@pytest.mark.parametrize("tier", ["easy", "hard", "very_hard"])
def test_each_family_has_its_trait(tier):
    scenarios, rows = drawn(tier), np.arange(COUNT)
    public, hidden, family = scenarios.public, scenarios.hidden, scenarios.labels.family
    site, second = hidden.fault_site[:, 0, 0], hidden.fault_site[:, 0, 1]
    documented = reach(public.dependants)[rows, site]
    true = reach(public.dependants | hidden.undocumented)[rows, site]

    assert (true != documented)[family == Family.DEPENDENCY].all()
    assert (second != -1)[family == Family.CASCADE].all()
    np.testing.assert_array_equal(public.terms.vague_kind, family == Family.CONFIGURATION)
    assert (bits.has(true, second) & (second != site))[second != -1].all()
    assert set(family) == {0, 1, 2}
    assert set(scenarios.labels.topology) == {0, 1, 2, 3, 4}
    assert set(scenarios.labels.symptom_profile) == {0, 1, 2, 3}


@pytest.mark.parametrize("tier", ["easy", "hard", "very_hard"])
def test_graphs_and_faults_keep_to_their_tier(tier):
    scenarios, config = drawn(tier), bdr_jax.Config.for_tier(tier)
    public, hidden, size = scenarios.public, scenarios.hidden, config.num_components
    edges = np.asarray(bits.unpack(public.dependants | hidden.undocumented, 32))
    assert not np.tril(bits.unpack(public.dependants, 32)).any()
    assert np.tril(edges).any()
    reaches = np.asarray(bits.unpack(reach(public.dependants | hidden.undocumented), size))
    assert ((reaches & reaches.transpose(0, 2, 1)) == np.eye(size)).all()
    assert not edges[:, :, size:].any()
    assert not (public.dependants & hidden.undocumented).any()
    assert np.max(bits.count(hidden.undocumented).sum(axis=1)) == config.max_undocumented_edges
    assert np.max(np.sum(hidden.fault_site != -1, axis=(1, 2))) == config.max_faults
    assert all(
        len(set(first) - {-1}) == config.concurrent_faults for first in hidden.fault_site[:, :, 0]
    )
    assert set((hidden.tolerance - public.tolerance_hint).ravel()) == {-1, 0, 1}
    assert set(public.terms.budget) == {config.budget}
