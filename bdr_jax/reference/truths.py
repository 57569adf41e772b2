"""What each sensor would say of component `c` if it never erred, by the sensor's name."""

from bdr_jax.reference.state import GameState


def metrics(game: GameState, c: int) -> bool:
    return c in game.symptoms()


def component(game: GameState, c: int) -> bool:
    showing = game.symptoms()
    # In a cycle, a site's dependencies show its own fault, which does not explain it away.
    others = showing - game.world.reach(c) if probe(game, c) else showing
    return c in showing and not any(c in game.world.documented[other] for other in others)


def probe(game: GameState, c: int) -> bool:
    return any(fault.site == c for fault in game.exposed_faults())


def dependency(game: GameState, c: int) -> bool:
    undocumented = game.world.undocumented
    return bool(undocumented[c]) or any(c in dependants for dependants in undocumented)
