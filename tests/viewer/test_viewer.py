"""What goes into the page. `test_viewer_in_browser.py` tests what comes out."""

import dataclasses
from itertools import accumulate, combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bdr_jax
from bdr_jax import InputError
from bdr_jax.viewer.frames import episode_data
from bdr_jax.viewer.grid import packed
from bdr_jax.viewer.layers import cycles_of
from bdr_jax.viewer.layout import layered
from eventful import A, B, C, D, eventful_episode
from fleet_samples import won
from viewed import episode_with_a_relapse


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return episode_with_a_relapse(tmp_path_factory.mktemp("viewer"))


def with_config(episode, **changes):
    environment = episode.environment
    changed = dataclasses.replace(environment, config=environment.config | changes)
    return dataclasses.replace(episode, environment=changed)


def truths(data):
    return list(
        accumulate((frame["truth"] for frame in data["frames"]), lambda old, new: new or old)
    )


def in_one_cycle(size, edges, *components):
    return any(set(components) <= set(cycle) for cycle in cycles_of(size, edges))


def graphs(size):
    """With cycles and without."""
    pairs = (list(choose(range(size), 2)) for choose in (combinations, permutations))
    return st.one_of(*(st.sets(st.sampled_from(each)) for each in pairs))


@settings(max_examples=60)
@given(graphs(12))
def test_no_two_components_meet_and_no_edge_runs_through_one(edges):
    layout = layered(12, sorted(edges))
    homes = list(zip(layout.layer, layout.across, strict=True))
    assert all(a != b or abs(x - y) > 0.999 for (a, x), (b, y) in combinations(homes, 2))
    assert {(route.source, route.target) for route in layout.routes} == edges
    for route in layout.routes:
        start, end = layout.layer[route.source], layout.layer[route.target]
        step = 1 if start < end else -1
        assert step == 1 or in_one_cycle(12, edges, route.source, route.target)
        first, *between, last = zip(range(start, end + step, step), route.across, strict=True)
        assert (first, last) == (homes[route.source], homes[route.target])
        assert all(a != b or abs(x - y) > 0.6 for a, x in between for b, y in homes)


@settings(max_examples=60)
@given(graphs(40), st.integers(1, 12))
def test_a_grid_gives_each_component_a_cell_and_only_cycles_run_back(edges, columns):
    grid = packed(40, sorted(edges), columns)
    assert len(set(zip(grid.column, grid.row, strict=True))) == 40
    assert max(grid.column) < columns
    assert {c for c in range(40) if grid.row[c] < grid.linked_rows} == set().union(*edges)
    assert all(grid.column[i] <= grid.column[j] or in_one_cycle(40, edges, i, j) for i, j in edges)


def test_the_deepest_and_the_most_cyclic_systems_make_compact_grids():
    chain = [(c, c + 1) for c in range(255)]
    assert cycles_of(256, chain) == []
    assert cycles_of(256, [*chain, (255, 0)]) == [list(range(256))]
    assert all(packed(256, edges, 16).linked_rows <= 20 for edges in (chain, [*chain, (255, 0)]))


def test_padding_is_not_drawn():
    small, padded = (episode_data(with_config(won(name), novel=1)) for name in ("small", "padded"))
    for step in small["steps"] + padded["steps"]:
        del step["action"]
    assert padded == small


@pytest.mark.parametrize(
    ("change", "problem"), [({"novel": 1}, "novel"), ({"num_components": 9}, "other sizes")]
)
def test_an_episode_opens_without_a_prior_that_fits(episode, change, problem):
    data = episode_data(with_config(episode, **change))
    assert problem in data["posterior"]["problem"]
    masked = [tick for tick, truth in enumerate(truths(data)) if truth["masked"]]
    assert masked == list(range(6, episode.consequences[0]["tick"]))


def test_a_page_is_never_overwritten_silently(episode, tmp_path):
    page = bdr_jax.view(with_config(episode, novel=1))
    page.save(tmp_path / "page.html")
    with pytest.raises(InputError, match="this file exists"):
        page.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == page.html
    with pytest.raises(InputError, match="tick: expected a whole number from 0 to"):
        bdr_jax.view(with_config(episode, novel=1), tick=999)
    with pytest.raises(InputError, match="expected a Trajectory, got str"):
        bdr_jax.view("episodes.jsonl")


def test_faults_are_buried_lifted_and_seeded_at_the_right_ticks():
    data = episode_data(with_config(eventful_episode(), novel=1))
    faults = [[state for (state,) in truth["faults"]] for truth in truths(data)]
    assert faults[0] == faults[16] == ["live", "buried"]
    assert faults[17] == faults[30] == ["lifted", "live"]
    assert faults[31] == ["lifted", "live", "buried"]
    assert faults[37] == ["live", "buried", "buried"]
    assert faults[43] == ["cured", "live", "buried"]
    assert [chain[0]["site"] for chain in data["faults"]] in ([A, B, C], [A, B, D])
    burning = [
        [hit["seed"]["neglected_site"] for hit in truth["queue"] if hit["seed"]]
        for truth in truths(data)
    ]
    assert [burning[tick] for tick in (0, 1, 17, 31, 37, 43)] == [[], [A, B], [B], [], [A], []]
