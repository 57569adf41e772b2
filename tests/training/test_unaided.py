"""Training that is not privileged learns the same from twins, whose hidden halves differ."""

import dataclasses

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents.ppo.policy import shipped_policy
from bdr_jax.core.ops.trees import row
from bdr_jax.training.plan import plan_for
from bdr_jax.training.stages import StageProgram
from runs import flattened

TICKS, NUM_ENVS = 20, 768
# The policy favours these two branches. As they ship, each would cure both twins' kinds of fault.
NARROW = bdr_jax.Config.for_tier("easy").replace(
    branches={"redeploy": {"cures": ["bad_release"]}, "failover": {"cures": ["broken_link"]}}
)
ONE_AID = {
    "guided_reward": {"reward": "guided"},
    "cure_bonus": {"cure_bonus": 0.3},
    "asymmetric_critic": {"critic_sees_truth": True},
    "belief_loss": {"belief_weight": 0.3},
}


def twin_of(episodes):
    """Rows differ in turn in the live fault's kind, in the next fault, and in the tolerances."""
    hidden, turn = episodes.scenario.hidden, np.arange(NUM_ENVS)[:, None, None] % 3
    is_changed = (np.arange(2) == turn) & (hidden.fault_kind >= 0)
    other = hidden.replace(
        fault_kind=np.where(is_changed, hidden.fault_kind ^ 1, hidden.fault_kind),
        fault_site=np.where(is_changed & (turn == 1), 5, hidden.fault_site),
        tolerance=hidden.tolerance - (turn[:, 0] == 2),
    )
    return episodes.replace(scenario=episodes.scenario.replace(hidden=other))


def weights_learnt_from_twins(**settings):
    """After one update of a good policy, on the rows in which both twins showed the same."""
    sizes = {"num_envs": NUM_ENVS, "rollout_length": TICKS, "minibatches": 2}
    plan = plan_for(NARROW, plan_for("easy", {"privileged": False}).settings | sizes | settings)
    plan = dataclasses.replace(plan, easing=type(plan.easing)())
    program, actor = StageProgram(plan, plan.stages[0]), shipped_policy("ppo", plan.config).weights
    ours = jax.device_get(jax.jit(program.enter)(jax.random.key(0), None, actor))
    game = ours.players.game.replace(episodes=twin_of(ours.players.game.episodes))
    twins = ours, ours.replace(players=ours.players.replace(game=game))
    update = jax.jit(lambda state: program.update(state, plan.numbers)[0])

    one, other = (jax.device_get(update(each).players.game.episodes) for each in twins)
    alike = (one.tick == TICKS) & (other.tick == TICKS)
    for pair in zip(
        *(jax.tree.leaves((e.evidence, e.failures)) for e in (one, other)), strict=True
    ):
        alike &= np.equal(*pair).reshape(NUM_ENVS, -1).all(axis=1)
    assert (one.chains.cured != other.chains.cured)[alike].any()
    assert one.failures.count[alike, 2].any()  # So hindsight and the bonus are at work.
    chosen = np.resize(np.flatnonzero(alike), NUM_ENVS)
    after = [update(each.replace(players=row(each.players, chosen))) for each in twins]
    assert np.abs(flattened(after[0].learning.params["actor"]) - flattened(actor)).max() > 0
    return plan, *(flattened(each.learning) for each in after)


@pytest.mark.slow
def test_twins_give_the_same_weights_to_the_last_bit():
    plan, one, other = weights_learnt_from_twins()
    assert plan.aids == ()
    np.testing.assert_array_equal(one, other)


@pytest.mark.full
@pytest.mark.parametrize("aid", ONE_AID)
def test_any_one_aid_tells_the_twins_apart(aid):
    plan, one, other = weights_learnt_from_twins(privileged=True, **ONE_AID[aid])
    assert plan.aids == (aid,)
    assert (one != other).any()


@pytest.mark.parametrize("tier", ["easy", "medium", "hard", "very_hard", "online_store"])
@pytest.mark.parametrize("settings", [{}, {"network": "mlp"}, {"recurrent": True}, {"levels": 9}])
def test_the_switch_leaves_no_aid_in_any_preset(tier, settings):
    assert plan_for(tier, {"privileged": False} | settings).aids == ()
    assert plan_for(tier, settings).aids == tuple(ONE_AID)


@pytest.mark.parametrize("name", ["cure_bonus", "belief_weight"])
def test_a_traced_hyperparameter_cannot_bring_an_aid_back(name):
    train = bdr_jax.make_train("easy", privileged=False)
    with pytest.raises(bdr_jax.InputError, match=f"{name}: .* would bring in the hidden half"):
        jax.jit(lambda value: train(jax.random.key(0), **{name: value}))(0.0)
