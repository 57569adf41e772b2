"""The log of `shadow-state`, and its scores."""

import itertools
import json
from collections import Counter

import pytest

from bdr_jax.companions.shadow_state import players
from bdr_jax.companions.shadow_state.episode import ShadowEpisode
from bdr_jax.companions.shadow_state.log import LEAST_CHARS, Line, log_lines
from bdr_jax.text.notebook import written


@pytest.mark.parametrize("max_chars", [1536, 500, LEAST_CHARS])
def test_the_reference_is_perfect_over_1000_lines(max_chars):
    episode = ShadowEpisode.drawn(0, 0, max_chars).read_by(players.reference)
    metrics = episode.metrics()
    assert (episode.reward(), metrics["turns"], metrics["invalid_actions"]) == (1, 1000, 0)
    assert metrics["hamming_distance"] == metrics["staleness_ratio"] == 0
    largest = max(len(written(line.oracle)) for line in episode.lines)
    assert min(max_chars, 600) - LEAST_CHARS < largest <= max_chars


def test_idling_scores_0_and_stopping_early_does_not_pay():
    assert ShadowEpisode.drawn(0, 0).read_by(players.idle).reward() == 0
    assert ShadowEpisode.drawn(0, 0, noise_ratio=1).read_by(players.reference).reward() == 0
    episode = ShadowEpisode.drawn(0, 0)
    for _ in range(20):
        episode.play(players.reference(episode.observation()))
    assert 0 < episode.reward() < 0.1


def test_the_lines_come_in_the_stated_shares():
    lines = list(itertools.islice(log_lines(0, 0, 0.75, 1536), 20_000))
    kinds = Counter(line.text.split()[0] for line in lines)
    for kind, share in {"SET": 0.60, "DEFINE": 0.15, "EXPIRE": 0.25}.items():
        assert kinds[kind] / 5000 == pytest.approx(share, abs=0.03)
    assert len({key for line in lines for key in line.oracle}) == 64
    noise = [pair for pair in itertools.pairwise(lines) if pair[1].text.startswith("INFO")]
    assert all(before.oracle == line.oracle for before, line in noise)
    assert any("var_" in line.text for _, line in noise)


def test_a_log_depends_on_its_seed_and_number_alone():
    first, again, *others = (
        ShadowEpisode.drawn(seed, number, horizon=30).lines
        for seed, number in ((1, 2), (1, 2), (2, 2), (1, 1))
    )
    assert first == again
    assert first not in others


def test_the_scores_of_a_worked_example():
    turns = [
        ({}, {"op": "NO_OP"}),  # Skipped by the reward.
        ({"a": "1"}, {"op": "WRITE", "key": "a", "value": 1}),
        ({"a": "1", "b": "2"}, {"op": "WRITE", "key": "b", "value": "3"}),  # A wrong value.
        ({"b": "2"}, {"op": "UPDATE", "key": "b", "value": "2"}),  # `a` is stale from here on.
        ({"b": "2"}, {"op": "WRITE", "key": "c", "value": "0"}),  # Invented, but not stale.
        ({"b": "2", "d": "4"}, {"op": "WRITE"}),  # Invalid, so `d` is missing.
    ]
    episode = ShadowEpisode([Line("", oracle) for oracle, _ in turns], max_chars=100)
    for _, action in turns:
        episode.play(json.dumps(action))
    assert episode.reward() == pytest.approx((1 + 1 / 2 + 1 / 2 + 1 / 3 + 1 / 4) / 5)
    assert episode.metrics() == pytest.approx(
        {
            "hamming_distance": (1 + 2 + 3) / 6,
            "value_fidelity": (1 + 1 / 2 + 1 + 1 + 1) / 6,
            "staleness_ratio": (4 / 9 + 4 / 14 + 4 / 14) / 6,
            "turns": 6,
            "invalid_actions": 1,
            "grounding": 5 / 6,
        }
    )
