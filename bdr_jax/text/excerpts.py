"""What a sensor or the pager says. Each text is fixed, so it carries its one bit and no more."""

from bdr_jax.core.tables import Consequence, Reading, Verb

# For no and for yes: the answer in a few words, and the excerpt that comes with it.
ANSWERS: dict[int, tuple[tuple[str, str], tuple[str, str]]] = {
    Reading.METRICS: (
        ("metrics healthy", "p99_latency=84ms error_rate=0.1% slo=met"),
        ("metrics degraded", "p99_latency=2400ms error_rate=18.0% slo=breached"),
    ),
    Reading.COMPONENT: (
        ("trouble not local", "INFO self-check passed; no error starts in this service"),
        ("trouble local", "ERROR requests fail although every listed upstream answers 200 OK"),
    ),
    Reading.HISTORY: (
        ("no recent change", "audit log: last deploy or config push was 19 days ago"),
        ("recent change", "audit log: a rollout finished 12 minutes before the first page"),
    ),
    Reading.PROBE: (
        ("probe passes", "synthetic request with upstreams stubbed: 200 OK"),
        ("probe fails", "synthetic request with upstreams stubbed: 503 Service Unavailable"),
    ),
    Reading.PROBE_KIND: (
        ("symptom crashes", "FATAL worker exited unexpectedly, restarting"),
        ("symptom timeouts", "ERROR dial tcp: i/o timeout after 30s"),
    ),
    Reading.DEPENDENCY: (
        ("edges as documented", "traffic trace: every connection is on the map"),
        ("undocumented edge", "traffic trace: WARN connection that is not on the map"),
    ),
}

VALIDATION = (
    ("nothing found", "smoke tests of the last change: passed"),
    ("still degraded", "smoke tests of the last change: FAILED"),
)

ACKNOWLEDGED = {
    Verb.EXECUTE: "deploy: rollout complete; its effect is not known yet",
    Verb.RECOVER: "recovery: damaged services restored; a replan is owed",
}

PAGES = {
    Consequence.RELAPSE: "symptoms that a change had hidden are back",
    Consequence.SPILL: "a change has damaged services around it",
    Consequence.NEW_FAULT: "a dormant fault has woken",
}
