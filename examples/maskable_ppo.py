"""Trains sb3-contrib's MaskablePPO on `easy`, unaided: `python examples/maskable_ppo.py [SEED]`.

It needs `pip install sb3-contrib`, which brings in PyTorch.
"""

import json
import sys
from typing import Any

import gymnasium
import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecEnv

import bdr_jax
from bdr_agents import Agent

STEPS, NUM_ENVS, DISCOUNT = 12_000_000, 256, 0.99


class Batched(VecEnv):
    """Our vector environment behind SB3's own interface, many times faster than `DummyVecEnv`."""

    def __init__(self, envs: Any) -> None:
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        observations, self.info = self.envs.reset(seed=self._seeds[0])
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, _, self.info = self.envs.step(self.actions)
        return observations, rewards, terminated, [{} for _ in range(self.num_envs)]

    def env_method(self, name: str, *_: Any, **__: Any) -> Any:
        return {"action_masks": self.info["action_mask"].astype(bool)}[name]

    def get_attr(self, name: str, indices: Any = None) -> list[None]:
        return [None] * self.num_envs

    def set_attr(self, name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(f"the batch has no {name} to set")

    def env_is_wrapped(self, wrapper: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self.envs.close()


envs = gymnasium.make_vec(
    "bdr_jax.adapters.gymnasium:BDR-v1",
    num_envs=NUM_ENVS,
    tier="easy",
    flat=True,
    reward="evidence",
    discount=DISCOUNT,
    autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP,
)
model = MaskablePPO(
    "MlpPolicy",
    Batched(envs),
    n_steps=32,
    batch_size=1024,
    n_epochs=2,
    learning_rate=lambda remaining: 2e-3 * remaining,
    gamma=DISCOUNT,
    gae_lambda=0.95,
    ent_coef=0.02,
    seed=int(sys.argv[1]) if len(sys.argv) > 1 else 0,
)
model.learn(STEPS)
game = bdr_jax.make("easy")


def act(memory: Any, observation: Any, mask: np.ndarray, key: Any) -> tuple[Any, int]:
    seen = np.concatenate([game.flatten(observation), mask])
    return memory, int(model.predict(seen, action_masks=mask)[0])


agents = {"maskable_ppo": Agent(act, jittable=False), "blind": "blind"}
for name, agent in agents.items():
    result = bdr_jax.sweep(agent, "easy", episodes=4096, regret=0)
    figures = {field: result[field] for field in ("success_rate", "success_interval")}
    print(json.dumps({"agent": name, **figures}))
