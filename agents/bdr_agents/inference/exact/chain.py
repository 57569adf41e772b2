"""The belief about the chain's fault, and the events that move its weight about."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.inference.effects import Effects
from bdr_agents.inference.prior import FLOOR, Prior
from bdr_jax.core.fields import Sizes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.tables import Kind


class Chain(struct.PyTreeNode):
    """The fault that woke last is either live at some site or was cured by some change.

    `live` and `cured` together hold the prior times all the evidence but that of spills. Given its
    site, the kind of a live fault is independent of the edge, which keeps the tables small.
    """

    live: Array  # float32[N, E]
    kind: Array  # float32[N, K], each row summing to 1
    cured: Array  # float32[M, E]
    follows: Array  # float32[N, E]: the chance of a further fault, if there is room downstream
    earlier: Array  # float32[D - 1, M, E]: `cured` at each waking, for each site downstream
    recent: Array  # set of changes since the fault last woke or relapsed
    stage: Array  # int32[]: faults that woke after the first

    @staticmethod
    def start(live: Array, follows: Array, sizes: Sizes) -> "Chain":
        return Chain(
            live=live,
            kind=jnp.full((live.shape[0], len(Kind)), 1 / len(Kind)),
            cured=jnp.zeros((sizes.changes, live.shape[1])),
            earlier=jnp.zeros((sizes.chain_length - 1, sizes.changes, live.shape[1])),
            follows=follows,
            recent=jnp.zeros((), jnp.uint32),
            stage=jnp.zeros((), jnp.int32),
        )

    def times(self, live: Array, cured: Array) -> "Chain":
        """Each factor is a scalar, or has two axes."""
        return self.replace(live=self.live * live, cured=self.cured * cured)

    def normalised(self) -> "Chain":
        scale = 1 / (jnp.sum(self.live) + jnp.sum(self.cured))
        return self.times(scale, scale)

    def with_answer(self, by_edge: Array, by_kind: Array) -> "Chain":
        """The two factors of a likelihood, float32[N + 1, E] and float32[N + 1, K]."""
        kind = self.kind * by_kind[:-1]
        by_site = jnp.sum(kind, axis=1, keepdims=True)
        weighted = self.times(by_edge[:-1] * by_site, by_edge[-1:] * by_kind[-1, 0])
        return weighted.replace(kind=kind / by_site)

    def with_change(self, observation: Observation, executed: Array) -> "Chain":
        """Moves the weight of what the latest change would cure."""
        changes, number = observation.changes, observation.changes.count - 1
        site = changes.component[number]
        cures = bits.unpack(observation.terms.branch_cures[changes.branch[number]], len(Kind))
        is_change = executed & (np.arange(changes.tick.size) == number)
        cured = is_change[:, None] * self.live[site][None] * jnp.sum(self.kind[site] * cures)
        is_site = executed & (np.arange(self.live.shape[0] + 1) == site)
        survives = jnp.where(is_site[:, None] & cures[None], FLOOR, 1)
        return self.with_answer(jnp.ones((is_site.size, 1)), survives).replace(
            cured=self.cured + cured, recent=self.recent | bits.pack(is_change)
        )

    def wake_chance(self, effects: Effects, sites: Array, due: Array, past: Array) -> Array:
        """float32[M, E]: that a new fault lands in the share `due` of a cure's window, none having
        landed in the share `past`. These and the changes' `sites` are all [M]."""
        follows = jnp.where(effects.downstream(sites) != 0, self.follows[sites], 0)
        return follows * due[:, None] / jnp.maximum(1 - follows * past[:, None], 1e-9)

    def woken(self, prior: Prior, effects: Effects, observation: Observation) -> "Chain":
        """The next fault is uniform over what lies downstream of the site that was cured."""
        sites, present = observation.changes.component, observation.present
        downstream = effects.downstream(sites)
        share = self.cured / jnp.maximum(bits.count(downstream), 1)
        anywhere = FLOOR * (self.cured[:1] + self.live) * present[:, None]
        follows = jnp.full_like(self.follows, prior.follows(self.stage + 1))
        is_this = np.arange(len(self.earlier))[:, None, None] == self.stage
        return Chain.start(_spread(share, downstream, anywhere), follows, prior.sizes).replace(
            earlier=jnp.where(is_this, share[None], self.earlier), stage=self.stage + 1
        )


def _spread(share: Array, downstream: bits.Set, live: Array) -> Array:
    """Adds each `share`, float32[M, E], to `live` at the sites in its set `downstream`."""
    sites = np.arange(live.shape[0])[:, None]

    def add(change: Array, live: Array) -> Array:
        return live + jnp.where(bits.has(downstream[change], sites), share[change], 0)

    # Unrolled, a CPU would work `share` out again for every site.
    return jax.lax.fori_loop(0, len(share), add, live, unroll=not on_cpu())
