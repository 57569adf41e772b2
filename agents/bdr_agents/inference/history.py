"""All that has been observed, in a size that does not grow with the ticks."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.moves import last_move
from bdr_jax.core.fields import Sizes
from bdr_jax.core.imagining import Witnessed, nothing_witnessed, witnessed
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.trees import row, select
from bdr_jax.core.tables import NONE, Consequence, Verb

_EVENTS_PER_CHANGE = 5  # Itself, two landings and a recovery from each.


class Stretch(struct.PyTreeNode):
    """Ticks with no event, in which each cell of the ledger has one answer, and the event after."""

    begin: Array  # int32[]: the clock at its start
    until: Array  # int32[]: its last quiet tick
    follows_event: Array  # bool[]
    cascades: Array  # int32[]: how often damage spread before the event's landings
    changes: Array  # int32[]: made before it
    asked: bits.Set  # [R]
    yes: bits.Set  # [R]
    validation: Array  # int32[]

    executes: Array  # bool[]
    bill: Array  # int32[]: of a recovery, or -1
    landed: Array  # int32[3]


class History(struct.PyTreeNode):
    witnessed: Witnessed
    epochs: Stretch  # With a leading axis. The last one in use has no event yet.
    latest: Stretch  # The last tick alone.
    budget_left: Array  # int32[]
    is_damaged: Array  # bool[]

    @staticmethod
    def start(sizes: Sizes, observation: Observation) -> "History":
        seen = nothing_witnessed(sizes)
        zero, false, nobody = jnp.int32(0), jnp.bool(False), seen.evidence.asked
        landed = jnp.zeros(len(Consequence), np.int32)
        blank = Stretch(
            zero, zero, ~false, zero, zero, nobody, nobody, zero, false, zero + NONE, landed
        )
        length = _EVENTS_PER_CHANGE * sizes.changes + 1
        epochs = jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, (length,)), blank)
        return History(seen, epochs, blank, observation.budget_left, false)

    @property
    def had_event(self) -> Array:
        return self.latest.until == self.latest.begin

    def after(self, observation: Observation, landed: Array, sizes: Sizes) -> "History":
        """With the next observation, at which int32[3] failures `landed`."""
        seen, asked, yes = witnessed(self.witnessed, observation, landed, sizes)
        verb, _ = last_move(observation)
        tick, changes, epoch = observation.tick, observation.changes, self.witnessed.epoch
        executes, recovers = verb == Verb.EXECUTE, verb == Verb.RECOVER
        latest = Stretch(
            begin=tick - 1,
            until=tick - (seen.epoch - epoch),
            follows_event=jnp.bool(False),
            cascades=(self.is_damaged & ~recovers).astype(np.int32),
            changes=changes.count - executes,
            asked=asked,
            yes=yes,
            validation=(verb == Verb.QUERY_VALIDATION) * observation.ledger.validation,
            executes=executes,
            bill=jnp.where(recovers, self.budget_left - observation.budget_left, NONE),
            landed=landed,
        )
        so_far = row(self.epochs, epoch)
        longer = latest.replace(
            begin=so_far.begin,
            follows_event=so_far.follows_event,
            cascades=jnp.minimum(so_far.cascades + latest.cascades, sizes.components),
            asked=so_far.asked | asked,
            yes=so_far.yes | yes,
            validation=so_far.validation | latest.validation,
        )
        number = np.arange(len(self.epochs.begin))
        later = self.epochs.replace(
            begin=jnp.where(number > epoch, tick, self.epochs.begin),
            until=jnp.where(number > epoch, tick, self.epochs.until),
            changes=jnp.where(number > epoch, changes.count, self.epochs.changes),
        )
        return History(
            witnessed=seen,
            epochs=select(number == epoch, jax.tree.map(lambda x: x[None], longer), later),
            latest=latest,
            budget_left=observation.budget_left,
            is_damaged=jnp.any(observation.failures.active),
        )
