"""What the generator draws differently with order, and what it adds with traits."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import Draws, below
from bdr_jax.core.tables import LIARS, NONE, ComponentClass


def draw_ordered_chains(
    knobs: Knobs, present: Set, first_site: Array, cascades: Array, reach: Set, draws: Draws
) -> Array:
    """int32[C, D]. No two faults share a site, and a later one lies above or below the last."""
    related = reach | graphs.transposed(reach)  # Each with all that is above or below it.
    sites = [_first_sites(knobs, present, first_site, reach, related, draws)]
    free = present
    for site in sites[0]:
        free &= ~bits.only(site, len(reach))
    for stage in range(1, knobs.chain_length):
        chance = knobs.second_fault_chance if stage == 1 else knobs.further_fault_chance
        sites.append([])
        for chain, last in enumerate(sites[-2]):
            follows = draws.happens(chance) | (cascades & ((chain, stage) == (0, 1)))
            near = free & related[last]
            choices = bits.when(follows & (last != NONE), bits.where(near == 0, free, near))
            sites[-1].append(draws.member(choices))
            free &= ~bits.only(sites[-1][-1], len(reach))
    return jnp.stack([jnp.stack(chain) for chain in zip(*sites, strict=True)])


def _first_sites(
    knobs: Knobs, present: Set, first_site: Array, reach: Set, related: Set, draws: Draws
) -> list[Array]:
    """A stack, in which each site is above or below each other, and then sites that stand apart.

    Those are unrelated to the stack's lowest site and to each other, so they make it no deeper.
    """
    assert knobs.order_depth is not None
    size, depth = len(reach), draws.within(knobs.order_depth)
    sites, free = [first_site], present & ~bits.only(first_site, size)
    lowest = first_site
    in_line = near = related[first_site]
    for chain in range(1, knobs.num_chains):
        stacks = (chain < depth) & (free & in_line != 0)
        site = draws.member(free & bits.where(stacks, in_line, ~near))
        its_own = bits.when(site != NONE, related[site])
        sinks = stacks & bits.has(reach[lowest], site)
        lowest = jnp.where(sinks, site, lowest)
        near = bits.where(sinks, its_own, near | bits.when(~stacks, its_own))
        in_line = bits.when(stacks, in_line & its_own)
        free &= ~bits.only(site, size)
        sites.append(site)
    return sites


def draw_classes(size: int, draws: Draws) -> Array:
    """int32[N]."""
    return below(draws.words((size,)), len(ComponentClass))


def draw_traits(knobs: Knobs, draws: Draws) -> dict[str, Array]:
    """By their names in `Hidden`."""
    assert knobs.trait_chances is not None
    assert knobs.possible_traits is not None
    shape = (len(ComponentClass),)
    drawn, goes_on = jnp.zeros(shape, np.uint32), jnp.ones(shape, bool)
    for turn in range(len(knobs.trait_chances)):
        left = knobs.possible_traits & ~drawn
        goes_on &= draws.happens(knobs.trait_chances[turn], shape) & (left != 0)
        trait = bits.nth(left, below(draws.words(shape), bits.count(left)))
        drawn |= bits.when(goes_on, bits.only(trait))
    lies = jnp.zeros_like(drawn)
    for trait_number, row in enumerate(LIARS):
        lies |= bits.when(bits.has(drawn, trait_number), bits.only(row))
    return {"lies": lies, "risky": drawn >> len(LIARS)}
