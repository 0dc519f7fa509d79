"""The state of assets, the queue and runs, in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable, Iterator

from headwater.model.deployments import is_error_topic
from headwater.model.records import RunState
from headwater.model.status import SlotState
from headwater.service import Service

MEDIA_TYPE = "text/plain; version=0.0.4"

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

Sample = tuple[str, float]


def metrics(service: Service) -> str:
    return "".join(_families(service))


def _families(service: Service) -> Iterator[str]:
    health = service.operations.health()
    with service.read() as reading:
        statuses, jobs = reading.statuses(), reading.topology.jobs
    rows = [(_labels(name=status.name), status) for status in statuses]
    states = Counter(status.state for status in statuses)
    yield _family(
        "scheduler_up",
        "Whether a scheduler leads, and is not stuck.",
        [("", health.scheduler is not None and health.scheduler.state != "stuck")],
    )
    yield _family("paused", "Whether everything is paused.", [("", health.paused)])
    yield _family(
        "definitions_error",
        "Whether the latest definitions failed to load.",
        [("", any(is_error_topic(notice.topic) for notice in health.notices))],
    )
    yield _family(
        "lag_seconds",
        "The age of the oldest upstream change not absorbed.",
        ((labels, round(status.lag_seconds, 3)) for labels, status in rows),
    )
    yield _family(
        "max_lag_seconds",
        "The lag target.",
        (
            (_labels(name=name), node.job.max_lag_seconds)
            for name, node in jobs.items()
            if node.job.max_lag_seconds is not None
        ),
    )
    yield _family(
        "late", "Whether a target is missed.", ((labels, status.late) for labels, status in rows)
    )
    yield _family(
        "overdue",
        "Whether outside data has missed its deadline.",
        (
            (labels, status.overdue)
            for labels, status in rows
            if status.overdue or status.name not in jobs
        ),
    )
    yield _family(
        "assets",
        "Assets and jobs in each state.",
        ((_labels(state=state), states[state]) for state in SlotState),
    )
    yield from _checks(service)
    yield _family("queue_depth", "Runs that are queued.", [("", health.queued)])
    yield _family("runs_running", "Runs under way.", [("", health.running)])
    yield _family(
        "worker_slots",
        "Attempts that can run at once.",
        [("", sum(worker.slots for worker in health.workers if not worker.problem))],
    )
    yield _family(
        "watcher_healthy",
        "Whether a watcher's last look was good.",
        ((_labels(name=w.asset, watcher=w.watcher), w.healthy) for w in health.watchers),
    )
    yield _family(
        "runs_total",
        "Runs that have ended, by outcome.",
        (
            (_labels(name=job, outcome=state), count)
            for (job, state), count in service.ledger.run_counts().items()
            if state not in (RunState.QUEUED, RunState.RUNNING)
        ),
        kind="counter",
    )


def _checks(service: Service) -> Iterator[str]:
    if not (checked := service.topology.checked):
        return
    reviews = service.quality.reviews()
    failing = Counter((each.asset, verdict.check) for each in reviews for verdict in each.failed)
    waiting = Counter(each.asset for each in reviews if each.opened is not None)
    yield _family(
        "check_failing",
        "Partitions whose newest version fails a check.",
        (
            (_labels(name=a.name, check=c.name, severity=c.severity), failing[a.name, c.name])
            for a in checked
            for c in a.asset.checks
        ),
    )
    yield _family(
        "unchecked",
        "Partitions with a version that checks have yet to see.",
        ((_labels(name=asset.name), waiting[asset.name]) for asset in checked),
    )


def _family(name: str, meaning: str, samples: Iterable[Sample], kind: str = "gauge") -> str:
    lines = "".join(f"headwater_{name}{labels} {value + 0}\n" for labels, value in samples)
    return f"# HELP headwater_{name} {meaning}\n# TYPE headwater_{name} {kind}\n{lines}"


def _labels(**labels: str) -> str:
    return "{" + ",".join(f'{k}="{text.translate(_ESCAPES)}"' for k, text in labels.items()) + "}"
