"""What the generator draws with mechanisms, and what the tools for scenarios make of it."""

import functools
import hashlib
import itertools

import jax
import numpy as np
import pytest

import bdr_jax
import handmade_mechanisms
from bdr_jax import InputError
from bdr_jax.core.config import FRONTIER_TIERS
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import LIARS, Mechanisms, Reading, Topology
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import World
from bdr_jax.scenarios.shifts import shift_axes
from bdr_jax.scenarios.splits import drawer
from bdr_jax.versions import GENERATOR
from handmade import BAD_RELEASE, DRIFT, make_env, numbers, wait

COUNT = 256
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
SMALL_AND_FULL = pytest.mark.parametrize("tier", ["frontier_small", slow("frontier")])

# A change here changes what every stored seed means, so it needs a new GENERATOR.current.
GOLDEN = {
    ("frontier_small", "test"): "c87ed4db487b7eef",
    ("frontier_medium", "test"): "5ac9e2a99d563103",
    ("frontier", "test"): "849414549a98a333",
    ("frontier", "shifted"): "28644fa928d08a0a",
}


@functools.cache
def drawn(tier, split="test"):
    return jax.device_get(drawer(bdr_jax.make(tier), split)(np.arange(COUNT)))


@functools.cache
def worlds(tier, split="test"):
    return [World(row(drawn(tier, split).scenarios, index)) for index in range(COUNT)]


def depth(world):
    """The most first faults of which each buries the next."""
    sites = [chain[0].site for chain in world.chains if chain]
    stacks = (each for n in range(len(sites)) for each in itertools.permutations(sites, n + 1))
    return max(len(s) for s in stacks if all(world.buries(*p) for p in itertools.pairwise(s)))


def traits_by_class(hidden):
    return np.bitwise_count(hidden.lies) + np.bitwise_count(hidden.risky)


@pytest.mark.parametrize(
    ("tier", "split"), [each if each[0] == "frontier_small" else slow(*each) for each in GOLDEN]
)
def test_the_graphs_the_faults_and_the_traits_are_pinned(tier, split):
    public, hidden = drawn(tier, split).scenarios.public, drawn(tier, split).scenarios.hidden
    offsets = hidden.replace(tolerance=hidden.tolerance - public.tolerance_hint)
    leaves = jax.tree.leaves((public.dependants, public.terms.component_class, offsets))
    digest = hashlib.sha256(b"".join(leaf.astype("<i8").tobytes() for leaf in leaves)).hexdigest()
    assert (GENERATOR.current, digest[:16]) == (2, GOLDEN[tier, split])


@SMALL_AND_FULL
def test_sites_are_distinct_and_the_first_faults_are_as_deep_as_the_config_says(tier):
    config, counts = FRONTIER_TIERS[tier], set()
    for world in worlds(tier):
        sites = [fault.site for chain in world.chains for fault in chain]
        assert len(sites) == len(set(sites))
        counts.add(len(sites))
    assert max(counts) == config.max_faults
    depths, (low, high) = list(map(depth, worlds(tier))), config.order_depth
    assert set(range(low, high + 1)) <= set(depths)
    assert max(depths) == high
    assert np.mean(np.array(depths) >= low) > 0.85  # Some graphs have no room for the stack.


@pytest.mark.slow
def test_frontier_has_8_to_12_faults():
    counts = [sum(map(len, world.chains)) for world in worlds("frontier")]
    assert 8 <= min(counts) < max(counts) == 12


def test_a_later_fault_lies_above_or_below_the_last_while_there_is_room():
    directions = set()
    for world in worlds("frontier_small"):
        taken = {fault.site for chain in world.chains for fault in chain}
        for last, then in (pair for chain in world.chains for pair in itertools.pairwise(chain)):
            above = {c for c in world.components if last.site in world.reach(c)}
            related = above | world.reach(last.site)
            assert then.site in related or related <= taken
            directions.add((then.site in above, then.site in world.reach(last.site)))
    assert directions >= {(True, False), (False, True)}


def test_a_class_has_one_trait_at_most_and_the_safest_strategy_is_spared():
    config, scenarios = FRONTIER_TIERS["frontier_small"], drawn("frontier_small").scenarios
    hidden = scenarios.hidden
    assert traits_by_class(hidden).max() == 1
    assert traits_by_class(hidden).mean() == pytest.approx(config.trait_chance / 100, abs=0.05)
    assert set(hidden.lies.ravel()) == {0, *(1 << each for each in LIARS)}
    assert set(hidden.risky.ravel()) == {0, 0b001, 0b010}
    assert set(scenarios.public.terms.component_class.ravel()) == {0, 1, 2, 3}


@pytest.mark.parametrize("tier", ["frontier_small", slow("frontier_medium"), slow("frontier")])
def test_each_axis_of_shifted_draws_what_train_never_does(tier):
    config, (scenarios, shift) = FRONTIER_TIERS[tier], drawn(tier, "shifted")
    axis = np.array(shift_axes(config))[shift]
    assert set(axis) == {"traits", "order", "graphs", "all"}

    def on(name):
        return (axis == name) | (axis == "all")

    np.testing.assert_array_equal(traits_by_class(scenarios.hidden).min(axis=1) > 1, on("traits"))
    assert traits_by_class(scenarios.hidden)[~on("traits")].max() == 1
    seen = [each for each in Topology if config.topology_weights[each]]
    np.testing.assert_array_equal(~np.isin(scenarios.labels.topology, seen), on("graphs"))
    depths = np.array(list(map(depth, worlds(tier, "shifted"))))
    assert depths[~on("order")].max() <= config.order_depth[1]
    assert np.mean(depths[on("order")] == config.concurrent_faults) > 0.5


@SMALL_AND_FULL
def test_the_oracle_wins_shifted_scenarios(tier):
    env = bdr_jax.make(tier)
    for one in (row(drawn(tier, "shifted").scenarios, index) for index in range(32)):
        assert bdr_jax.verify(env, one, oracle.plan(env, one)).success


@pytest.mark.slow
def test_mutants_are_valid_and_solvable():
    env, scenarios = bdr_jax.make("frontier_small"), row(drawn("frontier_small")[0], slice(32))
    mutate = jax.jit(jax.vmap(env.mutate))
    for turn in range(30):
        before = scenarios
        scenarios = jax.device_get(mutate(jax.random.split(jax.random.key(turn), 32), before))
        same = jax.tree.map(lambda a, b: (a == b).reshape(32, -1).all(axis=1), before, scenarios)
        assert not np.all(jax.tree.leaves(same), axis=0).any()
    assert jax.vmap(env.is_valid)(scenarios).all()
    for one in (row(scenarios, index) for index in range(32)):
        assert bdr_jax.verify(env, one, oracle.plan(env, one)).success


HANDMADE = make_env(config=handmade_mechanisms.CONFIG)
LYING = handmade_mechanisms.scenario(
    [(1, BAD_RELEASE)], [(2, DRIFT)], fuse=(3, 9), lies={0: [Reading.HISTORY]}, risky={0: [0]}
)


@pytest.mark.parametrize("size", [8, slow(40)])
def test_a_padded_scenario_plays_as_before(size):
    large = bdr_jax.make(HANDMADE.config, num_components=size, min_components=4)
    actions = [*handmade_mechanisms.throttle(1), "inspect_history(1)", *wait(20)]
    games = Game(HANDMADE, LYING), Game(large, jax.device_get(large.pad(LYING)))
    for game in games:
        for action in numbers(game.env, actions):
            game.step(action)
    small, padded = ((g.record.landings, g.record.seedings, g.ledger.answers) for g in games)
    assert small == padded
    assert games[0].record.seedings
    assert games[1].world.component_class[:6] == games[0].world.component_class


def with_terms(**changes):
    terms = LYING.public.terms.replace(**{k: np.asarray(v) for k, v in changes.items()})
    return LYING.replace(public=LYING.public.replace(terms=terms))


@pytest.mark.parametrize(
    ("flawed", "message"),
    [
        (with_terms(min_fuse=0), "min_fuse: a fuse takes at least 1 tick"),
        (with_terms(max_fuse=2), "max_fuse: it is below the minimum"),
        (with_terms(stopgaps=0b10001), r"branch_cures\[0\]: a stopgap cures nothing"),
        (with_terms(stopgaps=0b100000), "stopgaps: expected values from 0 to 31"),
        (with_terms(component_class=[0, 0, 0, 0, 0, 4]), r"component_class\[5\]: expected values"),
        (handmade_mechanisms.scenario([], lies={2: [Reading.PROBE]}), r"lies\[2\]: only history"),
        (handmade_mechanisms.scenario([], risky={1: [2]}), r"risky\[1\]: expected values"),
    ],
)
def test_a_flaw_in_a_mechanism_is_named(flawed, message):
    assert HANDMADE.is_valid(LYING)
    assert not HANDMADE.is_valid(flawed)
    with pytest.raises(InputError, match=message):
        HANDMADE.reset(flawed)


@pytest.mark.parametrize("name", Mechanisms._fields)
def test_a_scenario_is_refused_where_its_mechanism_is_off(name):
    with pytest.raises(InputError, match=r"scenario: .*mechanisms"):
        bdr_jax.make(HANDMADE.config, **{name: False}).reset(LYING)


def test_the_flat_observation_holds_what_is_public_and_no_trait():
    def flat(scenario, **failures):
        seen = HANDMADE.reset(jax.device_put(scenario))[1].observation
        seen = seen.replace(failures=seen.failures.replace(**failures))
        return np.asarray(HANDMADE.flatten(seen)).tobytes()

    public = {"surge_penalty": 1, "trait_risk": 1, "min_fuse": 1, "max_fuse": 99, "stopgaps": 0}
    public |= {"seed_penalty": 1, "component_class": [1, 0, 1, 1, 2, 3]}
    variants = [flat(with_terms(**{name: value})) for name, value in public.items()]
    variants += [flat(LYING), flat(LYING, seeded=np.int32(1))]
    assert len(set(variants)) == len(variants)
    honest = LYING.hidden.replace(lies=0 * LYING.hidden.lies, risky=0 * LYING.hidden.risky)
    assert flat(LYING.replace(hidden=honest)) == flat(LYING)
