"""The Verifier trusts no engine about burial, lifts or seeds."""

import pytest

from bdr_jax.core.tables import NONE, Verb
from bdr_jax.reference import changes, neglect
from bdr_jax.reference.game import Game
from bdr_jax.reference.verifier import audit
from handmade import BAD_RELEASE, make_env, numbers, rollback, wait
from handmade_mechanisms import CONFIG, scenario, throttle

ENV = make_env(config=CONFIG)
STACK = scenario([(0, BAD_RELEASE)], [(2, BAD_RELEASE)])
ALONE = scenario([(2, BAD_RELEASE)])
MEND = ["recover", "replan"]


def verdict(game, actions):
    for action in numbers(ENV, [*actions, "final_verify"]):
        game.step(action)
    return audit(game)


def assert_only_the_verifier_objects(game, actions):
    found = verdict(game, actions)
    assert (found.report["success"], found.failed) == (True, ("globally_validated",))


def test_a_win_by_way_of_a_lift_passes():
    actions = [*throttle(0), *rollback(2), *wait(7), *MEND, *rollback(0)]
    assert verdict(Game(ENV, STACK), actions).success


def test_a_buried_fault_is_not_cured():
    class BuriesNothing(Game):
        def is_buried(self, site):
            return False

    assert_only_the_verifier_objects(BuriesNothing(ENV, STACK), [*rollback(2), *rollback(0)])


def test_a_fault_that_has_returned_buries_again():
    class ForgetsOnceLifted(Game):
        def is_buried(self, site):
            return super().is_buried(site) and not self.record.changes

    actions = [*throttle(0), *wait(12), *MEND, *rollback(2), *rollback(0)]
    assert_only_the_verifier_objects(ForgetsOnceLifted(ENV, STACK), actions)


def test_a_lifted_fault_is_not_cured():
    class CuresSleepers(Game):
        def apply(self, verb, argument):
            self.chains[0].live |= verb == Verb.EXECUTE
            super().apply(verb, argument)

    assert_only_the_verifier_objects(CuresSleepers(ENV, ALONE), [*throttle(2), *rollback(2)])


def test_a_lift_is_no_cure(monkeypatch):
    def lifts_for_good(game):
        game.chains[0].cured, game.chains[0].live = 1, False
        return True

    monkeypatch.setattr(changes, "_lift", lifts_for_good)
    assert_only_the_verifier_objects(Game(ENV, ALONE), throttle(2))


@pytest.mark.parametrize(
    ("before", "fuse"),
    [([], 4), ([*throttle(2), *wait(12), *MEND], 7)],
    ids=["from the start", "from a return"],
)
def test_a_fuse_that_must_have_burnt_down_owes_a_seed(monkeypatch, before, fuse):
    monkeypatch.setattr(neglect, "light", lambda game: None)
    burning = scenario([(2, BAD_RELEASE)], fuse=fuse)
    assert verdict(Game(ENV, burning), [*before, *rollback(2)]).success  # On the last tick.
    assert_only_the_verifier_objects(Game(ENV, burning), [*before, "wait", *rollback(2)])


def test_a_seed_must_be_cured():
    class OverlooksSeeds(Game):
        def passes_validation(self):
            return all(chain.all_cured for chain in self.own_chains)

    game = OverlooksSeeds(ENV, scenario([(2, BAD_RELEASE)], fuse=1))
    assert_only_the_verifier_objects(game, [*wait(2), *MEND, "probe_state(3)", *rollback(2)])
    assert [landing.cause for landing in game.record.landings] == [NONE]
