"""Decide what of the past may go. Whatever is in doubt stays."""

from collections import defaultdict
from dataclasses import dataclass, field

from headwater.ledger.pruning import Survey
from headwater.model.facts import Counters, KnownName, Review, Unchecked
from headwater.model.partitions import PER_UPDATE_SCHEME
from headwater.model.records import Run, Update
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, Topology
from headwater.plan.memory.results import follows_updates

# However short the history is kept, a sender may repeat itself and an alert may still be sent.
GRACE_SECONDS = 86400.0


@dataclass
class Verdict:
    """The ids of the rows to remove, and what the remaining rows refer to."""

    runs: list[int] = field(default_factory=list)
    updates: list[int] = field(default_factory=list)
    requests: list[int] = field(default_factory=list)
    alerts: list[int] = field(default_factory=list)
    checks: list[int] = field(default_factory=list)
    kept_runs: set[int] = field(default_factory=set)
    kept_values: set[str] = field(default_factory=set)
    live_attempts: set[int] = field(default_factory=set)
    counters: Counters = field(default_factory=Counters)


class Retention:
    def __init__(self, survey: Survey, topology: Topology, now: float, keep_seconds: float) -> None:
        self._survey = survey
        self._topology = topology
        self._now = now
        self._cutoff = now - keep_seconds
        snapshot = survey.snapshot
        self._verdict = Verdict(live_attempts={attempt.id for attempt in snapshot.attempts})
        self._names: dict[str, list[str]] = defaultdict(list)
        self._uncounted: list[Update] = []  # refused, or waiting for their checks
        for fact in snapshot.facts:
            if isinstance(fact, Counters):
                self._verdict.counters = fact
            elif isinstance(fact, KnownName):
                self._names[fact.owner].append(fact.name)
            elif isinstance(fact, Review):
                self._uncounted += fact.refused
            elif isinstance(fact, Unchecked):
                self._uncounted.append(fact.update)
        self._live_runs = {run.id for run in snapshot.runs}
        self._live_requests = {request.id for request in snapshot.requests}
        started = [run for run in snapshot.runs if run.position]
        # A run that starts from now on binds later than this, and so reads nothing older.
        self._oldest_binding = min(
            (run.position for run in started), default=self._verdict.counters.position
        )
        self._busy_since: dict[str, float] = {}
        self._consuming_after: dict[str, int] = {}
        for run in started:
            self._busy_since.setdefault(run.job, now)
            self._busy_since[run.job] = min(self._busy_since[run.job], run.started or run.created)
            after = self._consuming_after.get(run.job, run.consumed)
            self._consuming_after[run.job] = min(after, run.consumed)

    def decide(self) -> Verdict:
        self._judge_runs()
        for update in self._survey.updates():
            if self._is_spent(update):
                self._verdict.updates.append(update.id)
            elif update.value:
                self._verdict.kept_values.add(update.value.path)
        self._verdict.kept_values.update(u.value.path for u in self._uncounted if u.value)
        self._verdict.checks = self._survey.checks_before(self._cutoff, self._now - GRACE_SECONDS)
        delivered = self._survey.last_alert_delivered_everywhere()
        self._verdict.alerts = [
            id
            for id, time in self._survey.alerts_before(self._cutoff)
            if delivered is None or id <= delivered or time < self._now - GRACE_SECONDS
        ]
        return self._verdict

    def _judge_runs(self) -> None:
        verdict = self._verdict
        results: set[str] = set()
        # A live run may hold their `context.previous`. One that has published may have replaced it.
        rebuilt = {(run.job, run.key) for run in self._survey.snapshot.runs if self._chains(run)}
        for slot in self._survey.slots():
            results.update(value.path for value in (slot.results or {}).values())
            if slot.results and slot.ended >= self._busy_since.get(slot.job, NEVER):
                rebuilt.add((slot.job, slot.key))
        explaining = {slot.run for slot in self._survey.snapshot.slots}  # `why` points at these
        resumed = {request.resumes for request in self._survey.snapshot.requests}
        resumed.update(update.run for update in self._uncounted)  # accepting one finishes its run
        wanted_requests = {run.request for run in self._survey.snapshot.runs}
        for run in self._survey.runs():
            values = {value.path for step in run.steps.values() for value in step.stored}
            values.update(output.value.path for output in run.outputs if output.value)
            if (
                self._is_recent(run)
                or run.id in explaining
                or run.id in resumed
                or (run.job, run.key) in rebuilt
                or values & results
            ):
                verdict.kept_runs.add(run.id)
                verdict.kept_values |= values
                wanted_requests.add(run.request)
            else:
                verdict.runs.append(run.id)
        verdict.kept_values |= results
        ended = self._survey.requests_ended_before(self._cutoff)
        verdict.requests = [id for id in ended if id not in wanted_requests]

    def _chains(self, run: Run) -> bool:
        node = self._topology.jobs.get(run.job)
        return node is not None and follows_updates(node)

    def _is_recent(self, run: Run) -> bool:
        return (
            run.live
            or run.request in self._live_requests
            or (run.created if run.ended is None else run.ended) >= self._cutoff
        )

    def _is_spent(self, update: Update) -> bool:
        if (
            update.time >= self._cutoff
            or update.run in self._live_runs
            or (update.receipt is not None and update.time >= self._now - GRACE_SECONDS)
            or not self._survey.superseded(update, self._oldest_binding)
        ):
            return False
        asset = self._topology.assets.get(update.asset)
        if asset is None or asset.scheme != update.scheme or update.history:
            return True
        return all(self._has_consumed(arrow, update) for arrow in asset.readers)

    def _has_consumed(self, arrow: Arrow, update: Update) -> bool:
        reader, archive = arrow.reader, self._survey.archive
        if reader.scheme == PER_UPDATE_SCHEME:
            own = archive.slot(reader.name, reader.scheme, str(update.id))
            return own is None or (own.complete and not own.pending)
        if update.id > self._consuming_after.get(reader.name, update.id):
            return False
        # A change that has no period goes to whichever of the reader's periods runs next.
        floats = reader.partitions.periods and not arrow.asset.partitions.periods
        for moment in (update.time, self._cutoff, self._now) if floats else (update.time,):
            keys = arrow.mapping.children(update.key, moment, self._names[reader.name])
            slots = (archive.slot(reader.name, reader.scheme, key) for key in keys)
            if all(slot is not None and slot.position >= update.id for slot in slots):
                return True
        return False
