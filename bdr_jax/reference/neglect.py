"""Fuses and the faults that they seed: "Neglect" in `docs/rules.md`."""

from bdr_jax.core.tables import NONE, Channel, Consequence, Kind, Sowing
from bdr_jax.reference.chance import below, word
from bdr_jax.reference.state import Chain, Entry, GameState
from bdr_jax.reference.world import Fault


def put_out(game: GameState) -> None:
    """Drop the seed of each fault that has been cured or lifted."""
    for slot, chain in _with_seed_slots(game):
        if not chain.live and slot in game.queue and game.queue[slot].cause == NONE:
            del game.queue[slot]
            game.chains[slot] = Chain([], live=False)


def light(game: GameState) -> None:
    """Queue a seed for each live fault whose chain has none, and has had none."""
    world = game.world
    for slot, chain in _with_seed_slots(game):
        if not chain.live or game.chains[slot].faults:
            continue
        taken = {fault.site for faults in world.chains for fault in faults}
        free = sorted(world.reach(chain.current.site) - taken)
        if not free:
            continue
        index = (slot - len(world.chains)) * len(world.fault_site[0]) + chain.cured
        words = {each: word(world.chance, each, Channel.FAULT_DELAY, index) for each in Sowing}
        seed = Fault(
            free[below(words[Sowing.SITE], len(free))], below(words[Sowing.KIND], len(Kind))
        )
        shortest, longest = world.fuse
        game.chains[slot] = Chain([seed], live=False, lit=game.tick)
        game.queue[slot] = Entry(
            due=game.tick + shortest + below(words[Sowing.FUSE], longest - shortest + 1),
            type=Consequence.NEW_FAULT,
            site=seed.site,
            cause=NONE,
            damage=frozenset({seed.site}),
            debt=world.seed_penalty,
        )


def _with_seed_slots(game: GameState) -> list[tuple[int, Chain]]:
    """Each of the scenario's chains after the slot of its seed; none if neglect is off."""
    own = game.own_chains
    return list(enumerate(own, start=len(own))) if game.world.mechanisms.neglect else []
