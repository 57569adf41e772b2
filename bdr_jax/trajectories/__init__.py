"""Episodes as self-contained, checkable JSON Lines files: `docs/trajectories.md`."""

from bdr_jax.trajectories.files import read_trajectories, trajectory_writer, write_trajectories
from bdr_jax.trajectories.trajectory import Trajectory, record

__all__ = ["Trajectory", "read_trajectories", "record", "trajectory_writer", "write_trajectories"]
