"""Names and constants of the game, shared by the JAX core and the NumPy reference."""

from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from bdr_jax.core.sensors import PROBE_KIND, SENSORS, Sensor
from bdr_jax.limits import OneOf, Real

TASK_ID = "branching-decision-recovery-v1"

MAX_COMPONENTS = 256
WORD = 32  # Up to this many components, a set is one uint32 and a graph is a table of them.
MAX_EDGES = 4096  # Documented ones, which every episode of a large system holds in a list.
MAX_DRAWN_EDGES = 8  # Undocumented ones. A file may give more.
MAX_AMOUNT = 255  # The widest range that one draw covers.
MAX_CHANGES = 30  # Each can land a relapse in eight chains, and their count is one byte.
MAX_TALLY = 127  # A cell stops there, either way. It takes over 25 changes to reach it.
MAX_TOTAL = 10_000  # Of the budget and of the deadline.
COIN = 50  # The error rate of an answer that says nothing.
NONE = -1

# The cells of a graph.
DOCUMENTED = 1
UNDOCUMENTED = 2

OBSERVATION_MODES = ("ledger", "stream", "full")
REWARD_MODES = ("progress", "sparse", "guided", "evidence")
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


class Reading(Named):
    """The first rows of the evidence ledger. The first six have the number of their sensor."""

    ALARM = 0
    METRICS = 1
    COMPONENT = 2
    HISTORY = 3
    PROBE = 4
    DEPENDENCY = 5
    PROBE_KIND = 6


class Verb(Named):
    """What an action does, in the order of the action space. The sensors come first."""

    _ignore_ = "later"

    INSPECT_SYSTEM = 0
    INSPECT_METRICS = 1
    INSPECT_COMPONENT = 2
    INSPECT_HISTORY = 3
    PROBE_STATE = 4
    INSPECT_DEPENDENCY = 5
    QUERY_VALIDATION = 6
    for later in SENSORS[len(Reading) :]:
        vars()[later.verb.upper()] = auto()
    FORM_HYPOTHESIS = auto()
    SELECT_BRANCH = auto()
    SELECT_STRATEGY = auto()
    EXECUTE = auto()
    WAIT = auto()
    RECOVER = auto()
    REPLAN = auto()
    FINAL_VERIFY = auto()

    @property
    def is_query(self) -> bool:
        return self < len(SENSORS)

    @property
    def takes_component(self) -> bool:
        return SENSORS[self].per_component if self.is_query else self == Verb.FORM_HYPOTHESIS


class ActiveSensors(tuple[str, ...]):
    """The names of the sensors that a game has, in the order of the table."""

    @cached_property
    def by_verb(self) -> dict[Verb, Sensor]:
        return {Verb(i): sensor for i, sensor in enumerate(SENSORS) if sensor.name in self}

    @cached_property
    def verbs(self) -> tuple[Verb, ...]:
        """All those that have actions."""
        return tuple(verb for verb in Verb if verb in self.by_verb or not verb.is_query)

    @cached_property
    def evidence(self) -> dict[int, Sensor]:
        """By row of the ledger, those that a branch or a strategy can require."""
        return {int(v): sensor for v, sensor in self.by_verb.items() if v != Verb.QUERY_VALIDATION}

    @cached_property
    def readings(self) -> dict[int, Sensor]:
        """By row of the ledger, all that can be answered, in the order in which to show them."""
        rows: dict[int, Sensor] = {}
        for row, sensor in self.evidence.items():
            rows[row] = sensor
            if row == Reading.PROBE:
                rows[Reading.PROBE_KIND] = PROBE_KIND
        return rows

    @property
    def added(self) -> tuple[str, ...]:
        """Those that the released tiers lack."""
        return tuple(name for name in self if name not in DEFAULT_SENSORS)

    @property
    def rows(self) -> int:
        """Of the ledger, the prices and the error rates. No row moves when a sensor is left out."""
        return max([len(Reading), *(verb + 1 for verb in self.by_verb)])

    @property
    def evidence_bits(self) -> int:
        """The width of a set of required rows."""
        return self.rows if self.rows > len(Reading) else Reading.PROBE_KIND.value


ALL_SENSORS = ActiveSensors(sensor.name for sensor in SENSORS)
DEFAULT_SENSORS = ActiveSensors(ALL_SENSORS[: len(Reading)])  # Those of the released tiers.


class Kind(Named):
    BAD_RELEASE = 0
    CONFIGURATION_DRIFT = 1
    RESOURCE_EXHAUSTION = 2
    BROKEN_LINK = 3


class Mechanisms(NamedTuple):
    """The rules that a config can switch on. Release 0.1 had none of them."""

    order: bool = False
    traits: bool = False
    stopgaps: bool = False
    neglect: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """Of those that are on."""
        return tuple(name for name, is_on in self._asdict().items() if is_on)

    def __str__(self) -> str:
        return ", ".join(self.names) or "none"


class ComponentClass(Named):
    """With traits, each component has one, and all of a class share their traits."""

    DATABASE = 0
    CACHE = 1
    QUEUE = 2
    SERVICE = 3


LIARS = (Reading.HISTORY, Reading.PROBE_KIND)  # The rows of the ledger that a trait can invert.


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
    SERVICES = 5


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
    """The streams of hidden chance that no sensor has. There are 16 in all."""

    FAULT_DELAY = 8
    SPILL_DELAY = 9


class Sowing(Named):
    """The draws of neglect. They take the place of the epoch in `Channel.FAULT_DELAY`."""

    FUSE = 1
    SITE = 2
    KIND = 3


# The shaping potential, in points of 0.01.
POINTS_PER_MILESTONE = 2
MAX_PAID_MILESTONES = 20
MAX_PAID_QUERIES = 10
POINTS_PER_CURE = 25
POINTS_FOR_RIGHT_SITE = 10
POINTS_FOR_RIGHT_BRANCH = 10

PROVEN_CURE_BONUS = 0.4  # Of the `evidence` reward. Unlike a potential, it is never taken back.
