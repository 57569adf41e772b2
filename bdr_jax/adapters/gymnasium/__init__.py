"""The game for Gymnasium. Importing this registers `BDR-v1`, and an id for each frontier tier."""

from bdr_jax.errors import require

require("gymnasium")

import gymnasium  # noqa: E402

from bdr_jax.adapters.gymnasium.single import GymnasiumEnv  # noqa: E402
from bdr_jax.adapters.gymnasium.vector import GymnasiumVectorEnv  # noqa: E402
from bdr_jax.adapters.ids import OPTIONS_BY_ID  # noqa: E402

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv"]

for _id, _options in OPTIONS_BY_ID.items():
    if _id not in gymnasium.registry:
        gymnasium.register(
            _id,
            entry_point=f"{__name__}:GymnasiumEnv",
            vector_entry_point=f"{__name__}:GymnasiumVectorEnv",
            kwargs=dict(_options),
        )
