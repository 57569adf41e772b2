"""The rewards and the shaping potentials: "Rewards" in `docs/rules.md`."""

from bdr_jax.core import tables
from bdr_jax.core.tables import NONE, Receipt, Status
from bdr_jax.reference.state import GameState


def sparse(game: GameState) -> float:
    """For the tick that has just been played."""
    config, world = game.env.config, game.world
    reward = -config.tick_weight / world.deadline
    if game.receipt == Receipt.INVALID:
        reward -= config.invalid_weight / world.deadline
    if game.status == Status.SUCCESS:
        reward += 1 - config.cost_weight * game.spent / world.budget
    return reward


def beyond_sparse(game: GameState, proven_cures: int) -> float:
    """What `evidence` adds for a tick that proved so many cures, before any shaping."""
    if game.env.reward_mode != "evidence":
        return 0.0
    tick_charge = game.env.config.tick_weight / game.world.deadline
    charges_due = tick_charge * game.tick if game.status == Status.SUCCESS else 0.0
    return tables.PROVEN_CURE_BONUS * proven_cures + tick_charge - charges_due


def potential(game: GameState) -> float:
    """P under `progress` and `evidence`, G under `guided`, and 0 under `sparse`."""
    mode = game.env.reward_mode
    if mode == "sparse" or game.terminated:
        return 0.0
    counters = game.counters
    points = min(counters.new_queries, tables.MAX_PAID_QUERIES)
    points += tables.POINTS_PER_MILESTONE * min(counters.planning_depth, tables.MAX_PAID_MILESTONES)
    if mode == "guided":
        points += _guidance(game)
    return points / 100


def _guidance(game: GameState) -> int:
    points = tables.POINTS_PER_CURE * sum(chain.cured for chain in game.own_chains)
    kinds_at_suspect = {fault.kind for fault in game.live_faults() if fault.site == game.suspect}
    if kinds_at_suspect:
        points += tables.POINTS_FOR_RIGHT_SITE
    fits = game.branch != NONE and kinds_at_suspect & game.world.branches[game.branch].cures
    if fits and not game.is_buried(game.suspect):
        points += tables.POINTS_FOR_RIGHT_BRANCH
    return points
