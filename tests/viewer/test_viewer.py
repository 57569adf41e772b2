"""What goes into the page. `test_viewer_in_browser.py` tests what comes out."""

import dataclasses
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bdr_jax
from bdr_jax import InputError
from bdr_jax.viewer.frames import episode_data
from bdr_jax.viewer.layout import layered
from viewed import episode_with_a_relapse


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return episode_with_a_relapse(tmp_path_factory.mktemp("viewer"))


def with_config(episode, **changes):
    environment = episode.environment
    changed = dataclasses.replace(environment, config=environment.config | changes)
    return dataclasses.replace(episode, environment=changed)


@settings(max_examples=40)
@given(st.sets(st.sampled_from(list(combinations(range(12), 2)))))
def test_no_two_components_meet_and_no_edge_runs_through_one(edges):
    layout = layered(12, sorted(edges))
    homes = list(zip(layout.layer, layout.across, strict=True))
    assert all(a != b or abs(x - y) > 0.999 for (a, x), (b, y) in combinations(homes, 2))
    assert {(route.source, route.target) for route in layout.routes} == edges
    for route in layout.routes:
        first, *between, last = enumerate(route.across, layout.layer[route.source])
        assert (first, last) == (homes[route.source], homes[route.target])
        assert all(a != b or abs(x - y) > 0.6 for a, x in between for b, y in homes)


@pytest.mark.parametrize(
    ("change", "problem"), [({"novel": 1}, "novel"), ({"num_components": 9}, "other sizes")]
)
def test_an_episode_opens_without_a_prior_that_fits(episode, change, problem):
    data = episode_data(with_config(episode, **change))
    assert problem in data["posterior"]["problem"]
    masked = [tick for tick, frame in enumerate(data["frames"]) if frame["truth"]["masked"]]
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
