"""The script of release 0.1, whose scores papers may quote. Its play must never change."""

from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.script import Script
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import Reading


class ReleasedScript(Script):
    """It counts in alarms, whatever the error rates. It sets every choice, so none can drift."""

    edge: float = 0.0
    ruled_out: float = 50.0
    traces: bool = False
    walks: bool = True
    splits: bool = False
    inspects: bool = True
    probes: bool = True
    lead: float = 4.0
    looks: bool = True
    broad: bool = True
    stake: float = 1.0
    margin: int = -1
    validates: bool = True
    recheck: float = 3.0

    def scores(self, observation: Observation, tally: Array, reach: Array) -> Array:
        alarms = tally[Reading.ALARM] + 2 * tally[Reading.METRICS]
        return matmul(reach, alarms) + 5 * tally[Reading.PROBE] + 2 * tally[Reading.COMPONENT]
