"""Tell an OpenLineage collector of each run's start and end.

The scheduler's thread only adds to a bounded queue. Events that do not fit, or that the client
cannot deliver with its own retries, are dropped: the ledger is the record, and this is a copy.
"""

import logging
import os
import queue
import threading
import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from headwater.model.errors import UsageError, import_extra
from headwater.model.facts import Fact, Observed
from headwater.model.graph import Asset, Graph, Job
from headwater.model.lineage import Observation
from headwater.model.names import is_uri, redact
from headwater.model.records import CheckRecord, Run, RunState, Verdict
from headwater.model.storage import Changes
from headwater.model.topology import checker_name
from headwater.scheduler.datasets import dataset_name

MAX_QUEUED_EVENTS = 10_000
_STALL_SECONDS = 3.0  # at exit, give up on a collector that takes no event for this long
_FLUSH_SECONDS = 30.0
_PRODUCER = "pkg:pypi/headwater"
_ENDINGS = {RunState.SUCCEEDED: "COMPLETE", RunState.FAILED: "FAIL", RunState.CANCELLED: "ABORT"}
_SETTINGS_FILES = ("openlineage.yml", "~/.openlineage/openlineage.yml")

_log = logging.getLogger("headwater.openlineage")


class _Event(NamedTuple):
    """A copy of what an event needs, since the planner goes on changing its runs."""

    kind: str
    time: float
    job: Job
    identity: str
    key: str
    error: str
    inputs: list[Asset]
    outputs: list[Asset]
    verdicts: tuple[Verdict, ...] = ()  # on its one input


class Emitter:
    """`client` is an `openlineage.client.OpenLineageClient`."""

    def __init__(self, client: Any, namespace: str, capacity: int = MAX_QUEUED_EVENTS) -> None:
        self._client = client
        self._namespace = namespace
        self._jobs: dict[str, Job] = {}
        self._assets: dict[str, Asset] = {}
        self._observations: dict[tuple[str, str], Observation] = {}
        self._started: dict[int, Job] = {}  # a reload may remove the job of a run under way
        self._queue: queue.Queue[_Event | None] = queue.Queue(capacity + 1)
        self._capacity = capacity
        self._delivered = 0
        self._troubled = False
        self._closed = False
        self.dropped = 0  # for want of room
        self._sender = threading.Thread(target=self._send_all, name="openlineage", daemon=True)
        self._sender.start()

    @classmethod
    def from_environment(cls) -> Self | None:
        """Return an emitter if the client's own settings name somewhere to send to."""
        if not _configured():
            return None
        module = import_extra("openlineage.client", "openlineage", "Sending OpenLineage events")
        try:
            client = module.OpenLineageClient()
        except Exception as error:  # each transport raises its own kinds
            raise UsageError(
                f"The OpenLineage settings cannot be used: {redact(str(error))}. Correct "
                "OPENLINEAGE_URL or openlineage.yml, or set OPENLINEAGE_DISABLED=true."
            ) from None
        return cls(client, os.environ.get("OPENLINEAGE_NAMESPACE") or "headwater")

    def load(self, graph: Graph) -> None:
        self._jobs = {job.name: job for job in graph.jobs}
        self._assets = {asset.name: asset for asset in graph.assets}

    def remember(self, facts: Iterable[Fact]) -> None:
        """Take in what steps were last seen to touch. It is committed only when it changes."""
        for fact in facts:
            if isinstance(fact, Observed):
                self._observations[fact.job, fact.step] = fact.observation

    def on_commit(self, changes: Changes) -> None:
        if changes.graph is not None:
            self.load(changes.graph)
        self.remember(changes.facts)
        for run in changes.runs:
            job = self._started.get(run.id) or self._jobs.get(run.job)
            if run.started is None or job is None or run.unpublished:
                continue
            if run.id not in self._started:
                self._started[run.id] = job
                self._add("START", run.started, run, job, [])
            if not run.live:
                del self._started[run.id]
                steps = [self._observations.get((job.name, step.name)) for step in job.steps]
                ended = run.started if run.ended is None else run.ended
                self._add(_ENDINGS[run.state], ended, run, job, list(filter(None, steps)))
        if changes.checks:
            self._add_checks(changes.checks)

    def close(self) -> None:
        """Send what is queued, for as long as the collector keeps taking it."""
        if self._closed:
            return
        self._closed = True
        self._queue.put_nowait(None)  # the queue has one place more than `_add` uses
        deadline = time.monotonic() + _FLUSH_SECONDS
        delivered = -1
        while self._sender.is_alive() and delivered < self._delivered:
            delivered = self._delivered
            self._sender.join(max(0.0, min(_STALL_SECONDS, deadline - time.monotonic())))
        if self._sender.is_alive():
            _log.warning("Some OpenLineage events were not sent: the collector did not take them.")

    def _has_room(self) -> bool:
        if self._closed or self._queue.qsize() >= self._capacity:
            self.dropped += 1
            self._complain(f"{self._capacity:,} events are waiting")
            return False
        return True

    def _add_checks(self, records: list[CheckRecord]) -> None:
        """OpenLineage takes assertions only about an input, so checks are a job that reads it."""
        trials: dict[tuple[str, str, int], list[CheckRecord]] = {}
        for record in records:
            if record.run is not None and record.receipt is None and record.asset in self._assets:
                trials.setdefault((record.asset, record.key, record.run), []).append(record)
        for (name, key, _), found in trials.items():
            asset, first = self._assets[name], found[0]
            job = Job(checker_name(name), (), partitions=asset.partitions)
            identity = f"{self._namespace}/{job.name}/{first.id}/{first.time!r}"
            verdicts = tuple(record.verdict for record in found)
            error = "; ".join(str(verdict) for verdict in verdicts if verdict.blocks)
            for kind, told in (("START", ()), ("FAIL" if error else "COMPLETE", verdicts)):
                if self._has_room():
                    event = _Event(kind, first.time, job, identity, key, error, [asset], [], told)
                    self._queue.put_nowait(event)

    def _add(self, kind: str, when: float, run: Run, job: Job, seen: list[Observation]) -> None:
        if not self._has_room():
            return
        reads = [read.asset for step in job.steps for read in step.reads]
        writes = [asset for step in job.steps for asset in step.writes]
        for observation in seen:
            reads += observation.reads
            writes += observation.writes
        inputs, outputs = (
            [self._assets[name] for name in dict.fromkeys(names) if name in self._assets]
            for names in (reads, writes)
        )
        # The same after a restart, and another in a new ledger, whose ids begin again.
        identity = f"{self._namespace}/{job.name}/{run.id}/{run.created!r}"
        key = run.key if job.partitions and run.scheme == job.partitions.scheme else ""
        self._queue.put_nowait(_Event(kind, when, job, identity, key, run.error, inputs, outputs))

    def _send_all(self) -> None:
        while (event := self._queue.get()) is not None:
            try:
                self._client.emit(self._run_event(event))
            except Exception as error:
                self._complain(type(error).__name__)  # its text may hold the collector's key
            else:
                self._delivered += 1
                self._troubled &= not self._queue.empty()
        if close := getattr(self._client, "close", None):
            try:
                close(_STALL_SECONDS)  # some transports have a queue of their own
            except Exception as error:
                self._complain(type(error).__name__)

    def _complain(self, cause: str) -> None:
        if not self._troubled:
            self._troubled = True
            _log.warning("OpenLineage events are being dropped (%s). Check the collector.", cause)

    def _run_event(self, event: _Event) -> Any:
        from openlineage.client import event_v2, facet_v2

        job = event.job
        facets = {}
        if event.kind == "FAIL":
            facets["errorMessage"] = facet_v2.error_message_run.ErrorMessageRunFacet(
                message=redact(event.error), programmingLanguage="python", producer=_PRODUCER
            )
        partition = job.partitions.describe(event.key) if event.key else None
        if partition and partition.start is not None and partition.end is not None:
            facets["nominalTime"] = facet_v2.nominal_time_run.NominalTimeRunFacet(
                _iso(partition.start), _iso(partition.end), producer=_PRODUCER
            )
        quality = {}
        if event.verdicts:
            module = facet_v2.data_quality_assertions_dataset
            quality["dataQualityAssertions"] = module.DataQualityAssertionsDatasetFacet(
                [module.Assertion(each.check, each.passed) for each in event.verdicts],
                producer=_PRODUCER,
            )
        return event_v2.RunEvent(
            eventType=event_v2.RunState[event.kind],
            eventTime=_iso(event.time),
            producer=_PRODUCER,
            run=event_v2.Run(str(uuid.uuid5(uuid.NAMESPACE_URL, event.identity)), facets),
            job=event_v2.Job(self._namespace, job.name),
            inputs=[
                event_v2.InputDataset(*self._dataset(asset), quality) for asset in event.inputs
            ],
            outputs=[event_v2.OutputDataset(*self._dataset(asset)) for asset in event.outputs],
        )

    def _dataset(self, asset: Asset) -> tuple[str, str]:
        """Return a namespace and a name, as other producers spell them for the same data."""
        uri = asset.uri or asset.name
        if not is_uri(uri):
            return ("file", os.path.abspath(uri)) if asset.uri else (self._namespace, asset.name)
        return dataset_name(uri)


def _configured() -> bool:
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    return (
        any(os.environ.get(name) for name in ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG"))
        or any(name.startswith("OPENLINEAGE__TRANSPORT") for name in os.environ)
        or any(os.path.isfile(os.path.expanduser(file)) for file in _SETTINGS_FILES)
    )


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
