"""The JAX core and the NumPy reference behind one face, for episodes worked out by hand."""

import jax
import numpy as np
import pytest

from bdr_jax.reference.game import Game
from bdr_jax.reference.views import snapshot
from handmade import (
    make_env,
    numbers,
)


class Episode:
    """Either engine behind one face. `episode["state.queue.due"]` gives plain Python values."""

    def do(self, *actions):
        self.rewards += [self._step(action) for action in numbers(self.env, actions)]
        return self

    def __getitem__(self, path):
        value = self._frame()
        for name in path.split("."):
            value = value[name] if isinstance(value, dict) else getattr(value, name)
        return value if isinstance(value, dict) else np.asarray(value).tolist()

    def allows(self, action):
        return self["action_mask"][self.env.action_names.index(action)]

    def queued(self):
        """(due, type, site, cause) by slot."""
        columns = [self[f"state.queue.{name}"] for name in ("due", "type", "site", "cause")]
        entries = enumerate(zip(*columns, strict=True))
        return {slot: entry for slot, entry in entries if entry[0] != -1}

    def answers(self, reading):
        return self["observation.ledger.answers"][reading]

    def reports(self, *names):
        return tuple(self["report"][name] for name in names)


class CoreEpisode(Episode):
    def __init__(self, scenario, **settings):
        self.env, self.rewards = make_env(**settings), []
        self.state, self.timestep = self.env.reset(jax.device_put(scenario))

    def _step(self, action):
        self.state, self.timestep = self.env.step(self.state, action)
        return float(self.timestep.reward)

    def _frame(self):
        report = self.env.report(self.state).to_dict()
        return vars(self.timestep) | {"state": self.state, "report": report}


class ReferenceEpisode(Episode):
    def __init__(self, scenario, **settings):
        self.env, self.rewards = make_env(**settings), []
        self.game = Game(self.env, scenario)

    def _step(self, action):
        return self.game.step(action)

    def _frame(self):
        game = self.game
        return {
            "state": snapshot(game),
            "observation": game.observation(),
            "action_mask": game.mask(),
            "terminated": game.terminated,
            "truncated": game.truncated,
            "report": game.report(),
        }


def near(value):
    return pytest.approx(value, abs=1e-6)
