"""`make` and `make_batched` for users: those of the core, which also take files."""

from pathlib import Path
from typing import Any

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.evaluation.sources import generated_environment, single_environment


def make(
    tier: str | Path | Config = "hard",
    *,
    observation: str = "ledger",
    reward: str = "progress",
    discount: float = 0.99,
    max_steps: int | None = None,
    **knobs: Any,
) -> Env:
    """The game in a tier (`easy`, `medium`, `hard`, `very_hard`) or with a config of your own.

    `tier` may also be the path of a config file, the id of a public scenario, or the path of a
    scenario file; `FILE#ID` picks one scenario of several. A scenario gives a `ScenarioEnv`.

    `discount` shapes the reward and must be the learner's. `max_steps` truncates episodes before
    their deadline. Any other keyword changes a field of the config.
    """
    return single_environment(
        tier,
        observation=observation,
        reward=reward,
        discount=discount,
        max_steps=max_steps,
        **knobs,
    )


def make_batched(
    tier: str | Path | Config = "hard",
    num_envs: int = 4096,
    *,
    packed: bool = False,
    **options: Any,
) -> BatchedEnv:
    """A batch of the game that `make(tier, **options)` gives, for a tier, a config or its file.

    With `packed`, observations take about a third of the bytes, and `unpack` restores them.
    Scenario files and public scenarios are refused: they are for evaluation, not for training.
    """
    return BatchedEnv(generated_environment(tier, **options), num_envs, packed)
