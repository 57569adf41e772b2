"""Systems with cycles, with more than 32 components, and with padding."""

import functools
import hashlib
import json
from random import Random

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.config import nearest_tier
from bdr_jax.core.ops import graphs
from bdr_jax.core.ops.trees import row
from bdr_jax.core.sources import fleet
from bdr_jax.core.tables import Kind, Reading, Verb
from bdr_jax.errors import InputError
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import World
from bdr_jax.scenarios.files.export import generated_entry
from bdr_jax.scenarios.files.fitting import fitted
from bdr_jax.scenarios.lookup import stored_systems
from bdr_jax.scenarios.shifts import shifted_config
from bdr_jax.validity.parity.players import careless_play
from handmade import change, scenario, wait
from scenario_samples import assert_same

SERVICES = (0, 0, 0, 0, 0, 1)
KEYS = np.random.default_rng(0).integers(2**32, size=(48, 2), dtype=np.uint32)
# Components 1, 2 and 3 call one another.
CYCLE = np.array([0b10, 0b100, 0b1000, 0b10, 0b100000, 0], np.uint32)


@functools.cache
def varied():
    weights = (1, 1, 1, 1, 1, 3)
    return bdr_jax.make(
        num_components=40, min_components=4, cycle_chance=20, topology_weights=weights
    )


@functools.cache
def drawn():
    return jax.device_get(jax.vmap(varied().generate)(KEYS))


def in_cycle(site):
    acyclic = scenario([(site, Kind.BAD_RELEASE)], sensor_error=np.zeros(7, np.int32))
    return acyclic.replace(public=acyclic.public.replace(dependants=CYCLE))


@pytest.mark.parametrize(
    ("site", "degraded"), [(0, [0, 1, 2, 3]), (1, [1, 2, 3]), (2, [1, 2, 3]), (3, [1, 2, 3])]
)
def test_a_cycle_degrades_together_and_the_sensors_still_tell_the_site(start, site, degraded):
    episode = start(in_cycle(site))
    episode.do(*(f"inspect_{what}({c})" for what in ("metrics", "component") for c in range(6)))
    assert [c for c in range(6) if episode.answers(Reading.METRICS)[c] > 0] == degraded
    assert [c for c in range(6) if episode.answers(Reading.COMPONENT)[c] > 0] == [site]


def test_a_wrong_change_in_a_cycle_masks_all_of_it_until_the_relapse(start):
    episode = start(in_cycle(1)).do("inspect_history(3)", *change(3, "rollback", "direct"))
    assert episode["state.chains.masked"] == [0b1110, 0]
    assert episode.do("probe_state(1)").answers(Reading.PROBE)[1] == -1
    assert episode.do(*wait(12), "probe_state(1)").answers(Reading.PROBE)[1] == 1


def test_generated_systems_vary_in_size_have_cycles_and_the_oracle_wins_them():
    env, worlds = varied(), [World(row(drawn(), n)) for n in range(len(KEYS))]
    sizes = [len(world.components) for world in worlds]
    assert min(sizes) < 8 < 36 < max(sizes)
    assert any(0 in w.reach(other) for w in worlds for other in w.documented[0])
    assert jax.vmap(env.is_valid)(drawn()).all()
    for number in range(len(KEYS)):
        one = row(drawn(), number)
        assert bdr_jax.verify(env, one, oracle.plan(env, one))


def test_what_version_2_adds_to_the_generator_is_pinned():
    leaves = (leaf.astype("<i8").tobytes() for leaf in jax.tree.leaves(drawn()))
    assert hashlib.sha256(b"".join(leaves)).hexdigest()[:16] == "ef0df0c3116794ef"


@pytest.mark.slow
def test_edits_keep_a_large_scenario_valid():
    env, edited = varied(), drawn()
    for round_number in range(8):
        keys = jax.random.split(jax.random.key(round_number), len(KEYS))
        edited = jax.vmap(env.mutate)(keys, edited)
        assert jax.vmap(env.is_valid)(edited).all()
    assert (edited.public.dependants.target != drawn().public.dependants.target).any()


def test_the_services_topology_has_few_edges_and_a_few_hubs():
    env = bdr_jax.make(num_components=32, topology_weights=SERVICES)
    dependants = np.bitwise_count(jax.vmap(env.generate)(KEYS).public.dependants)
    assert 1.1 < dependants.mean() < 1.6
    assert np.median(dependants) == 1
    assert dependants.max(axis=1).mean() > 4 * dependants.mean()


@pytest.mark.parametrize("size", [20, 40])
def test_padding_changes_no_outcome(size):

    small, large = bdr_jax.make(), bdr_jax.make(num_components=size, min_components=4)
    for seed in range(6):
        one = jax.device_get(small.generate(jax.random.key(seed)))
        plain, padded = Game(small, one), Game(large, jax.device_get(large.pad(one)))
        player = careless_play(plain, Random(seed))
        while not plain.finished:
            action = next(player)
            same = large.action_names.index(small.action_names[action])
            assert plain.step(action) == padded.step(same)
            assert plain.ledger == padded.ledger
            assert sum(plain.mask()) == sum(padded.mask())
        assert plain.report() == padded.report()


def test_padding_cannot_be_named():
    env = varied()
    one = row(drawn(), int(drawn().public.terms.num_components.argmin()))
    count = int(one.public.terms.num_components)
    state, first = env.reset(one)
    assert first.observation.present.tolist() == [c < count for c in range(40)]
    actions = [env.action_names.index(f"probe_state({c})") for c in (count - 1, count)]
    assert first.action_mask[np.array(actions)].tolist() == [True, False]
    state, _ = env.step(state, actions[1])
    state, seen = env.step(state, Verb.INSPECT_SYSTEM)
    assert env.report(state).invalid_actions == 1
    assert np.array_equal(seen.observation.ledger.answers[0] != 0, first.observation.present)


def ring(name, size, undocumented=0):
    """Its first three call one another, and each later one depends on one before it."""
    components = [
        {"name": f"s{c:02}", "depends_on": [f"s{c // 2 if c > 2 else (c + 1) % 3:02}"]}
        for c in range(size)
    ]
    for c in range(undocumented):
        components[c]["undocumented_depends_on"] = [f"s{size - 1 - c:02}"]
    return {"scenario_id": name, "components": components}


@pytest.mark.slow
def test_a_system_draws_in_a_fleet_what_it_draws_alone():
    more_edges = ring("b", 9) | {"config": {"max_undocumented_edges": 3}}
    alone = stored_systems([ring("a", 6), more_edges, ring("c", 36, undocumented=10)])
    together = fleet.alike(alone)
    assert {env.config.num_components for env in together} == {36}
    for own, padded in zip(alone, together, strict=True):
        for key in KEYS[:6]:
            assert_same(padded.generate(key), padded.pad(own.generate(key)))


@pytest.mark.slow
def test_a_folder_of_systems_shares_one_batch(tmp_path):
    for name, size in {"large": 12, "small": 5}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(ring(name, size)))
    batch = bdr_jax.make_batched(tmp_path, 16)
    state, first = batch.reset(jax.random.key(0))
    pairs = zip(first.scenario_id.tolist(), first.observation.present.sum(axis=1), strict=True)
    assert {(index, int(size)) for index, size in pairs} == {(0, 12), (1, 5)}

    (other,) = stored_systems([ring("other", 7)])
    scenario = batch.with_source(state, other).source.scenario(np.uint32([1, 2]))
    assert scenario.public.terms.num_components == 7

    with pytest.raises(InputError, match="part of the tier's file"):
        bdr_jax.sweep("random", tmp_path, trajectories=tmp_path / "small.json", overwrite=True)
    (tmp_path / "again.yaml").write_text(json.dumps(ring("small", 4)))
    with pytest.raises(InputError, match="another file in the folder has the id 'small'"):
        bdr_jax.make_batched(tmp_path, 16)


def test_a_large_padded_scenario_exports_as_the_system_itself():
    env = varied()
    for seed in range(3):
        one = World(jax.device_get(env.generate(jax.random.key(seed))))
        (loaded,) = stored_systems([json.loads(json.dumps(generated_entry(env, seed, "x")))])
        again = World(jax.device_get(loaded.template.given))
        number = [int(name.split("_")[1]) for name in loaded.component_names]
        assert sorted(number) == list(one.components)
        for c in again.components:
            assert {number[other] for other in again.reach(c)} == one.reach(number[c])


def with_edges(one, *edges):
    source, target = np.array([*edges, *[(0, 0)] * (256 - len(edges))], np.int32).T
    return one.replace(public=one.public.replace(dependants=graphs.Edges(source, target, 40)))


@pytest.mark.parametrize(
    ("edges", "problem"),
    [
        ([(1, 1)], "depends on itself"),
        ([(0, 39)], "in the padding"),
        ([(1, 2), (0, 1)], "sorted"),
        ([(0, 1), (0, 1)], "distinct"),
        ([(0, 0), (0, 1)], "ahead of the spare slots"),
    ],
)
def test_a_bad_list_of_edges_is_refused(edges, problem):
    bad = with_edges(row(drawn(), int(drawn().public.terms.num_components.argmin())), *edges)
    assert not varied().is_valid(bad)
    with pytest.raises(InputError, match=rf"public\.dependants.*{problem}"):
        varied().reset(bad)


def test_a_scenario_that_does_not_fit_is_refused_by_name():
    hard = bdr_jax.make()
    one = hard.generate(KEYS[0])
    few_slots = bdr_jax.make(varied().config, max_documented_edges=64)
    every_edge = np.uint32([2**16 - (2 << c) for c in range(16)])
    dense = one.replace(public=one.public.replace(dependants=every_edge))
    refusals = {
        "pads nothing": lambda: hard.pad(one),
        "room for 8": lambda: bdr_jax.make(num_components=8, min_components=4).pad(one),
        "env.pad adds it": lambda: bdr_jax.make(min_components=4).reset(one),
        "for components it has 16 and not 40": lambda: varied().reset(one),
        "needs max_documented_edges to be": lambda: few_slots.pad(dense),
        "min_components: must be at most": lambda: bdr_jax.make(min_components=17),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.parametrize(("size", "allowance"), [(4, (90, 58)), (16, (90, 58)), (256, (112, 72))])
def test_the_allowance_grows_slowly_from_the_tier_s(size, allowance):
    assert tuple(fitted(ring("a", size))["config"].values()) == (*allowance, "hard")


def test_the_tier_of_the_policies_and_the_preset_can_be_named():
    assert nearest_tier(bdr_jax.Config(num_components=27)) == "very_hard"
    assert nearest_tier(bdr_jax.Config(num_components=27, like_tier="hard")) == "hard"
    assert nearest_tier(bdr_jax.Config(num_components=42)) == "hard"
    assert (
        nearest_tier(bdr_jax.Config.for_tier("very_hard").replace(num_components=42)) == "very_hard"
    )


def test_a_folder_without_systems_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no scenario file"):
        bdr_jax.make(tmp_path)
    (tmp_path / "run.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="holds a training run"):
        bdr_jax.make(tmp_path)


@pytest.mark.slow
def test_no_shifted_graph_is_cut_short():
    config = bdr_jax.Config(num_components=64, topology_weights=(0, 0, 0, 1, 0))
    shifted = shifted_config(config, "all")
    assert shifted.edge_slots == config.edge_slots
    edges = jax.vmap(bdr_jax.make(shifted).generate)(KEYS).public.dependants
    assert not edges.is_used[:, -1].any()
