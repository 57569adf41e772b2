"""The engine changes how the rules are run, and never what they give."""

import re
from contextlib import nullcontext
from pathlib import Path

import chex
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, PartitionSpec

import bdr_jax
import bdr_jax.adapters.gymnax
from bdr_jax.core._engine import restarts, stored
from bdr_jax.core._engine.lanes import in_lanes
from bdr_jax.core._engine.packing import Packing
from bdr_jax.core.config import TIERS
from bdr_jax.core.fields import Sizes, declared
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import below_any
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.core.state import State

KEY, ROWS = jax.random.key(0), 100
ENV = bdr_jax.make("easy")
PATHS = pytest.mark.parametrize("path", [nullcontext, accelerator_path], ids=["cpu", "accelerator"])


def mixed_operations(shared, own):
    table, index, long = own
    return {
        "lookups": (table[index], (table >> 1 & 3)[index], shared[index], table[table[:2]]),
        "long lookup": long[index],
        "filled": table.at[index].get(mode="fill", fill_value=7),
        "written": table.at[index].set(shared[0]),
        "joined": jnp.concatenate([shared, shared * 2, table, jnp.stack([index, shared[1]])]),
        "empty": (jax.lax.concatenate([table, np.zeros(0, np.int32)], 0), table[:0].sum() + index),
        "table": jnp.where(table[:, None] > shared[None], index, 0).T.reshape(-1)[::2],
        "loop": jax.lax.fori_loop(0, 3, lambda i, x: x * 3 + table[i], index),
        "reductions": (table.max(), jnp.cumsum(table), jnp.argmin(long), bits.pack(table > 0)),
        "shared alone": shared.sum(),
    }


def test_lanes_give_what_vmap_gives_even_out_of_range():
    draws = np.random.default_rng(0)
    shared, *own = (draws.integers(-9, 9, size, np.int32) for size in (4, (5, 37), 37, (40, 37)))
    expected = jax.jit(jax.vmap(mixed_operations, (None, -1), -1))(shared, own)
    found = jax.jit(in_lanes, static_argnums=0)(mixed_operations, shared, own)
    chex.assert_trees_all_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "sizes",
    [
        Sizes.of(TIERS["easy"]),
        Sizes(32, 12, 5, 4, 3, 12),
        pytest.param(Sizes.of(TIERS["frontier"]), marks=pytest.mark.slow),
    ],
)
def test_both_ends_of_every_declared_range_survive_packing(sizes):
    fields, draws = declared(State, sizes), np.random.default_rng(0)
    packing = Packing.of(fields)
    state = jax.tree.map(
        lambda field: draws.choice([field.low, field.high], (*field.shape, 16)).astype(field.dtype),
        fields,
    )

    @jax.jit
    def through_words(state):
        words = packing.words(state)
        return packing.record(words), packing.record(packing.narrowed(words), alike=True)

    chex.assert_trees_all_equal(state, *through_words(state))


@PATHS
@pytest.mark.parametrize("size", [1, 33, 2100])
def test_just_the_chosen_lanes_restart(path, size):
    def start(keys):
        return stored.Words(Sizes.of(ENV.config), keys[None], -keys[None])

    keys = np.arange(1, size + 1, dtype=np.int32)
    with path():
        blank = stored.Stored(stored.padded(start(0 * keys)), np.ones((size, 7, 6), np.int8))
        restart = jax.jit(lambda chosen: restarts.restarted(blank, chosen, jnp.array(keys), start))
        for share in (0, 0.03, 0.5, 1):
            chosen = np.random.default_rng(0).random(size) < share
            words, tally = restart(chosen)
            chex.assert_trees_all_equal(stored.unpadded(words), start(keys * chosen))
            np.testing.assert_array_equal(tally.any(axis=(1, 2)), ~chosen)


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_the_wide_product_is_exact(word, limit):
    assert int(jax.jit(below_any)(np.uint32(word), np.uint32(limit))) == word * limit >> 32


@pytest.mark.parametrize("size", [4, 17, 18, 32])
def test_every_closure_follows_the_longest_path(size):
    line = np.append(bits.only(np.arange(1, size)), np.uint32(0))
    expected = [2**size - 2**index for index in range(size)]
    with accelerator_path():
        assert jax.jit(graphs.closure)(line).tolist() == expected
    for closure in (graphs.closure, graphs.forward_closure):
        assert jax.jit(closure)(line).tolist() == expected


def whole_game(key, env, source):
    scenario = env.mutate(key, env.with_fresh_noise(key, env.generate(key)))
    state, ts = env.step(env.reset(scenario)[0], 0)
    pool = bdr_jax.Pool(env, jax.vmap(env.generate)(jax.random.split(key, 3)))
    batch = bdr_jax.make_batched(source, 5, packed=True, observation=env.observation_mode)
    rows, _ = batch.step(batch.reset(key)[0], np.zeros(5, int))
    rows, seen = batch.step(batch.with_source(rows, pool), np.zeros(5, int))
    flat = [env.flatten(each) for each in (ts.observation, batch.unpack(seen.observation))]
    return env.is_valid(scenario), env.report(state), batch.episodes(rows), flat


@pytest.mark.parametrize(
    ("path", "source", "observation"),
    [
        (nullcontext, "very_hard", "full"),
        pytest.param(accelerator_path, "online_store", "stream", marks=pytest.mark.slow),
        pytest.param(accelerator_path, "easy", "ledger", marks=pytest.mark.slow),
    ],
)
def test_the_whole_game_traces_without_rank_promotion(path, source, observation):
    with path(), jax.numpy_rank_promotion("raise"):
        env = bdr_jax.make(source, observation=observation, reward="guided")
        assert jax.eval_shape(lambda key: whole_game(key, env, source), KEY)[0].shape == ()


@pytest.mark.slow
def test_64_bit_mode_changes_no_type():
    def types():
        shapes = jax.eval_shape(lambda key: whole_game(key, bdr_jax.make("easy"), "easy"), KEY)
        return jax.tree.map(lambda leaf: leaf.dtype, shapes)

    usual = types()
    with jax.enable_x64():
        assert types() == usual


@PATHS
def test_whole_batches_go_through_shard_map_with_its_checks_on(path):
    batch, split = bdr_jax.make_batched("easy", 4), PartitionSpec("devices")

    def play(keys):
        state, _ = batch.step(batch.reset(keys[0])[0], jnp.zeros(4, int))
        single, _ = ENV.step(ENV.reset(ENV.generate(keys[0]))[0], 0)
        return batch.step(state, jnp.zeros(4, int))[1].reward + single.tick

    mesh = Mesh(jax.devices()[:1], ("devices",))
    with path():
        sharded = jax.shard_map(play, mesh=mesh, in_specs=split, out_specs=split)
        assert jax.eval_shape(sharded, jax.random.split(KEY, 1)).shape == (4,)


def resets():
    scenarios = jax.vmap(ENV.generate)(jax.random.split(KEY, 4))
    scenario, pool = ENV.generate(KEY), bdr_jax.Pool(ENV, scenarios)
    batches = [bdr_jax.make_batched(each, ROWS) for each in ("easy", pool, "url_shortener")]
    adapter, params = gymnax.make("BDR-v1", tier="easy")
    return [
        lambda: ENV.reset(scenario),
        lambda: jax.vmap(ENV.reset)(scenarios),
        *(lambda batch=batch: batch.reset(KEY) for batch in batches),
        lambda: batches[0].with_source(batches[0].reset(KEY)[0], pool),
        lambda: batches[1].with_source(batches[1].reset(KEY)[0], ENV),
        lambda: adapter.reset(KEY, params),
        lambda: adapter.reset_to(scenario, params),
        lambda: jax.vmap(adapter.reset, (0, None))(jax.random.split(KEY, 4), params),
    ]


@pytest.mark.slow
def test_what_any_reset_gives_can_be_donated_and_the_reset_works_again():
    consume = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree), donate_argnums=0)
    for reset in resets():
        given = reset()
        kept = consume(given)
        assert all(leaf.is_deleted() for leaf in jax.tree.leaves(given))
        chex.assert_trees_all_equal(reset(), kept)


def test_nothing_outside_the_core_reads_an_environments_private_arrays():
    root = Path(__file__).parents[2]
    files = [path for name in ("bdr_jax", "agents") for path in (root / name).rglob("*.py")]
    readers = [
        path for path in files if re.search(r"\._(knobs|settings)\b(?!\()", path.read_text())
    ]
    assert {path.relative_to(root).parts[:2] for path in readers} == {("bdr_jax", "core")}
