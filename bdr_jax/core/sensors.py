"""The table of sensors. Configs, actions, the ledger, the text and the viewer all derive from it.

"Add a sensor" in `docs/architecture.md` has the steps. A new row goes last, since a sensor's
position is the number of its verb and of its row in the ledger.
"""

from dataclasses import dataclass
from typing import NamedTuple

# The true answers of the two kind sensors at a fault's site, by `Kind`.
HISTORY_BIT = (True, True, False, False)
PROBE_BIT = (False, True, False, True)


class Words(NamedTuple):
    """One answer. Each text is fixed, so it carries its one bit and no more."""

    summary: str  # In the text's list of evidence.
    excerpt: str  # What the query prints.
    in_replay: str = ""  # For `bdr replay` and the viewer, if it is not the summary.


@dataclass(frozen=True, kw_only=True)
class Sensor:
    name: str
    verb: str
    channel: int  # Its own stream of noise, for ever: 10 to 15 for a new sensor.
    price: int
    error: int | None = None  # In percent. `None` if it has no rate of its own in a config.
    vague_error: int | None = None  # In the configuration family, if it is another.
    per_component: bool = True
    # For a sensor that tells only the kind: its true answer at an exposed site, by `Kind`.
    # Anywhere else it tosses a coin. Such a sensor needs no function of its own.
    by_kind: tuple[bool, ...] | None = None
    question: str  # As the text's rules put it.
    no: Words
    yes: Words

    @property
    def reading(self) -> str:
        """The name of its row in the ledger, by which a branch or a strategy requires it."""
        return "alarm" if self.name == "system" else self.name

    def words(self, yes: bool) -> Words:
        return self.yes if yes else self.no


SENSORS = (
    Sensor(
        name="system",
        verb="inspect_system",
        channel=0,
        price=1,
        per_component=False,
        question="Read the alarm board of all services.",
        no=Words("no alarm", ""),
        yes=Words("alarm", "ALARM error rate above threshold"),
    ),
    Sensor(
        name="metrics",
        verb="inspect_metrics",
        channel=1,
        price=1,
        error=20,
        question="Is the service degraded?",
        no=Words("metrics healthy", "p99_latency=84ms error_rate=0.1% slo=met", "healthy"),
        yes=Words(
            "metrics degraded", "p99_latency=2400ms error_rate=18.0% slo=breached", "degraded"
        ),
    ),
    Sensor(
        name="component",
        verb="inspect_component",
        channel=2,
        price=2,
        error=25,
        vague_error=15,
        question="Is the trouble local: is the service degraded while all that it is documented to "
        "depend on are healthy?",
        no=Words(
            "trouble not local",
            "INFO self-check passed; no error starts in this service",
            "not local",
        ),
        yes=Words(
            "trouble local",
            "ERROR requests fail although every listed upstream answers 200 OK",
            "seems local",
        ),
    ),
    Sensor(
        name="history",
        verb="inspect_history",
        channel=3,
        price=1,
        error=10,
        vague_error=25,
        by_kind=HISTORY_BIT,
        question="At the fault's site, a recent change means bad_release or configuration_drift, "
        "and no recent change means resource_exhaustion or broken_link. Anywhere else the answer "
        "is a coin toss.",
        no=Words(
            "no recent change",
            "audit log: last deploy or config push was 19 days ago",
            "history bit: no",
        ),
        yes=Words(
            "recent change",
            "audit log: a rollout finished 12 minutes before the first page",
            "history bit: yes",
        ),
    ),
    Sensor(
        name="probe",
        verb="probe_state",
        channel=4,
        price=3,
        error=20,
        vague_error=12,
        question="Is the service the fault's site? If the probe fails it also gives a symptom: "
        "timeouts mean configuration_drift or broken_link, and crashes mean bad_release or "
        "resource_exhaustion.",
        no=Words(
            "probe passes", "synthetic request with upstreams stubbed: 200 OK", "not the site"
        ),
        yes=Words(
            "probe fails",
            "synthetic request with upstreams stubbed: 503 Service Unavailable",
            "the site",
        ),
    ),
    Sensor(
        name="dependency",
        verb="inspect_dependency",
        channel=5,
        price=1,
        question="Show the service's undocumented dependencies and dependants. Never wrong.",
        no=Words("edges as documented", "traffic trace: every connection is on the map"),
        yes=Words("undocumented edge", "traffic trace: WARN connection that is not on the map"),
    ),
    Sensor(
        name="validation",
        verb="query_validation",
        channel=7,
        price=1,
        error=15,
        per_component=False,
        question="Is the target of the last change still degraded, even under a mask? It can miss, "
        "but gives no false alarm.",
        no=Words("nothing found", "smoke tests of the last change: passed"),
        yes=Words("still degraded", "smoke tests of the last change: FAILED"),
    ),
)

# The second answer of a probe that says yes. Validation needs no row in the ledger, so this has it.
PROBE_KIND = Sensor(
    name="probe_kind",
    verb="probe_state",
    channel=6,
    price=0,
    error=12,
    vague_error=30,
    by_kind=PROBE_BIT,
    question="",
    no=Words("symptom crashes", "FATAL worker exited unexpectedly, restarting", "probe bit: no"),
    yes=Words("symptom timeouts", "ERROR dial tcp: i/o timeout after 30s", "probe bit: yes"),
)
