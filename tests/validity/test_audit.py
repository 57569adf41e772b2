"""Each check fails on a game spoilt in the way that it looks for. CI audits the game itself."""

import jax.numpy as jnp
import pytest

import bdr_jax
from bdr_jax import Config, Env, audit
from bdr_jax.scenarios import splits
from bdr_jax.validity.audit import calibration

pytestmark = pytest.mark.optimised

EPISODES = 256
HARD = bdr_jax.make("hard")


def spoilt(kind):
    return kind(HARD.config, "ledger", "progress", 0.99, None)


def broken(tier, *checks, episodes=EPISODES):
    result = audit(tier, episodes=episodes, checks=checks)
    findings = {finding["name"]: finding for finding in result["findings"] if not finding["ok"]}
    assert result["ok"] == (not findings)
    return findings


class LeakingMask(Env):
    """Allows `final_verify` only when it would succeed."""

    def step(self, state, action):
        state, timestep = super().step(state, action)
        mask = timestep.action_mask.at[-1].set(~jnp.any(state.chains.live))
        return state, timestep.replace(action_mask=mask)


class PaysForReplans(Env):
    def step(self, state, action):
        after, timestep = super().step(state, action)
        paid = (action == self.action_names.index("replan")) & (after.tick > state.tick)
        return after, timestep.replace(reward=timestep.reward + 0.03 * paid)


class TellingHints(Env):
    def generate(self, key):
        scenario = super().generate(key)
        hints = scenario.public.tolerance_hint.at[scenario.hidden.fault_site[0, 0]].set(12)
        return scenario.replace(public=scenario.public.replace(tolerance_hint=hints))


@pytest.mark.slow
def test_a_leaking_mask_is_found():
    findings = broken(spoilt(LeakingMask), "leaks")
    assert list(findings["leaks between twins"]["details"]["fields"]) == ["action_mask"]


@pytest.mark.full
def test_a_reward_loop_is_found():
    assert broken(spoilt(PaysForReplans), "farming")["highest return of a loss"]["value"] > 0.5


@pytest.mark.full
def test_a_first_observation_that_tells_is_found():
    assert list(broken(spoilt(TellingHints), "classifier")) == [
        "classifier's gain on the prior (nats)"
    ]


def test_overlapping_splits_are_found(monkeypatch):
    monkeypatch.setitem(splits._TAGS, "validation", splits._TAGS["test"])
    assert broken("hard", "overlap")["scenarios in two splits"]["value"] == 8 * EPISODES


@pytest.mark.full
def test_a_cure_all_branch_makes_the_kind_worthless():
    kinds = ["bad_release", "configuration_drift", "resource_exhaustion", "broken_link"]
    cure_all = Config().replace(branches={"rollback": {"cures": kinds}})
    findings = broken(cure_all, "ladder", "ablations")
    assert findings["bayes loses, without evidence of the kind"]["value"] < 0.03
    assert "oracle wins" not in findings


@pytest.mark.full
def test_a_posterior_with_the_wrong_prior_is_miscalibrated(monkeypatch):
    wrong = calibration.Prior.of(Config(second_fault_chance=0, family_weights=(1, 1, 0)))
    monkeypatch.setattr(calibration.Prior, "of", lambda config: wrong)
    monkeypatch.setattr(calibration, "ENOUGH_CASES", 200)
    assert broken("hard", "calibration")["worst calibration gap"]["value"] > 0.15


@pytest.mark.full
def test_the_particles_are_calibrated_on_very_hard():
    (finding,) = audit("very_hard", episodes=512, checks=["calibration"])["findings"]
    assert finding["value"] <= 0.03
    assert len(finding["details"]["tenths"]) > 15


def test_an_unknown_check_is_named():
    with pytest.raises(bdr_jax.InputError, match="check: unknown check 'vibes'"):
        audit(checks=["vibes"])
