"""The notes, the ranking and the shortlist of the `tracker` network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
from bdr_agents.ppo.tracking.changes import Lessons, Verdicts
from bdr_agents.ppo.tracking.components import packed, unpacked
from bdr_agents.ppo.tracking.notes import ANSWER, blank_notes, noted, with_every_slot
from bdr_agents.ppo.tracking.reach import below_each
from bdr_agents.ppo.tracking.shortlist import (
    listed_mask,
    listed_space,
    places_of,
    real_action,
    shortlist,
)
from bdr_agents.ppo.tracking.suspicion import Suspicion
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.core.tables import Consequence, Reading, Receipt, Verb

CONFIG = bdr_jax.Config.for_tier("frontier_small")
SPACE = ActionSpace.of(CONFIG)
BRANCHES = [branch.name for branch in CONFIG.branches]
SITE, ALIKE, OTHER = 3, 7, 8  # The first two share a class.


def closed(edges):
    reach = edges.copy()
    for via in range(len(edges)):
        reach |= np.outer(reach[:, via], reach[via])
    return reach & ~np.eye(len(edges), dtype=bool)


@pytest.mark.parametrize("size", [9, 40])
def test_below_each_is_the_closure_on_either_path(size):
    edges = np.random.default_rng(size).random((size, size)) < 1.2 / size  # With cycles.

    def below(edges):
        table = below_each(jax.tree.map(lambda leaf: leaf[..., None], bits.pack(edges)))
        return bits.unpack(jax.tree.map(lambda leaf: leaf[..., 0], table), size)

    assert closed(edges).sum() > edges.sum()
    np.testing.assert_array_equal(jax.jit(below)(edges), closed(edges))
    with accelerator_path():
        np.testing.assert_array_equal(jax.jit(lambda edges: below(edges))(edges), closed(edges))


def test_suspicion_agrees_with_plain_sums_and_comparisons():
    rng, size = np.random.default_rng(0), 40
    below = closed(np.triu(rng.random((size, size)) < 0.08, 1))
    evidence = np.zeros((len(Reading), size), np.int16)
    evidence[Reading.ALARM] = 4 * rng.integers(-6, 8, size)
    evidence[Reading.PROBE] = ANSWER * rng.choice([-1, 0, 0, 1], size)
    found = jax.jit(Suspicion.of)(evidence, bits.pack(below), np.ones(size, bool))

    score = evidence.sum(0) + below @ evidence[Reading.ALARM].astype(int)
    rivals = (score > 0) & (evidence[Reading.PROBE] >= 0)
    from_above = (below & rivals[:, None] & (score[:, None] >= score[None])).any(0)
    from_below = (below & rivals[None] & (score[None] > score[:, None])).any(1)
    np.testing.assert_array_equal(found.score, score)
    np.testing.assert_array_equal(found.peak, rivals & ~from_above & ~from_below)
    assert 0 < found.peak.sum() < rivals.sum()


def test_features_survive_their_packing():
    features = np.random.default_rng(0).integers(-128, 128, (7, 5))
    again = jax.jit(lambda rows: unpacked(packed(list(rows))))(features)
    np.testing.assert_array_equal(ANSWER * again, np.pad(features, ((0, 1), (0, 0))))


def test_the_shortlist_has_the_suspect_the_likeliest_and_those_at_risk():
    index = np.arange(40)
    listed = jax.jit(shortlist)(index, index == 2, np.isin(index, [5, 6, 29]), index < 30)
    assert listed.tolist() == [2, *range(29, 21, -1), 6, 5, 21]
    columns = np.repeat(listed[:, None], 3, axis=1)
    assert places_of(columns, np.array([29, 0, -1])).tolist() == [1, len(listed), -1]


def test_listed_actions_keep_their_meaning_and_their_mask():
    short, listed = listed_space(SPACE), np.arange(15, 3, -1)
    columns = np.repeat(listed[:, None], short.size, axis=1)
    real = np.asarray(jax.jit(real_action, static_argnums=0)(SPACE, columns, np.arange(short.size)))
    takes = np.array([Verb(verb).takes_component for verb in short.verbs])
    np.testing.assert_array_equal(SPACE.verbs[real], short.verbs)
    wanted = np.where(takes, listed[short.arguments], short.arguments)
    np.testing.assert_array_equal(SPACE.arguments[real], wanted)

    mask = (SPACE.verbs != Verb.PROBE_STATE) & (SPACE.arguments < 14)
    mask[SPACE.start(Verb.SELECT_BRANCH) + 1] = False
    np.testing.assert_array_equal(listed_mask(SPACE, mask, listed < 14), mask[real])


@jax.jit
def read(notes, observation):
    observation = with_every_slot(observation)
    notes = noted(notes, observation, jnp.zeros(SPACE.num_components, np.uint32))
    verdicts = Verdicts.of(notes, observation)
    return notes, verdicts, Lessons.of(notes, observation, verdicts)


class Story:
    """Observations written by hand. Each repair can land 4 to 7 ticks on, a stopgap 21 to 41."""

    def __init__(self):
        env = bdr_jax.make(CONFIG)
        shapes = jax.eval_shape(lambda key: env.reset(env.generate(key))[1], jax.random.key(0))
        self.seen = seen = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes.observation)
        for unset in (seen.changes.tick, seen.changes.component, seen.changes.branch):
            unset[:] = -1
        terms, stopgaps = seen.terms, [not branch.cures for branch in CONFIG.branches]
        seen.failures.last_tick[:], terms.stopgaps[...] = -1, bits.constant(stopgaps)
        terms.branch_cures[:4], terms.component_class[OTHER] = [1, 2, 4, 8], 1
        terms.branch_min_delay[:] = np.where(stopgaps, 20, 3)
        terms.branch_max_delay[:] = np.where(stopgaps, 40, 6)
        seen.receipt[...], seen.tolerance_hint[:] = Receipt.ACCEPTED, 5
        self.notes = blank_notes(len(Reading), SPACE.num_components)

    def act(self, verb, argument=0, lands=None):
        seen = self.seen
        seen.tick[...] += 1
        seen.last_action[...] = SPACE.start(verb) + argument
        if lands is not None:
            seen.failures.last_tick[lands] = seen.tick
            seen.failures.count[lands] += 1
        self.notes, self.verdicts, self.lessons = jax.device_get(read(self.notes, seen))

    def wait(self, ticks, then=None):
        for tick in range(1, ticks + 1):
            self.act(Verb.WAIT, lands=then if tick == ticks else None)

    def ask(self, verb, component, answer):
        self.seen.ledger.answers[verb, component] = answer
        self.act(verb, component)

    def change(self, site, branch):
        seen, changes = self.seen, self.seen.changes
        slot = int(changes.count)
        changes.component[slot], changes.branch[slot] = site, BRANCHES.index(branch)
        changes.tick[slot], changes.count[...], seen.plan.suspect[...] = seen.tick, slot + 1, site
        self.act(Verb.EXECUTE)

    def lessons_for(self, site):
        self.seen.plan.suspect[...] = site
        self.wait(1)
        return self.lessons


def test_a_failed_repair_and_a_cure_teach_their_class_alone():
    story = Story()
    story.ask(Verb.INSPECT_HISTORY, SITE, 1)
    story.change(SITE, "rollback")  # As the history suggests.
    assert story.verdicts.pending[0]
    story.wait(4, then=Consequence.RELAPSE)
    assert story.verdicts.failed[0]
    assert story.lessons.failed_kinds == 1
    story.change(SITE, "scale_up")  # Against it.
    story.wait(3, then=Consequence.NEW_FAULT)
    assert story.verdicts.stood[:2].tolist() == [False, True]
    assert story.notes.replaced[:2].tolist() == [True, False]

    alike = story.lessons_for(ALIKE)
    assert (alike.fit_that_failed[0], alike.fit_that_stood[0], alike.failed_kinds) == (1, -1, 0)
    other = story.lessons_for(OTHER)
    assert (other.fit_that_failed[0], other.fit_that_stood[0]) == (0, 0)


def test_a_seed_proves_no_cure_and_a_stopgap_returns_as_a_relapse():
    story = Story()
    story.change(SITE, "throttle")
    story.change(OTHER, "rollback")
    story.wait(3)
    story.seen.failures.seeded[...] = 1
    story.wait(1, then=Consequence.NEW_FAULT)
    assert story.verdicts.pending[1]
    story.wait(20)
    assert story.verdicts.lifting[0]
    story.wait(1, then=Consequence.RELAPSE)
    assert story.verdicts.lapsed[0]
    assert story.verdicts.stood[1]


def test_evidence_outlasts_a_new_fault_and_not_the_episode():
    story = Story()
    story.ask(Verb.INSPECT_HISTORY, SITE, -1)
    story.ask(Verb.INSPECT_HISTORY, OTHER, 1)
    story.ask(Verb.PROBE_STATE, OTHER, -1)
    story.wait(1, then=Consequence.NEW_FAULT)
    assert story.notes.evidence[Reading.HISTORY, [SITE, OTHER]].tolist() == [-ANSWER, 0]
    assert -ANSWER < story.notes.evidence[Reading.PROBE, OTHER] < 0
    first = story.seen.replace(tick=np.zeros((), np.int32))
    assert not read(story.notes, first)[0].evidence.any()
