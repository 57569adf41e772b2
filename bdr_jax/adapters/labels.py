"""What a rendering calls the components of the system that it shows."""

from collections.abc import Sequence

import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.tables import DOCUMENTED
from bdr_jax.reference.world import World
from bdr_jax.trajectories.environment import given_names, own_size


def labels(games: Sequence[Env], seen: Observation) -> list[str]:
    """A number for each component that is not padding, with its name if that is known.

    An observation does not say which of a file's systems it is of, so its graph has to tell.
    """
    count = own_size(seen.terms, len(seen.graph))
    fitting = games if len(games) == 1 else [game for game in games if _has_graph(game, seen)]
    choices = {names for game in fitting if (names := given_names(game, count))}
    if len(choices) != 1:
        return [str(c) for c in range(count)]
    return [f"{c} {name}" for c, name in enumerate(choices.pop())]


def _has_graph(game: Env, seen: Observation) -> bool:
    return isinstance(game, ScenarioEnv) and np.array_equal(
        World(game.template.given).documented_cells != 0, seen.graph == DOCUMENTED
    )
