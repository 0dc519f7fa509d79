"""The planner: events in, decisions out.

The caller sets the time, hands over what has happened, and calls `decide`. It then commits the
state's changes before it acts on the attempts that `decide` returned.
"""

from collections.abc import Mapping

from headwater.model.commands import (
    Accept,
    Backfill,
    Build,
    CancelRun,
    Carry,
    Command,
    EndWait,
    Forget,
    Mark,
    RecordUpdates,
    Reload,
    Reply,
    ReportWatcher,
    RetryRun,
    SetFrozen,
    SetPaused,
    SetRetired,
    SteerRequest,
    Trigger,
)
from headwater.model.errors import ForbiddenError, NotFoundError, UsageError
from headwater.model.facts import Notice, Workforce
from headwater.model.questions import Launch
from headwater.model.records import Attempt, Outcome, Run
from headwater.model.renames import Renames
from headwater.model.storage import Archive, Snapshot
from headwater.model.times import NEVER
from headwater.model.topology import Topology
from headwater.model.work import Result
from headwater.plan.batches.calls import of_members
from headwater.plan.changes.names import check_forgettable
from headwater.plan.changes.retiring import set_retired
from headwater.plan.memory import incidents
from headwater.plan.memory.durations import JUMP_SECONDS
from headwater.plan.memory.state import State
from headwater.plan.parts import Parts
from headwater.plan.wants import pausing
from headwater.plan.wants.authority import authorise


class Planner:
    def __init__(
        self, snapshot: Snapshot, archive: Archive, now: float, *, asked_only: bool = False
    ) -> None:
        self.state = State(snapshot, archive, now, asked_only)
        self.state.workforce = Workforce()  # those of the last scheduler are gone with it
        self._parts: Parts | None = None
        self._draining = False
        self._renamed: dict[int, list[Renames]] = {}  # since each attempt started
        # Attempts of an earlier scheduler. Each keeps its slot until its lease must have expired.
        self._orphans = set(self.state.attempts)
        leases = (attempt.lease_seconds for attempt in snapshot.attempts)
        self._orphans_expire = now + max(leases, default=NEVER)

    @classmethod
    def continuing(cls, state: State) -> "Planner":
        """A planner that carries on from a state, with its workers and attempts as they are."""
        planner = cls(Snapshot(), state.archive, state.now)
        planner.state = state
        return planner

    @property
    def parts(self) -> Parts:
        if self._parts is None:
            raise UsageError("No definitions are loaded yet.")
        return self._parts

    @property
    def topology(self) -> Topology:
        return self.parts.topology

    @property
    def next_time(self) -> float:
        """When `decide` next has something to do, if nothing happens before."""
        if self._parts is None:
            return NEVER
        return min(
            self._parts.timers.next_time, self._parts.clockwork.next_time, self._orphans_expire
        )

    def set_time(self, now: float) -> None:
        state = self.state
        before, state.now = state.now, now
        if now > before + JUMP_SECONDS:
            state.jumped_from = before
        if self._parts is None:
            return
        if now < before - JUMP_SECONDS:
            self._orphans_expire -= before - now
            self.load(self.topology)  # which mends the stored times, and sets every timer anew
        self._parts.clockwork.fire()

    def load(self, topology: Topology) -> None:
        before, self._parts = self._parts, Parts(topology, self.state, deciding=True)
        self._parts.restore()
        if before is not None:
            self._parts.runs.stops += before.runs.stops
        self._parts.clockwork.fire()

    def recode(self, versions: Mapping[str, str]) -> None:
        """A load that changes only these jobs' `code_version`, at a cost of only these jobs."""
        self.parts.recode(dict(versions))

    def reread(self, snapshot: Snapshot, renames: Renames) -> None:
        """Go on from a ledger whose rows were moved or removed. A `load` must follow."""
        before = self.state
        self.state = State(snapshot, before.archive, before.now, before.asked_only)
        self.state.workforce = before.workforce
        for attempt in before.attempts:
            self._renamed.setdefault(attempt, []).append(renames)

    def apply(self, command: Command) -> Reply:
        try:
            authorise(command, self.topology, self.state, self.parts.demand)
            reply = self._apply(command)
        except UsageError as error:
            kinds = isinstance(error, NotFoundError), isinstance(error, ForbiddenError)
            return Reply(str(error), error.field, *kinds)
        reason = command.signature.reason if command.signature else ""
        is_new = reply.request and not isinstance(command, SteerRequest)
        if reason and is_new and (request := self.state.request(reply.request or 0)):
            request.reason = reason
            self.state.save_request(request)
        return reply

    def finish(self, result: Result) -> None:
        if result.attempt in self.state.seats.batches:
            self.parts.calls.aftermath.note(result)
            for each in of_members(self.state, result):
                self.finish(each)
            return
        for renames in self._renamed.pop(result.attempt, ()):
            result = renames.of(result)
        if result.attempt not in self._orphans:
            self.parts.calls.finish(result)

    def staff(self, workforce: Workforce) -> None:
        self.state.save(workforce)
        if self._parts is not None:
            self._parts.lines.reopen_all()
            self._parts.targets.restaffed()

    def notice(self, topic: str, message: str | None) -> None:
        if message is not None:
            self.state.save(Notice(topic, message, self.state.now))
        elif topic in self.state.notices:
            self.state.drop(self.state.notices[topic])

    def report_dropped(self, name: str, message: str) -> None:
        """Alert that a job or watched asset has gone by mishap. A load that has it ends that."""
        incidents.begin(self.state, "dropped", name, "", message)

    def drain(self) -> None:
        self._draining = True
        for attempt in list(self.state.attempts.values()):
            if not (attempt.excused or attempt.id in self._orphans):
                attempt.excused = True
                self.state.save_attempt(attempt)

    def decide(self, lease_seconds: float) -> tuple[list[tuple[Run, Attempt]], list[int]]:
        """Return the attempts to start, with their runs, and the ids of those to stop."""
        parts = self.parts
        if self._orphans_expire <= self.state.now:
            orphans, self._orphans, self._orphans_expire = self._orphans, set(), NEVER
            for attempt in sorted(orphans):
                parts.calls.finish(Result(attempt, Outcome.LOST), outage=True)
        parts.react()
        starts: list[tuple[Run, Attempt]] = []
        # A start changes the timetable, which may let another step go or call for a pull.
        while not self._draining:
            started = parts.runs.start_attempts(lease_seconds)
            if not (started or (parts.topology.checked and len(parts.agenda))):
                break
            starts += started
            parts.react()
        stops, parts.runs.stops = parts.calls.stops(parts.runs.stops), []
        return starts, [attempt for attempt in stops if attempt not in self._orphans]

    def _apply(self, command: Command) -> Reply:
        intake, steering = self.parts.intake, self.parts.steering
        match command:
            case Launch():
                return self.parts.launching.launch(command, intake.record)
            case RecordUpdates():
                return intake.record(command)
            case ReportWatcher():
                return intake.report(command.health)
            case Mark():
                return intake.mark(command)
            case SetRetired():
                return self._set_retired(command)
            case Forget():
                check_forgettable(self.topology, self.state, command.name)
                return Reply()
            case Carry():
                return intake.carry(command.job)
            case SetFrozen():
                return self.parts.freezing.apply(command)
            case Accept():
                return self.parts.checkers.accept(command)
            case Trigger():
                return steering.trigger(command)
            case Build():
                return steering.build(command)
            case Backfill():
                return steering.backfill(command)
            case SteerRequest():
                return self._steer(command)
            case CancelRun():
                return steering.cancel(command)
            case RetryRun():
                return steering.retry(command)
            case Reload():
                return Reply("Only `serve` and `dev` reload, and neither is running.")
            case EndWait():
                return self.parts.runs.waits.end(command)
            case SetPaused():
                return self._set_paused(command)

    def _steer(self, command: SteerRequest) -> Reply:
        reply = self.parts.steering.steer(command)
        runs = self.state.runs.values()
        if any(command.request in run.backfills for run in runs):
            self.load(self.topology)  # which holds or frees them, as for a job's pause
        return reply

    def _set_retired(self, command: SetRetired) -> Reply:
        if not set_retired(self.topology, self.parts.relations, command):
            return Reply()
        self.load(self.topology)
        for run in list(self.state.runs.values()):
            node = self.topology.jobs.get(run.job)
            if node and node.scheme == run.scheme and node.partitions.is_retired(run.key):
                self.parts.runs.cancel(run)
        return Reply(count=1)

    def _set_paused(self, command: SetPaused) -> Reply:
        waiting = skipped = 0
        if command.paused:
            pausing.pause(self.topology, self.state, command)
        else:
            waiting, skipped = pausing.resume(self.topology, self.parts.relations, command)
        self.load(self.topology)
        return Reply(count=waiting, skipped=skipped)
