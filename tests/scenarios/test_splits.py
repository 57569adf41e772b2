import hmac
import itertools

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.config import CLASSIC_TIERS
from bdr_jax.core.ops.trees import row
from bdr_jax.reference import oracle
from bdr_jax.scenarios.secret import load_secret
from bdr_jax.scenarios.shifts import SHIFT_AXES, shifted_config
from bdr_jax.scenarios.splits import agent_keys, drawer, split_keys

ENV = bdr_jax.make("hard")
INDICES = np.arange(256)
SECRET = "correct horse battery staple"


def test_no_two_splits_share_a_key():
    keys = [split_keys(split, INDICES) for split in ("train", "validation", "test", "shifted")]
    keys += [split_keys("train", INDICES, seed=1), agent_keys(INDICES)]
    for first, second in itertools.combinations(keys, 2):
        assert not set(map(bytes, first)) & set(map(bytes, second))


def test_only_train_follows_the_seed():
    for split in ("train", "validation", "test", "shifted"):
        same = np.array_equal(split_keys(split, INDICES, 0), split_keys(split, INDICES, 1))
        assert same == (split != "train")


@pytest.mark.parametrize("tier", CLASSIC_TIERS)
def test_every_axis_moves_the_config_and_keeps_its_limits(tier):
    shifted = [shifted_config(CLASSIC_TIERS[tier], axis) for axis in SHIFT_AXES]
    assert len({CLASSIC_TIERS[tier], *shifted}) == len(SHIFT_AXES) + 1
    assert {(c.budget, c.deadline) for c in shifted} == {
        (CLASSIC_TIERS[tier].budget, CLASSIC_TIERS[tier].deadline)
    }


def test_shifted_scenarios_are_new_and_solvable():
    scenarios, shift = jax.device_get(drawer(ENV, "shifted")(INDICES))
    mixed = scenarios.public.terms.vague_kind & (scenarios.labels.family != 1)
    assert {SHIFT_AXES[axis] for axis in shift[mixed]} == {"family", "all"}
    for index in INDICES:
        scenario = row(scenarios, index)
        assert bdr_jax.verify(ENV, scenario, oracle.plan(ENV, scenario)).success


def test_hidden_keys_are_hmacs_of_the_secret(monkeypatch):
    monkeypatch.setenv("BDR_SECRET", SECRET)
    secret = load_secret()
    expected = hmac.digest(SECRET.encode(), b"scenario 7", "sha256")[:8]
    assert secret.keys(INDICES)[7].astype(">u4").tobytes() == expected
    assert "horse" not in f"{secret} {secret!r}"
    hidden, shifted = drawer(ENV, "hidden", secret=secret), drawer(ENV, "shifted")
    assert not np.any(
        hidden(INDICES).scenarios.hidden.chance == shifted(INDICES).scenarios.hidden.chance
    )


def test_a_secret_is_made_once_and_for_its_owner_alone(tmp_path):
    first, file = load_secret(), tmp_path / "config" / "bdr_jax" / "secret"
    assert file.stat().st_mode & 0o077 == 0
    assert list(file.parent.iterdir()) == [file]
    assert load_secret().fingerprint == first.fingerprint != load_secret(tmp_path / "b").fingerprint


def test_a_secret_reads_the_same_from_a_windows_file(tmp_path, monkeypatch):
    (tmp_path / "s").write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    monkeypatch.setenv("BDR_SECRET_FILE", str(tmp_path / "s"))
    from_file = load_secret().fingerprint
    monkeypatch.setenv("BDR_SECRET", SECRET)
    assert load_secret().fingerprint == from_file


@pytest.mark.parametrize("short", ["", "hunter2"])
def test_a_short_secret_is_refused_and_not_shown(monkeypatch, short):
    monkeypatch.setenv("BDR_SECRET", short)
    with pytest.raises(bdr_jax.InputError, match="BDR_SECRET: a secret must have 16") as refusal:
        load_secret()
    assert "hunter2" not in str(refusal.value)
