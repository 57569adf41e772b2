"""Episodes as self-contained, checkable JSON Lines files: `docs/trajectories.md`."""

from bdr_jax.trajectories.reader import read_trajectories
from bdr_jax.trajectories.trajectory import Trajectory, record
from bdr_jax.trajectories.writer import trajectory_writer, write_trajectories

__all__ = ["Trajectory", "read_trajectories", "record", "trajectory_writer", "write_trajectories"]
