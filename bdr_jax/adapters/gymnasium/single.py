"""One episode at a time, as a `gymnasium.Env`."""

import copy
import operator
from typing import Any

import gymnasium
import jax
import numpy as np
from jax import Array

from bdr_jax.adapters.gymnasium import forks, shared
from bdr_jax.adapters.gymnasium.compiled import compiled_game
from bdr_jax.core.env import Env, checked_for
from bdr_jax.core.ops.chance import next_keys
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.errors import InputError
from bdr_jax.limits import OneOf, check_count
from bdr_jax.scenarios.lookup import TierLike, batch_source
from bdr_jax.scenarios.secret import load_secret
from bdr_jax.scenarios.splits import MAX_SEED, SPLITS, drawer

_SPLITS = tuple(split for split in SPLITS if split != "public")


class GymnasiumEnv(gymnasium.Env):
    """Takes the arguments of `bdr_jax.make_batched`, and `flat` for one vector of floats."""

    metadata = shared.METADATA

    def __init__(
        self,
        tier: TierLike | Env | Pool = "hard",
        *,
        flat: bool = False,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        shared.check_render_mode(render_mode)
        self.flat, self.render_mode = flat, render_mode
        self.metadata = copy.deepcopy(shared.METADATA)  # Vector environments write to it.
        if spaces := forks.stand_in_spaces():
            self.observation_space, self.action_space = spaces
            return
        self._games, self._source = batch_source(tier, **options)
        self.game = self._games[0]
        self.observation_space = shared.observation_space(self.game, flat)
        self._num_actions = self.game.num_actions
        self.action_space = gymnasium.spaces.Discrete(self._num_actions)
        forks.keep_spaces(self)
        self._names = tuple(getattr(self.observation_space, "spaces", ()))
        self._compiled = compiled_game(self.game, flat)
        self._state: Array | None = None
        self._key = np.zeros(2, np.uint32)
        self._keyed_by: np.random.Generator | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`options` may hold a `scenario`, or a `split` and an `index` into it.

        With those two, `train_seed` is a sweep's seed, and `scenario_id` picks a file's system.
        """
        forks.check_usable()
        scenario = self._chosen(options) if options else None
        super().reset(seed=seed)
        if self._keyed_by is self.np_random:
            self._key = next_keys(self._key, np.True_)
        else:
            self._key, self._keyed_by = shared.first_key(self.np_random), self.np_random
        begun = (
            self._compiled.reset(scenario)
            if scenario
            else self._compiled.draw(self._source, self._key)
        )
        observation, *_, info = self._entered(*begun)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """An action that is masked takes its tick and is counted, as in the core."""
        state = self._running()
        return self._entered(*self._compiled.step(state, self._checked(action)))

    def action_masks(self) -> np.ndarray:
        """bool[A]."""
        self._running()
        return self._mask != 0

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        state = self._running()
        seen = jax.device_get(self._compiled.observed(state))
        return shared.rendered(self._games, seen, self.render_mode)

    def _running(self) -> Array:
        forks.check_usable()
        if self._state is None:
            raise shared.needs_reset()
        return self._state

    def _checked(self, action: Any) -> int:
        try:
            number = operator.index(action)
        except TypeError:
            number = -1
        if isinstance(action, bool) or not 0 <= number < self._num_actions:
            most = self._num_actions - 1
            raise InputError(f"action: expected a whole number from 0 to {most}, got {action!r}")
        return number

    def _entered(self, state: Array, record: Array) -> tuple[Any, float, bool, bool, dict]:
        parts = np.ndarray((), self._compiled.layout, np.array(record))
        self._state, self._mask = state, parts["action_mask"].copy()
        terminated, truncated = bool(parts["terminated"]), bool(parts["truncated"])
        info: dict[str, Any] = {"action_mask": self._mask.copy()}
        if terminated or truncated:
            info["report"] = self._compiled.report(parts).to_dict()
        observation = parts["flat"] if self.flat else {name: parts[name] for name in self._names}
        return observation, float(parts["reward"]), terminated, truncated, info

    def _chosen(self, options: dict[str, Any]) -> Scenario:
        shared.check_options(options, ("scenario", "split", "index", "train_seed", "scenario_id"))
        if set(options) == {"scenario"}:
            return checked_for(self.game, options["scenario"])
        if set(options) - {"train_seed", "scenario_id"} != {"split", "index"}:
            raise InputError("options: give either a scenario, or both a split and an index")
        split, index = options["split"], options["index"]
        if split not in _SPLITS:
            raise InputError(f"split: unknown split {split!r}; choose from {', '.join(_SPLITS)}")
        index = check_count("index", index, least=0)
        seed = check_count("train_seed", options.get("train_seed", 0), least=0, most=MAX_SEED)
        game = self._system(options["scenario_id"]) if "scenario_id" in options else self.game
        draw = drawer(game, split, seed, load_secret() if split == "hidden" else None)
        return row(jax.device_get(draw(np.array([index])).scenarios), 0)

    def _system(self, scenario_id: str) -> Env:
        systems = {game.scenario_id: game for game in self._games if isinstance(game, ScenarioEnv)}
        if not systems:
            raise InputError("scenario_id: this environment is not from a scenario file")
        return systems[OneOf(tuple(systems), "id").check("scenario_id", scenario_id)]
