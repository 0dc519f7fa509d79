"""The methods of `Client` that change nothing."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from headwater.client.sides import Side
from headwater.execute import formats
from headwater.model.errors import HeadwaterError
from headwater.service import Service, access
from headwater.service.audit import ActionView
from headwater.service.diffing import DiffView, Proposal
from headwater.service.lineage import Report
from headwater.service.paging import MAX_LIMIT, checked_limit, every
from headwater.service.projects import ProjectView
from headwater.service.proposals import packed
from headwater.service.quality import RefusedView, ResultView
from headwater.service.values import NO_VALUE
from headwater.service.views.assets import (
    AssetRow,
    AssetView,
    Link,
    StatusView,
    TableView,
    UpdateView,
    WhyView,
)
from headwater.service.views.common import Page, Place
from headwater.service.views.forecasts import ForecastView, Upcoming
from headwater.service.views.partitions import GridView
from headwater.service.views.requests import RequestView
from headwater.service.views.runs import LogView, RunCounts, RunDetail, RunView
from headwater.service.views.system import AlertView, CheckView, Health
from headwater.service.views.timetable import TimetableView
from headwater.web import api, shapes

Paged = TypeVar("Paged", bound=shapes.Paged)
Item = TypeVar("Item")
Moment = str | date | timedelta


class Looking:
    """A name is that of an asset or a job, or an asset's URI. Histories come newest first."""

    _side: Side

    def status(self, *selection: str, states: Sequence[str] = ()) -> list[StatusView]:
        """List the state of every asset and job, or of a selection."""
        given = shapes.AssetFilter(selection=list(selection), state=_joined(states))
        return self._all(api.list_assets, given)

    def why(self, name: str, partition: str | None = None) -> WhyView:
        """Explain a state, what it waits for and when it runs next."""
        return self._side.call(api.explain, shapes.Slot(name, partition))

    def assets(self, *selection: str) -> list[AssetRow]:
        """List assets with their writers and consumers."""
        return self._all(api.list_links, shapes.Selected(selection=list(selection)))

    def asset(self, name: str, partition: str | None = None) -> AssetView:
        """Show an asset with its declarations and neighbours."""
        return self._side.call(api.show_asset, shapes.Slot(name, partition))

    def consumers(self, name: str) -> list[Link]:
        """List the jobs that read an asset."""
        return self._all(api.list_consumers, shapes.NamePage(name=name))

    def updates(
        self, name: str, partition: str | None = None, *, limit: int = 100
    ) -> list[UpdateView]:
        """List an asset's updates."""
        given = shapes.UpdateFilter(asset=name, partition=partition, limit=limit)
        return self._side.call(api.list_updates, given).items

    def rows(
        self, name: str, partition: str | None = None, *, limit: int = 20, as_text: bool = False
    ) -> TableView | None:
        """Return the first rows of a table value, or None for any other value."""
        return self._side.call(api.show_rows, shapes.RowLimit(name, partition, limit, as_text))

    def load(self, name: str, partition: str | None = None, *, unpickle: bool = False) -> Any:
        """Return the newest stored value, whether or not it is fresh.

        Unpickling runs whatever code the bytes name. So from a server, a value that is not a table
        is loaded only with `unpickle`.
        """
        trusted = unpickle or not self._side.is_remote
        stored = self._side.call(api.download, shapes.ValueChoice(name, partition, trusted))
        if stored.format == NO_VALUE:
            return None
        if not (trusted or formats.is_parquet(stored.format)):
            raise HeadwaterError(f"The server sent {name} as a pickle unasked. It was not loaded.")
        try:
            return formats.decode(stored.format, stored.data)
        except (HeadwaterError, MemoryError):
            raise
        except Exception as error:
            raise HeadwaterError(
                f"The value of {name} cannot be loaded here ({type(error).__name__}: {error}). "
                "It needs the libraries and the classes that made it."
            ) from None

    def partitions(self, name: str, first: str | None = None, last: str | None = None) -> GridView:
        """Show the state of each partition of an inclusive range, with counts and gaps."""
        return self._side.call(api.show_grid, shapes.Range(name, first, last))

    def quality(self, name: str | None = None, partition: str | None = None) -> list[ResultView]:
        """List the newest result of each check on each partition, failures first."""
        return self._all(api.list_results, shapes.QualityFilter(asset=name, partition=partition))

    def quality_history(
        self, name: str | None = None, partition: str | None = None, *, limit: int = 100
    ) -> list[ResultView]:
        """List the results of checks, earlier ones too."""
        return self._side.call(api.list_past_results, shapes.PastResults(name, partition, limit))

    def unchecked(self) -> list[Place]:
        """List the partitions with a version that checks have yet to see."""
        return self._side.call(api.list_unchecked, shapes.Input())

    def refused(
        self, name: str, partition: str | None = None, *, rows: int = 20, as_text: bool = False
    ) -> RefusedView:
        """Show a version that a blocking check has refused."""
        return self._side.call(api.show_refused, shapes.RowLimit(name, partition, rows, as_text))

    def runs(
        self,
        job: str | None = None,
        partition: str | None = None,
        *,
        states: Sequence[str] = (),
        request: int | None = None,
        batch: int | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[RunView]:
        """List runs. For older ones, pass the last one's id as `before`.

        `since` and `until` are about when they were created: a time, or how long ago.
        """
        given = shapes.RunFilter(
            job=job,
            partition=partition,
            state=_joined(states),
            request=request,
            batch=batch,
            since=_moment(since),
            until=_moment(until),
            cursor=_cursor(before),
            limit=limit,
        )
        return self._side.call(api.list_runs, given).items

    def count_runs(
        self,
        job: str | None = None,
        partition: str | None = None,
        *,
        request: int | None = None,
        batch: int | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> RunCounts:
        """Count the runs that match, by state."""
        given = shapes.RunsCounted(
            job=job,
            partition=partition,
            request=request,
            batch=batch,
            since=_moment(since),
            until=_moment(until),
        )
        return self._side.call(api.count_runs, given)

    def run_checks(self, id: int) -> list[ResultView]:
        """List what the checks made of a run's outputs, failures first."""
        return self._side.call(api.list_run_checks, shapes.ById(id))

    def show_run(self, id: int) -> RunDetail:
        """Show a run with its steps and attempts."""
        return self._side.call(api.show_run, shapes.ById(id))

    def run_rows(self, id: int, *, limit: int = 20, as_text: bool = False) -> TableView | None:
        """Return the first rows of what an unpublished run made, if that is a table."""
        return self._side.call(api.show_run_rows, shapes.RunRows(id, limit, as_text))

    def logs(self, id: int, attempt: int | None = None, *, offset: int = 0) -> LogView:
        """Read from `offset` on all that an attempt has logged: by its id, or the run's latest."""
        parts = [self._side.call(api.read_log, shapes.LogPart(id, attempt, offset))]
        while (last := parts[-1]).next_offset > offset:
            offset = last.next_offset
            parts.append(self._side.call(api.read_log, shapes.LogPart(id, last.attempt, offset)))
        return replace(last, text="".join(part.text for part in parts))

    def backfills(self, *, limit: int = 100) -> list[RequestView]:
        """List backfills."""
        return self._side.call(api.list_backfills, shapes.Paged(limit=limit)).items

    def request(self, id: int) -> RequestView:
        """Show how far a backfill, a build, a trigger or a retry has come."""
        return self._side.call(api.show_request, shapes.ById(id))

    def failures(self, request: int, *, limit: int = 20) -> list[RunView]:
        """List the runs that failed a request: its own, and those that it waited for."""
        return self._side.call(api.list_failures, shapes.LimitedById(request, limit))

    def alerts(
        self, name: str | None = None, *, kind: str | None = None, limit: int = 100
    ) -> list[AlertView]:
        """List alerts."""
        given = shapes.AlertFilter(asset=name, kind=kind, limit=limit)
        return self._side.call(api.list_alerts, given).items

    def health(self) -> Health:
        """Show the scheduler, its workers and watchers, and what is paused."""
        return self._side.call(api.show_system, shapes.Input())

    def upcoming(self, *, limit: int = 20) -> list[Upcoming]:
        """List each job's next run, soonest first."""
        return self._side.call(api.list_upcoming, shapes.Limited(limit))

    def lineage(self) -> Report:
        """Set what jobs were seen to read and write against what they declare."""
        return self._side.call(api.show_lineage, shapes.Input())

    def check(self) -> CheckView:
        """Warn of what the loaded definitions cannot do."""
        return self._side.call(api.check, shapes.Input())

    def simulate(
        self, duration: str = "1d", *, workers: int | None = None, selection: Sequence[str] = ()
    ) -> ForecastView:
        """Forecast runs, work and lateness. A `selection` narrows the list of planned runs."""
        terms = [selection] if isinstance(selection, str) else list(selection)
        return self._side.call(api.forecast, shapes.SelectedHorizon(duration, workers, terms))

    def timetable(self, duration: str = "1d", *, workers: int | None = None) -> TimetableView:
        """Forecast the use of the workers and pools, with what will be late, when and why."""
        return self._side.call(api.timetable, shapes.Horizon(duration, workers))

    def projects(self) -> list[ProjectView]:
        """List the projects, with the version of each and the error of a load that failed."""
        return self._side.call(api.list_projects, shapes.Input())

    def audit(
        self,
        *,
        actor: str | None = None,
        action: str | None = None,
        about: str | None = None,
        run: int | None = None,
        request: int | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[ActionView]:
        """List who did what, and why. For older entries, pass the last one's id as `before`."""
        given = shapes.AuditFilter(
            actor=actor,
            action=action,
            about=about,
            run=run,
            request=request,
            since=_moment(since),
            until=_moment(until),
            limit=checked_limit(limit),
        )

        def page(cursor: str | None) -> Page[ActionView]:
            from_here = replace(given, cursor=cursor or _cursor(before))
            return self._side.call(api.list_actions, from_here)

        return list(islice(every(page), limit))

    def tokens(self) -> list[access.TokenView]:
        """List the named tokens, without their secrets."""
        return self._side.call(api.list_tokens, shapes.Input())

    def whoami(self) -> access.ActorView:
        """Say who this client acts as, and what it may do."""
        return self._side.call(api.show_actor, shapes.Input())

    def _diff(self, proposal: Proposal) -> DiffView:
        """Only the command line has loaded definitions to propose."""
        return self._side.call(api.diff, shapes.DiffBody(definitions=packed(proposal)))

    def _all(self, handler: Callable[[Service, Paged], Page[Item]], given: Paged) -> list[Item]:
        def page(cursor: str | None) -> Page[Item]:
            return self._side.call(handler, replace(given, cursor=cursor, limit=MAX_LIMIT))

        return list(every(page))


def _joined(words: Sequence[str]) -> str:
    return words if isinstance(words, str) else ",".join(words)


def _moment(given: Moment | None) -> str | None:
    if isinstance(given, timedelta):
        return f"{given.total_seconds():f}s"
    return given.isoformat() if isinstance(given, date) else given


def _cursor(before: int | None) -> str | None:
    return None if before is None else str(max(before, 1))
