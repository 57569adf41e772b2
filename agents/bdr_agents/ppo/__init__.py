"""PPO with masked actions. `bdr_jax.training` runs it on the game."""
