"""The system as a whole: its health, its alerts, what comes next, and pausing it."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import asdict

from headwater.model.commands import NewUpdate, RecordUpdates, SetPaused
from headwater.model.errors import UsageError
from headwater.model.expiry import calendar_warnings
from headwater.model.facts import HELPER_TOPIC, Notice, Pause, WatcherHealth, Workforce
from headwater.model.records import Alert, AlertKind, RunState
from headwater.model.selection import Selection
from headwater.scheduler.settings import default_workers
from headwater.service.assets import watcher_view
from headwater.service.inputs import checked_update
from headwater.service.lineage import cycle_warnings
from headwater.service.paging import DEFAULT_LIMIT, by_id, checked_limit
from headwater.service.present import Present, Reading
from headwater.service.sending import Send
from headwater.service.views.assets import Recorded
from headwater.service.views.common import Page, ReasonView, moment
from headwater.service.views.forecasts import Upcoming
from headwater.service.views.system import (
    AlertView,
    CheckView,
    CheckWarning,
    Health,
    NoticeView,
    RemarkView,
    Resumed,
    SchedulerView,
    WorkerView,
)

MAX_UPDATES_AT_ONCE = 10_000


class Operations:
    def __init__(self, present: Present, send: Send) -> None:
        self._present = present
        self._ledger = present.ledger
        self._send = send

    def health(self) -> Health:
        holder = self._ledger.holder()
        with self._present.read() as reading:
            paused = sorted(pause.job for pause in reading.facts(Pause))
            messages = reading.outlook.notices
            states = [run.state for run in reading.live_runs()]
        times = {notice.topic: notice.time for notice in reading.facts(Notice)}
        workers = [worker for force in reading.facts(Workforce) for worker in force.workers]
        return Health(
            scheduler=None
            if holder is None
            else SchedulerView(
                holder.pid,
                holder.host,
                holder.command,
                holder.url,
                moment(holder.since),
                holder.activity,
            ),
            paused="" in paused,
            paused_jobs=[job for job in paused if job],
            running=states.count(RunState.RUNNING),
            queued=states.count(RunState.QUEUED),
            # Workers go with their scheduler, whatever it last stored of them.
            workers=[
                WorkerView(worker.name, worker.slots, worker.provides, worker.problem)
                for worker in (workers if holder else [])
            ],
            watchers=[watcher_view(health) for health in reading.facts(WatcherHealth)],
            notices=[
                NoticeView(topic, message, moment(times.get(topic, reading.now)))
                for topic, message in messages.items()
                if (holder and holder.role == "scheduler") or not topic.startswith(HELPER_TOPIC)
            ],
        )

    def upcoming(self, limit: int = 20) -> list[Upcoming]:
        """List what runs next, soonest first."""
        with self._present.read() as reading:
            found = reading.outlook.upcoming(checked_limit(limit))
        return [Upcoming(job, moment(reason.time), ReasonView.of(reason)) for job, reason in found]

    def alerts(
        self,
        *,
        asset: str | None = None,
        kind: str | None = None,
        cursor: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Page[AlertView]:
        """List alerts, newest first."""
        if kind and kind not in get_args(AlertKind):
            known = ", ".join(get_args(AlertKind))
            raise UsageError(f"{kind!r} is not a kind of alert. Use one of: {known}.", "kind")
        name = asset or None
        if asset and not self._ledger.alerts(asset=asset, limit=1):
            topology = self._present.topology
            name = (topology.find_asset(asset) or topology.job(asset)).name
        return by_id(
            lambda before, n: self._ledger.alerts(
                asset=name, kind=kind or None, before=before, limit=n
            ),
            _alert_view,
            cursor,
            limit,
        )

    def check(self) -> CheckView:
        """Warn of what valid definitions cannot do, given the durations measured so far."""
        with self._present.read() as reading:
            topology = reading.topology
            pairs = reading.outlook.warnings()
        pairs += cycle_warnings(topology, reading.snapshot.facts)
        pairs += calendar_warnings(topology.graph, reading.now)
        remarks = topology.graph.remarks
        pairs += [(each.location, each.message) for each in remarks if each.warns]
        return CheckView(
            len(topology.assets),
            len(topology.order),
            [CheckWarning(*pair) for pair in pairs],
            [RemarkView(each.kind, each.location, each.message) for each in remarks],
        )

    def set_paused(self, paused: bool, selection: Sequence[str] = ()) -> Health:
        """Pause or resume the jobs of a selection, or everything."""
        jobs = Selection(self._present.topology, selection).jobs if selection else ()
        self._send(SetPaused(paused, jobs))
        return self.health()

    def resume(
        self, selection: Sequence[str] = (), *, skip_missed: bool = False, dry_run: bool = False
    ) -> Resumed:
        jobs = Selection(self._present.topology, selection).jobs if selection else ()
        command = SetPaused(False, jobs, skip_missed)
        if dry_run:
            with self._present.read() as reading:
                waiting, skipped = reading.outlook.preview_resume(command)
        else:
            reply = self._send(command)
            waiting, skipped = reply.count, reply.skipped
        return Resumed(**asdict(self.health()), waiting_runs=waiting, skipped_runs=skipped)

    def recording(self, updates: Sequence[NewUpdate]) -> RecordUpdates:
        """Return the checked command that stores these updates together."""
        if not 0 < len(updates) <= MAX_UPDATES_AT_ONCE:
            raise UsageError(f"Send 1 to {MAX_UPDATES_AT_ONCE:,} updates at once.", "updates")
        topology = self._present.topology
        return RecordUpdates(tuple(checked_update(topology, update) for update in updates))

    def record(self, updates: Sequence[NewUpdate]) -> Recorded:
        """Store all of these updates, or none."""
        return Recorded(list(self._send(self.recording(updates)).updates))


def worker_slots(reading: Reading) -> int:
    """How many attempts can run at once: as last reported, or else as by default."""
    return sum(force.size() for force in reading.facts(Workforce)) or default_workers()


def _alert_view(alert: Alert) -> AlertView:
    return AlertView(
        alert.id,
        alert.kind,
        alert.asset,
        alert.key or None,
        moment(alert.time),
        alert.message,
        alert.run,
    )
