"""Trains sb3-contrib's MaskablePPO on `easy`, unaided: `python examples/maskable_ppo.py [SEED]`.

It needs `pip install sb3-contrib`, which brings in PyTorch. The algorithm is the library's own.
The network is not its `MlpPolicy`, which would have to learn each component separately.
"""

import json
import math
import sys
from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor, nn

import bdr_jax
from bdr_agents import Agent, graph_features

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
STEPS, NUM_ENVS, DISCOUNT = 6_000_000, 256, 0.99

batch = bdr_jax.make_batched("easy", NUM_ENVS, reward="evidence", discount=DISCOUNT)
VERBS = [name.partition("(")[0] for name in batch.action_names]
DISTINCT_VERBS = list(dict.fromkeys(VERBS))


@jax.jit
def features(observation: bdr_jax.Observation) -> dict[str, jax.Array]:
    return dict(vars(graph_features(observation)))


class Batched(VecEnv):
    """`make_batched` behind SB3's own interface, many times faster than `DummyVecEnv`."""

    def __init__(self) -> None:
        self.advance = jax.jit(batch.step)
        boxes = {k: spaces.Box(-np.inf, np.inf, v.shape[1:]) for k, v in self.reset().items()}
        super().__init__(NUM_ENVS, spaces.Dict(boxes), spaces.Discrete(len(VERBS)))

    def shown(self) -> dict[str, np.ndarray]:
        return jax.tree.map(np.array, features(self.last.observation))

    def reset(self) -> dict[str, np.ndarray]:
        self.state, self.last = batch.reset(jax.random.key(SEED))
        return self.shown()

    def step_async(self, actions: np.ndarray) -> None:
        self.state, self.last = self.advance(self.state, actions.astype(np.int32))

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, ended = np.array(self.last.reward), np.array(self.last.terminated)
        return self.shown(), rewards, ended, [{} for _ in range(NUM_ENVS)]

    def env_method(self, name: str, *_: Any, **__: Any) -> Any:
        return {"action_masks": np.array(self.last.action_mask)}[name]

    def get_attr(self, name: str, indices: Any = None) -> list[None]:
        return [None] * NUM_ENVS

    def set_attr(self, name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(f"the batch has no {name} to set")

    def env_is_wrapped(self, wrapper: Any, indices: Any = None) -> list[bool]:
        return [False] * NUM_ENVS

    def close(self) -> None:
        """Arrays need no closing."""


class Shared(BaseFeaturesExtractor):
    """Treats every component alike. It returns the logits, and then a summary for the critic."""

    def __init__(self, space: spaces.Dict) -> None:
        super().__init__(space, features_dim=len(VERBS) + 64)
        widths = {name: box.shape[-1] for name, box in space.items()}
        self.system, self.summary = nn.Linear(widths["system"], 64), nn.Linear(128, 64)
        self.local, self.context = nn.Linear(widths["components"], 32), nn.Linear(64, 32)
        self.mixed, self.advice = nn.Linear(32, 32), nn.Linear(64, 32)
        self.heads = nn.ModuleDict(
            {
                "verb": nn.Linear(64, len(DISTINCT_VERBS)),
                "suspect": nn.Linear(64, len(DISTINCT_VERBS)),
                "component": nn.Linear(32, len(DISTINCT_VERBS)),
                "select_branch": nn.Linear(64, widths["branches"]),
                "select_strategy": nn.Linear(64, widths["strategies"]),
            }
        )
        for weights in self.heads.parameters():
            nn.init.normal_(weights, std=0.003)

    def forward(self, seen: dict[str, Tensor]) -> Tensor:
        system = self.system(seen["system"]).relu()
        local = (self.local(seen["components"]) + self.context(system)[:, None]).relu()
        at_suspect = (local * seen["suspect"][..., None]).sum(1)
        summary = self.summary(torch.cat([system, at_suspect, local.max(1).values], -1)).relu()

        by_verb = self.heads["verb"](summary)[..., None].unbind(1)
        local = (self.mixed(local) + self.advice(summary)[:, None]).relu()
        on_suspect = self.heads["suspect"](summary)[:, None] * seen["suspect"][..., None]
        by_component = self.heads["component"](local) + on_suspect - math.log(local.shape[1])
        options = {"select_branch": seen["branches"], "select_strategy": seen["strategies"]}
        blocks = []
        for verb, logit, logits in zip(
            DISTINCT_VERBS, by_verb, by_component.unbind(2), strict=True
        ):
            if verb in options:
                blocks.append(logit + (options[verb] * self.heads[verb](summary)[:, None]).sum(-1))
            elif VERBS.count(verb) > 1:
                blocks.append(logit + logits)
            else:  # A new policy must not end its episodes before it has tried a change.
                blocks.append(logit - 2.0 * (verb == "final_verify"))
        return torch.cat([*blocks, summary], -1)


class Logits(nn.Module):
    def forward(self, extracted: Tensor) -> Tensor:
        return extracted[:, : len(VERBS)]


model = MaskablePPO(
    "MultiInputPolicy",
    Batched(),
    n_steps=32,
    batch_size=1024,
    n_epochs=1,
    learning_rate=lambda remaining: 4e-3 * max(remaining, 0),
    gamma=DISCOUNT,
    gae_lambda=0.95,
    policy_kwargs={
        "features_extractor_class": Shared,
        "net_arch": {"pi": [], "vf": [64]},
        "ortho_init": False,
    },
    seed=SEED,
)
model.policy.action_net = Logits()


def explore_less(*_: Any) -> bool:
    """SB3 has no schedule for the entropy bonus, so this callback lowers it."""
    model.ent_coef = 0.06 * (1 - 0.9 * model.num_timesteps / STEPS)
    return True


model.learn(STEPS, callback=explore_less)


def act(memory: Any, observation: Any, mask: np.ndarray, key: Any) -> tuple[Any, int]:
    seen = jax.tree.map(np.array, features(observation))
    return memory, int(model.predict(seen, action_masks=np.array(mask))[0])


for name, agent in {"maskable_ppo": Agent(act, jittable=False), "blind": "blind"}.items():
    result = bdr_jax.sweep(agent, "easy", episodes=1024, regret=0)
    figures = {field: result[field] for field in ("success_rate", "success_interval")}
    print(json.dumps({"agent": name, **figures}))
