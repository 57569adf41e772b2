"""What the guide is told of the clock, the chains and an active failure, as numbers near 1."""

import jax.numpy as jnp
from jax import Array

from bdr_agents.lanes import entry, total
from bdr_agents.search.position import CASCADES, Desk, Ground, Hunch
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE


def clock_features(
    ground: Ground, desk: Desk, budget: Array, time: Array, unit: Array
) -> list[Array]:
    changes_left = ground.prior.sizes.changes - desk.changes
    return [
        *(jnp.clip(budget, 0, most) / most for most in (1, 2, 4, 8, 16)),
        *(jnp.clip(time, 0, most) / most for most in (0.6, 1.2, 2.4, 4.8, 9.6)),
        jnp.minimum(ground.terms.surcharge * desk.setbacks / unit, 2),
        jnp.minimum(changes_left, 4) / 4,
        desk.closes > desk.tick,
    ]


def chain_features(
    ground: Ground, desk: Desk, hunch: Hunch, chain: Array, site: Array, round_ticks: Array
) -> list[Array]:
    """Of the chain in question, and then of all the others together."""
    live, masked = total(hunch.site, axis=1), total(hunch.site * hunch.is_masked, axis=1)
    further = ground.prior.follows(hunch.stage + 1)
    to_come = (live * hunch.follows + hunch.waking) * (1 + further)
    below = bits.count(entry(entry(hunch.reach, chain), site)) - 1
    windows = [entry(each, chain) for each in (hunch.relapse_window, hunch.wake_window)]
    spans = (windows[0][0], windows[1][0], windows[1][1])
    own = [entry(each, chain) for each in (live, hunch.waking, to_come, masked)]
    return [
        *own,
        jnp.log(own[0] + 0.003) / 3 + 1,
        entry(hunch.follows, chain) * (below > 0),
        entry(further, chain) * (below > 1),
        jnp.log(1.0 + jnp.maximum(below, 0)) / 2,
        jnp.log(1.0 + bits.count(entry(hunch.below, chain))) * own[1] / 2,
        *(jnp.clip((end - desk.tick) / round_ticks, 0, 2) for end in spans),
        *(
            total(each) - mine
            for each, mine in zip((live, hunch.waking, to_come), own, strict=False)
        ),
    ]


def damaged(ground: Ground, ticks: Array) -> Array:
    """int32[N]: by a new fault at each site, so many ticks after it landed."""
    return entry(ground.damaged, jnp.clip(ticks, 0, CASCADES - 1))


def failure_features(
    ground: Ground, desk: Desk, weights: Array, site: Array, unit: Array
) -> list[Array]:
    """What putting a recovery off would cost, and how many rivals its price would rule out."""
    counts = [damaged(ground, desk.failing + later) for later in (0, 1)] + [ground.damaged[-1]]
    price = desk.has_woken * ground.terms.damage_price / unit
    return [
        *(desk.failing != NONE, desk.has_woken, jnp.clip(desk.failing, 0, 6) / 4),
        *(jnp.minimum(4 * price * total(weights * (each - counts[0])), 3) for each in counts[1:]),
        *(2 * desk.has_woken * total(weights * (each != entry(each, site))) for each in counts),
    ]
