"""`make` and `make_batched` for users: those of the core, which also take files."""

from pathlib import Path
from typing import Any

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.sources.pool import Pool
from bdr_jax.scenarios.lookup import batch_source, single_environment


def make(
    tier: str | Path | Config = "hard",
    *,
    observation: str = "ledger",
    reward: str = "progress",
    discount: float = 0.99,
    max_steps: int | None = None,
    **knobs: Any,
) -> Env:
    """The game in a tier, such as `easy`, `hard` or `frontier`, or with a config of your own.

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
    tier: str | Path | Config | Env | Pool = "hard",
    num_envs: int = 4096,
    *,
    packed: bool = False,
    **options: Any,
) -> BatchedEnv:
    """A batch of the game that `make(tier, **options)` gives, which resets by itself.

    `tier` may also be a `Pool`, an `Env`, whose `generate` is then used, or a file of several
    scenarios. With `packed`, observations take about a third of the bytes, and `unpack` restores
    them.
    """
    envs, source = batch_source(tier, **options)
    return BatchedEnv(envs[0], num_envs, packed, source)
