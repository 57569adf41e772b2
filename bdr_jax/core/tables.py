"""Names and constants of the game, shared by the JAX core and the NumPy reference."""

from enum import IntEnum

from bdr_jax.limits import OneOf, Real

TASK_ID = "branching-decision-recovery-v1"

MAX_COMPONENTS = 32  # A set of components is one uint32.
MAX_AMOUNT = 255  # The widest range that one draw covers.
MAX_TOTAL = 10_000  # Of the budget and of the deadline.
NONE = -1

# The cells of a graph.
DOCUMENTED = 1
UNDOCUMENTED = 2

OBSERVATION_MODES = ("ledger", "stream", "full")
REWARD_MODES = ("progress", "sparse", "guided")
OBSERVATION_MODE = OneOf(OBSERVATION_MODES, "mode")
REWARD_MODE = OneOf(REWARD_MODES, "mode")
DISCOUNT = Real(most=1, positive=True)


class Named(IntEnum):
    """An integer code with a lower-case name for files and messages."""

    @property
    def label(self) -> str:
        return self.name.lower()

    @classmethod
    def labels(cls) -> tuple[str, ...]:
        return tuple(member.label for member in cls)


class Verb(Named):
    """What an action does, in the order of the action space. The first seven are sensors."""

    INSPECT_SYSTEM = 0
    INSPECT_METRICS = 1
    INSPECT_COMPONENT = 2
    INSPECT_HISTORY = 3
    PROBE_STATE = 4
    INSPECT_DEPENDENCY = 5
    QUERY_VALIDATION = 6
    FORM_HYPOTHESIS = 7
    SELECT_BRANCH = 8
    SELECT_STRATEGY = 9
    EXECUTE = 10
    WAIT = 11
    RECOVER = 12
    REPLAN = 13
    FINAL_VERIFY = 14


NUM_SENSORS = 7
COMPONENT_VERBS = (
    Verb.INSPECT_METRICS,
    Verb.INSPECT_COMPONENT,
    Verb.INSPECT_HISTORY,
    Verb.PROBE_STATE,
    Verb.INSPECT_DEPENDENCY,
    Verb.FORM_HYPOTHESIS,
)


class Reading(Named):
    """The rows of the evidence ledger. The first six have the number of their sensor."""

    ALARM = 0
    METRICS = 1
    COMPONENT = 2
    HISTORY = 3
    PROBE = 4
    DEPENDENCY = 5
    PROBE_KIND = 6


EVIDENCE = tuple(Reading)[: Reading.PROBE_KIND]  # What a branch or strategy can require.


class Kind(Named):
    BAD_RELEASE = 0
    CONFIGURATION_DRIFT = 1
    RESOURCE_EXHAUSTION = 2
    BROKEN_LINK = 3


# The true answers of the two kind sensors at a fault's site, by kind.
HISTORY_BIT = (True, True, False, False)
PROBE_BIT = (False, True, False, True)


class Family(Named):
    DEPENDENCY = 0
    CONFIGURATION = 1
    CASCADE = 2


class Topology(Named):
    LINEAR = 0
    FAN_OUT = 1
    DIAMOND = 2
    LAYERED = 3
    RANDOM = 4


class Consequence(Named):
    RELAPSE = 0
    SPILL = 1
    NEW_FAULT = 2


class Status(Named):
    RUNNING = 0
    SUCCESS = 1
    FAILED_VALIDATION = 2
    OUT_OF_BUDGET = 3
    TIMEOUT = 4


class Receipt(Named):
    """How the last action was taken."""

    NO_ACTION = 0
    ACCEPTED = 1
    REDUNDANT = 2
    INVALID = 3


class Milestone(Named):
    """The steps of the loop. Each adds to the planning depth once a round."""

    EVIDENCE = 0
    HYPOTHESIS = 1
    BRANCH = 2
    STRATEGY = 3
    CHANGE = 4
    RECOVERY = 5
    REPLAN = 6


class Channel(Named):
    """Streams of hidden chance, after the seven that have the number of their `Reading`."""

    VALIDATION = 7
    FAULT_DELAY = 8
    SPILL_DELAY = 9


# The shaping potential, in points of 0.01.
POINTS_PER_MILESTONE = 2
MAX_PAID_MILESTONES = 20
MAX_PAID_QUERIES = 10
POINTS_PER_CURE = 25
POINTS_FOR_RIGHT_SITE = 10
POINTS_FOR_RIGHT_BRANCH = 10
