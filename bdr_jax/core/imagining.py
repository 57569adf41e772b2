"""Builds a `State` from observations and a guess at the rest.

It reads no real state and no scenario, so agents may import it.
"""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.fields import Sizes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.rules import sensors
from bdr_jax.core.rules.episode import blank_state, true_reach
from bdr_jax.core.rules.legality import Move, meaning
from bdr_jax.core.rules.observing import table
from bdr_jax.core.rules.tick import counted
from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario
from bdr_jax.core.state import Chains, Counters, Evidence, Queue
from bdr_jax.core.state import State as State
from bdr_jax.core.tables import NONE, Consequence, Reading, Receipt, Status, Verb


class Witnessed(struct.PyTreeNode):
    """The public part of a state that takes all the observations so far to know."""

    evidence: Evidence
    counters: Counters
    epoch: Array  # int32[]


class World(struct.PyTreeNode):
    """A guess at all that the agent cannot see. The fields are those of `Hidden` and `State`."""

    source: Array  # int32[U]: the undocumented edges that have not been found; -1 for none
    target: Array  # int32[U]
    fault_site: Array  # int32[C, D]
    fault_kind: Array  # int32[C, D]
    tolerance: Array  # int32[N]
    chance: Array  # uint32[2]

    cured: Array  # int32[L]
    live: Array  # bool[L]
    masked: Set  # [L]
    damage: Set
    debt: Array  # int32[]
    wrong_decisions: Array  # int32[]

    due: Array  # int32[Q]; -1 for an empty slot
    queued_by: Array  # int32[Q]: the number of the change
    queued_damage: Set  # [Q]
    queued_debt: Array  # int32[Q]

    # For the mechanisms.
    lifted: Array | None = None  # bool[L]
    lies: Array | None = None
    risky: Array | None = None
    seed_site: Array | None = None
    seed_kind: Array | None = None


def nothing_witnessed(sizes: Sizes) -> Witnessed:
    blank = blank_state(sizes)
    return Witnessed(blank.evidence, blank.counters, blank.epoch)


def witnessed(
    before: Witnessed, observation: Observation, landed: Array, sizes: Sizes
) -> tuple[Witnessed, Set, Set]:
    """One tick later, with int32[3] failures `landed`. Also gives the cells that were answered
    anew, and those of them that said yes, as [R] sets."""
    verb, argument = meaning(sizes.space, observation.last_action)
    verb = jnp.where(observation.receipt == Receipt.INVALID, NONE, verb)
    move, ledger = Move(observation.last_action, verb, argument), observation.ledger
    yes = bits.pack(ledger.answers > 0)
    probe_fails = bits.has(yes[Reading.PROBE], argument)
    asked = sensors.cells_asked(observation.terms, sizes.components, verb, argument, probe_fails)
    answer = sensors.Answer(asked, asked & yes, ledger.validation > 0)

    recovers = verb == Verb.RECOVER
    event = (verb == Verb.EXECUTE) | recovers | jnp.any(landed > 0)
    votes = sensors.votes_of(before.evidence, answer, landed[Consequence.NEW_FAULT] > 0)
    tally = table(
        lambda *cells: sensors.tallied(before.evidence.tally, *cells),
        *(sizes.components, votes.yes, votes.no),
    )
    evidence = sensors.aged(sensors.recorded(before.evidence, move, answer), event)
    redundant = observation.receipt == Receipt.REDUNDANT
    counters = counted(before.counters, move, redundant, recovers, would_help=jnp.bool(True))
    new = asked & ~before.evidence.fresh
    return Witnessed(evidence.replace(tally=tally), counters, before.epoch + event), new, new & yes


def imagined_state(
    world: World,
    observation: Observation,
    seen: Witnessed,
    documented: Set,
    found: Set,
    sizes: Sizes,
) -> State:
    """Of a running episode. `documented` and `found` are the known edges, as [N] sets."""
    size, unknown = sizes.components, jnp.int32(NONE)
    starts_here = world.source[None] == np.arange(size)[:, None]
    guessed = bits.union(bits.when(starts_here, bits.only(world.target, size)[None]))
    scenario = Scenario(
        Public(
            graphs.stored(documented, sizes.documented_edges),
            observation.tolerance_hint,
            observation.terms,
        ),
        Hidden(
            graphs.stored(found | guessed, sizes.undocumented_edges),
            *(world.fault_site, world.fault_kind, world.tolerance, world.chance),
            *(world.lies, world.risky),
        ),
        Labels(unknown, unknown, unknown),
    )
    return State(
        scenario=scenario,
        reach=true_reach(scenario),
        tick=observation.tick,
        spent=observation.terms.budget - observation.budget_left,
        status=jnp.int32(Status.RUNNING),
        epoch=seen.epoch,
        last_action=observation.last_action,
        receipt=observation.receipt,
        damage=world.damage,
        debt=world.debt,
        evidence=seen.evidence,
        plan=observation.plan,
        changes=observation.changes,
        failures=observation.failures,
        chains=Chains(world.cured, world.live, world.masked, world.seed_site, world.seed_kind),
        queue=_queue(world, observation),
        counters=seen.counters.replace(wrong_decisions=world.wrong_decisions),
    )


def _queue(world: World, observation: Observation) -> Queue:
    changes, spills = observation.changes, (0, len(world.due) - len(world.live))
    relapses = world.live if world.lifted is None else world.live | world.lifted
    of_chains = jnp.where(relapses, Consequence.RELAPSE, Consequence.NEW_FAULT)
    types = jnp.pad(of_chains, spills, constant_values=Consequence.SPILL.value).astype(np.int32)
    own = len(world.fault_site)
    woken = world.fault_site[np.arange(own), world.cured[:own]]
    woken = woken if world.seed_site is None else jnp.append(woken, world.seed_site)
    sites = jnp.where(
        types == Consequence.NEW_FAULT, jnp.pad(woken, spills), changes.component[world.queued_by]
    )
    is_used = world.due != NONE
    is_seed = (types == Consequence.NEW_FAULT) & (np.arange(len(types)) >= own)
    return Queue(
        due=world.due,
        type=jnp.where(is_used, types, NONE),
        site=jnp.where(is_used, sites, NONE),
        cause=jnp.where(is_used & ~is_seed, changes.tick[world.queued_by], NONE),
        damage=bits.when(is_used, world.queued_damage),
        debt=is_used * world.queued_debt,
    )
