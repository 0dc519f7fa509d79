"""/api/v1. A function's annotations and docstring are its entry in the OpenAPI description."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from msgspec.structs import asdict

from headwater.model.access import Role
from headwater.model.commands import Backfill, NewUpdate
from headwater.model.times import parse_duration
from headwater.scheduler.upkeep import Collected
from headwater.service import (
    Service,
    access,
    audit,
    diffing,
    forgetting,
    lineage,
    projects,
    quality,
    upkeep,
    values,
)
from headwater.service.compiled import CompiledView, compiled_sql
from headwater.service.diffing import DiffView
from headwater.service.forecast import forecast as make_forecast
from headwater.service.proposals import unpacked
from headwater.service.timetable import timetable as make_timetable
from headwater.service.views.assets import (
    AssetRow,
    AssetView,
    Download,
    LagPoint,
    Link,
    Recorded,
    StatusView,
    Summary,
    TableView,
    Trouble,
    UpdateView,
    WhyView,
)
from headwater.service.views.common import Page, Place
from headwater.service.views.forecasts import ForecastView, Upcoming
from headwater.service.views.partitions import CarryView, Cell, GridView, Marked, Switched
from headwater.service.views.requests import CallsView, PreviewView, RequestView
from headwater.service.views.runs import LogView, RunCounts, RunDetail, RunView
from headwater.service.views.system import AlertView, CheckView, Health, Resumed
from headwater.service.views.timetable import TimetableView
from headwater.web import shapes
from headwater.web.shapes import terms, words

PREFIX = "/api/v1"
FORMAT_HEADER = "x-headwater-format"
MAX_SENT_BYTES = 1 << 30

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass
class Endpoint:
    """One thing that a client can ask for. A server and the command line call the same handler."""

    method: Literal["GET", "POST"]
    path: str
    role: Role
    handler: Callable[..., Any]

    @cached_property
    def shape(self) -> type[shapes.Input]:
        return self.handler.__annotations__["given"]  # type: ignore[no-any-return]

    @property
    def answer(self) -> Any:
        return self.handler.__annotations__["return"]


ENDPOINTS: list[Endpoint] = []


def _on(method: Literal["GET", "POST"], path: str, role: Role) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ENDPOINTS.append(Endpoint(method, path, role, handler))
        return handler

    return register


def endpoint_of(handler: object) -> Endpoint:
    return next(each for each in ENDPOINTS if each.handler is handler)


def new_update(given: shapes.UpdateBody) -> NewUpdate:
    receipt = None if given.id is None else str(given.id)
    return NewUpdate(given.asset, given.partition, given.extra, given.data_version, receipt=receipt)


# First, because routes are tried in order and this one is called the most.
@_on("POST", "/updates", "operator")
def record_update(service: Service, given: shapes.UpdateBody) -> Recorded:
    """Record an update. The answer comes once it is stored."""
    return service.operations.record([new_update(given)])


@_on("POST", "/updates/together", "operator")
def record_updates(service: Service, given: shapes.UpdatesBody) -> Recorded:
    """Record an update of each of several partitions: all of them, or none."""
    return service.operations.record(
        [NewUpdate(given.asset, key, given.extra, given.data_version) for key in given.partitions]
    )


@_on("GET", "/updates", "viewer")
def list_updates(service: Service, given: shapes.UpdateFilter) -> Page[UpdateView]:
    """List an asset's updates, newest first."""
    return service.assets.updates(
        given.asset, given.partition, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/assets", "viewer")
def list_assets(service: Service, given: shapes.AssetFilter) -> Page[StatusView]:
    """List the state of every asset and job, upstream first."""
    return service.assets.statuses(
        terms(given.selection or []),
        states=words(given.state),
        search=given.search,
        cursor=given.cursor,
        limit=given.limit,
    )


@_on("GET", "/assets/{name:path}", "viewer")
def show_asset(service: Service, given: shapes.Slot) -> AssetView:
    """Show an asset or job with its declarations and neighbours."""
    return service.assets.show(given.name, given.partition)


@_on("GET", "/links", "viewer")
def list_links(service: Service, given: shapes.Selected) -> Page[AssetRow]:
    """List assets with their writers and consumers."""
    return service.assets.listing(
        terms(given.selection or []),
        cursor=given.cursor,
        limit=given.limit,
    )


@_on("GET", "/values/{name:path}", "viewer")
def download(service: Service, given: shapes.ValueChoice) -> Download:
    """Send a stored value: Parquet, or with `unpickle` also a pickle."""
    most = None if service.by.actor.via == "local" else MAX_SENT_BYTES
    return values.download(
        service, given.name, given.partition, pickles=given.unpickle, most_bytes=most
    )


@_on("GET", "/why/{name:path}", "viewer")
def explain(service: Service, given: shapes.Slot) -> WhyView:
    """Say why it is in its state, what it waits for and when it runs next."""
    return service.assets.why(given.name, given.partition)


@_on("GET", "/consumers/{name:path}", "viewer")
def list_consumers(service: Service, given: shapes.NamePage) -> Page[Link]:
    """List the jobs that read an asset."""
    return service.assets.consumers(given.name, cursor=given.cursor, limit=given.limit)


@_on("GET", "/lag/{name:path}", "viewer")
def plot_lag(service: Service, given: shapes.ByName) -> list[LagPoint]:
    """List the corners of lag over time."""
    return service.assets.lag(given.name)


@_on("GET", "/rows/{name:path}", "viewer")
def show_rows(service: Service, given: shapes.RowLimit) -> TableView | None:
    """Show the first rows of a table value, or null for any other value."""
    return service.assets.rows(given.name, given.partition, given.limit, given.as_text)


@_on("GET", "/compiled/{name:path}", "viewer")
def show_compiled(service: Service, given: shapes.Slot) -> CompiledView | None:
    """Show the SQL that dbt last compiled for a model, or null if no recent run has any."""
    return compiled_sql(service, given.name, given.partition)


@_on("GET", "/partitions/{name:path}", "viewer")
def list_partitions(service: Service, given: shapes.PartitionFilter) -> Page[Cell]:
    """List the state of each partition, oldest first."""
    return service.partitions.cells(
        given.name, given.first, given.last, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/grid/{name:path}", "viewer")
def show_grid(service: Service, given: shapes.Range) -> GridView:
    """Show a range of partitions whole, with its counts and gaps."""
    return service.partitions.grid(given.name, given.first, given.last)


@_on("POST", "/mark", "operator")
def mark_partitions(service: Service, given: shapes.MarkBody) -> Marked:
    """Adopt data that exists: make a range complete without running it."""
    return service.partitions.mark(given.name, given.first, given.last)


@_on("POST", "/freeze", "operator")
def freeze_partitions(service: Service, given: shapes.MarkBody) -> Switched:
    """Keep a range of partitions from running, whoever asks."""
    return service.partitions.set_frozen(given.name, True, given.first, given.last)


@_on("POST", "/retire", "operator")
def retire_key(service: Service, given: shapes.KeyBody) -> Switched:
    """Take a key out of a job or an asset, and out of the jobs below that share it."""
    return service.partitions.set_retired(given.name, given.key, True)


@_on("POST", "/reinstate", "operator")
def reinstate_key(service: Service, given: shapes.KeyBody) -> Switched:
    """Bring a retired key back."""
    return service.partitions.set_retired(given.name, given.key, False)


@_on("POST", "/forget", "admin")
def forget_name(service: Service, given: shapes.ActOnName) -> forgetting.Forgotten:
    """Remove the history and the stored values of a name that is no longer defined."""
    return forgetting.forget(service, given.name)


@_on("POST", "/thaw", "admin")
def thaw_partitions(service: Service, given: shapes.MarkBody) -> Switched:
    """Let a range of partitions run again, and absorb what was kept from it."""
    return service.partitions.set_frozen(given.name, False, given.first, given.last)


@_on("GET", "/carry/{name:path}", "viewer")
def preview_carry(service: Service, given: shapes.ByName) -> CarryView:
    """Say what the complete partitions of a job's earlier scheme cover."""
    return service.partitions.preview_carry(given.name)


@_on("POST", "/carry/{name:path}", "operator")
def carry_partitions(service: Service, given: shapes.ActOnName) -> Marked:
    """Mark what the complete partitions of a job's earlier scheme cover."""
    return service.partitions.carry(given.name)


@_on("GET", "/runs", "viewer")
def list_runs(service: Service, given: shapes.RunFilter) -> Page[RunView]:
    """List runs, newest first. `since` and `until` are about when they were created."""
    filters = asdict(given)
    return service.runs.page(states=words(filters.pop("state")), **filters)


@_on("GET", "/runs/counts", "viewer")
def count_runs(service: Service, given: shapes.RunsCounted) -> RunCounts:
    """Count the runs that match, by state."""
    return service.runs.count(**asdict(given))


@_on("GET", "/runs/{id}", "viewer")
def show_run(service: Service, given: shapes.ById) -> RunDetail:
    """Show a run with its steps and attempts."""
    return service.runs.show(given.id)


@_on("GET", "/runs/{id}/checks", "viewer")
def list_run_checks(service: Service, given: shapes.ById) -> list[quality.ResultView]:
    """List what the checks made of a run's outputs, failures first."""
    return service.runs.checks(given.id)


@_on("GET", "/runs/{id}/rows", "viewer")
def show_run_rows(service: Service, given: shapes.RunRows) -> TableView | None:
    """Show the first rows of what an unpublished run made, or null if that is no table."""
    return service.runs.rows(given.id, given.limit, given.as_text)


@_on("GET", "/runs/{id}/logs", "viewer")
def read_log(service: Service, given: shapes.LogPart) -> LogView:
    """Read on in an attempt's log."""
    return service.runs.log(given.id, given.attempt, given.offset)


@_on("POST", "/runs/{id}/cancel", "operator")
def cancel_run(service: Service, given: shapes.CancelBody) -> RunDetail:
    """Cancel a run."""
    return service.runs.cancel(given.id, given.keep_update)


@_on("POST", "/runs/{id}/retry", "operator")
def retry_run(service: Service, given: shapes.ActOnId) -> RequestView:
    """Run a run's slot again."""
    return service.requests.retry(given.id)


@_on("POST", "/build", "operator")
def build(service: Service, given: shapes.BuildBody) -> RequestView:
    """Build what is missing, stale, failed or late, with its upstream."""
    return service.requests.build(
        terms(given.selection), given.partition, force=given.force, params=given.params
    )


@_on("POST", "/trigger", "operator")
def trigger(service: Service, given: shapes.TriggerBody) -> RequestView:
    """Run one job, whatever its state."""
    return service.requests.trigger(given.job, given.partition, given.params, publish=given.publish)


@_on("GET", "/requests/{id}", "viewer")
def show_request(service: Service, given: shapes.ById) -> RequestView:
    """Follow a backfill, build, trigger or retry."""
    return service.requests.show(given.id)


@_on("GET", "/requests/{id}/failures", "viewer")
def list_failures(service: Service, given: shapes.LimitedById) -> list[RunView]:
    """List the runs that failed a request: its own, and those that it waited for."""
    return service.runs.failures(service.requests.show(given.id), given.limit)


@_on("POST", "/requests/{id}/pause", "operator")
def pause_request(service: Service, given: shapes.ActOnId) -> RequestView:
    """Start no more runs of a backfill."""
    return service.requests.steer(given.id, "pause")


@_on("POST", "/requests/{id}/resume", "operator")
def resume_request(service: Service, given: shapes.ActOnId) -> RequestView:
    """Go on with a paused backfill."""
    return service.requests.steer(given.id, "resume")


@_on("POST", "/requests/{id}/cancel", "operator")
def cancel_request(service: Service, given: shapes.ActOnId) -> RequestView:
    """End a request, and stop the runs that no other request wants."""
    return service.requests.steer(given.id, "cancel")


@_on("POST", "/requests/{id}/rerun", "operator")
def rerun_failed(service: Service, given: shapes.ActOnId) -> RequestView:
    """Start a backfill of what failed in this one and is still failed, with the same options."""
    return service.requests.rerun(given.id)


@_on("GET", "/requests/{id}/calls", "viewer")
def list_calls(service: Service, given: shapes.ById) -> CallsView:
    """Say how a request's runs were shared among calls."""
    return service.requests.calls(given.id)


@_on("GET", "/backfills", "viewer")
def list_backfills(service: Service, given: shapes.Paged) -> Page[RequestView]:
    """List backfills, newest first."""
    return service.requests.backfills(cursor=given.cursor, limit=given.limit)


@_on("POST", "/backfills", "operator")
def start_backfill(service: Service, given: shapes.BackfillBody) -> RequestView:
    """Make a range of partitions complete."""
    return service.requests.start(_backfill(service, given))


@_on("POST", "/backfills/preview", "viewer")
def preview_backfill(service: Service, given: shapes.PreviewBody) -> PreviewView:
    """Say what a backfill would do, and start nothing."""
    return service.requests.preview(_backfill(service, given), given.workers)


@_on("GET", "/system", "viewer")
def show_system(service: Service, given: shapes.Input) -> Health:
    """Show the scheduler, its workers and watchers, and what is paused."""
    return service.operations.health()


@_on("GET", "/projects", "viewer")
def list_projects(service: Service, given: shapes.Input) -> list[projects.ProjectView]:
    """List the projects, with the version of each and the error of a load that failed."""
    return projects.projects(service.ledger)


@_on("POST", "/reload", "admin")
def reload(service: Service, given: shapes.ReloadBody) -> list[projects.ProjectView]:
    """Read the server's own paths again. The answer comes once the new code is live."""
    return projects.reload(service.ledger, service.by, given.project, given.timeout)


@_on("POST", "/pause", "operator")
def pause(service: Service, given: shapes.PauseBody) -> Health:
    """Start only the runs that people ask for."""
    return service.operations.set_paused(True, terms(given.selection))


@_on("POST", "/resume", "operator")
def resume(service: Service, given: shapes.ResumeBody) -> Resumed:
    """Undo a pause, and count the runs that were waiting."""
    return service.operations.resume(
        terms(given.selection), skip_missed=given.skip_missed, dry_run=given.dry_run
    )


@_on("GET", "/summary", "viewer")
def summarise(service: Service, given: shapes.Input) -> Summary:
    """Count assets and jobs by state."""
    return service.assets.summary()


@_on("GET", "/troubles", "viewer")
def list_troubles(service: Service, given: shapes.Limited) -> list[Trouble]:
    """Group what is late, failed or overdue by its root cause."""
    return service.assets.troubles(given.limit)


@_on("GET", "/upcoming", "viewer")
def list_upcoming(service: Service, given: shapes.Limited) -> list[Upcoming]:
    """List each job's next run, soonest first."""
    return service.operations.upcoming(given.limit)


@_on("GET", "/forecast", "viewer")
def forecast(service: Service, given: shapes.SelectedHorizon) -> ForecastView:
    """Forecast runs, work and lateness, without running any of the user's functions."""
    from headwater import simulate

    seconds, selection = parse_duration(given.span), terms(given.selection)
    return make_forecast(service, simulate.forecast, seconds, given.workers, selection)


@_on("GET", "/timetable", "viewer")
def timetable(service: Service, given: shapes.Horizon) -> TimetableView:
    """Forecast the use of the workers and pools, with what will be late, when and why."""
    from headwater import simulate

    return make_timetable(service, simulate.occupancy, parse_duration(given.span), given.workers)


@_on("POST", "/diff", "viewer")
def diff(service: Service, given: shapes.DiffBody) -> DiffView:
    """Say what loading the definitions that `headwater diff` sends would change. It loads none."""
    return diffing.diff(service, unpacked(given.definitions))


@_on("GET", "/alerts", "viewer")
def list_alerts(service: Service, given: shapes.AlertFilter) -> Page[AlertView]:
    """List alerts, newest first."""
    return service.operations.alerts(
        asset=given.asset, kind=given.kind, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/quality", "viewer")
def list_results(service: Service, given: shapes.QualityFilter) -> Page[quality.ResultView]:
    """List the newest result of each check on each partition, failures first."""
    return service.quality.results(
        given.asset, given.partition, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/quality/history", "viewer")
def list_past_results(service: Service, given: shapes.PastResults) -> list[quality.ResultView]:
    """List the results of checks, earlier ones too, newest first."""
    return service.quality.history(
        given.asset, given.partition, given.limit, check=given.check, before=given.before
    )


@_on("GET", "/quality/unchecked", "viewer")
def list_unchecked(service: Service, given: shapes.Input) -> list[Place]:
    """List the partitions with a version that checks have yet to see."""
    waiting = (each for each in service.quality.reviews() if each.opened is not None)
    return [Place(each.asset, each.key or None) for each in waiting]


@_on("GET", "/quality/refused/{name:path}", "viewer")
def show_refused(service: Service, given: shapes.RowLimit) -> quality.RefusedView:
    """Show a version that a blocking check has refused, with its first rows."""
    return service.quality.refused(given.name, given.partition, given.limit, given.as_text)


@_on("POST", "/quality/accept", "admin")
def accept_refused(service: Service, given: shapes.AcceptBody) -> quality.Accepted:
    """Publish a refused version, which releases all that it held back."""
    return service.quality.accept(given.name, given.partition, given.reason, given.made)


@_on("GET", "/lineage", "viewer")
def show_lineage(service: Service, given: shapes.Input) -> lineage.Report:
    """Set what jobs were seen to read and write against what they declare."""
    with service.read() as reading:
        return lineage.report(reading.topology, reading.snapshot.facts)


@_on("GET", "/check", "viewer")
def check(service: Service, given: shapes.Input) -> CheckView:
    """Warn of what the loaded definitions cannot do."""
    return service.operations.check()


@_on("POST", "/gc", "admin")
def collect_garbage(service: Service, given: shapes.CollectBody) -> Collected:
    """Remove old values, logs and history that nothing uses."""
    return upkeep.collect_garbage(service, given.keep, dry_run=given.dry_run)


@_on("GET", "/me", "viewer")
def show_actor(service: Service, given: shapes.Input) -> access.ActorView:
    """Say who the caller is taken to be."""
    actor = service.by.actor
    return access.ActorView(actor.name, actor.via, actor.role, actor.project or None)


@_on("GET", "/audit", "viewer")
def list_actions(service: Service, given: shapes.AuditFilter) -> Page[audit.ActionView]:
    """List who did what and why, newest first."""
    return audit.audit(service, **asdict(given))


@_on("GET", "/tokens", "admin")
def list_tokens(service: Service, given: shapes.Input) -> list[access.TokenView]:
    """List the named tokens, without their secrets."""
    return access.list_tokens(service)


@_on("POST", "/tokens", "admin")
def create_token(service: Service, given: shapes.TokenBody) -> access.NewToken:
    """Make a named token. Its secret is sent this once."""
    return access.create_token(
        service, given.name, given.role, given.project, given.assets, given.expires
    )


@_on("POST", "/tokens/revoke", "admin")
def revoke_token(service: Service, given: shapes.ActOnName) -> access.Revoked:
    """End a token and its sessions, or the sessions of a person."""
    return access.revoke(service, given.name)


def _backfill(service: Service, given: shapes.BackfillBody) -> Backfill:
    return service.requests.backfill(
        terms(given.selection),
        given.first,
        given.last,
        only=given.only,
        force=given.force,
        concurrency=given.concurrency,
        wake=given.wake,
        params=given.params,
    )
