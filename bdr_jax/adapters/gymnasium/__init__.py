"""The game for Gymnasium. Importing this registers `BDR-v1`."""

from bdr_jax.errors import require

require("gymnasium")

import gymnasium  # noqa: E402

from bdr_jax.adapters.gymnasium.single import GymnasiumEnv  # noqa: E402
from bdr_jax.adapters.gymnasium.vector import GymnasiumVectorEnv  # noqa: E402

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv"]

if "BDR-v1" not in gymnasium.registry:
    gymnasium.register(
        "BDR-v1",
        entry_point=f"{__name__}:GymnasiumEnv",
        vector_entry_point=f"{__name__}:GymnasiumVectorEnv",
    )
