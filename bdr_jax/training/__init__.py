"""Runs the PPO of `bdr_agents` on the game: devices, curricula, checkpoints and logs."""
