"""/api/v1. A function's annotations and docstring are its entry in the OpenAPI description."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater.model.commands import Backfill, NewUpdate
from headwater.model.errors import UsageError
from headwater.scheduler.upkeep import Collected
from headwater.service import Service, forgetting, lineage, projects, quality, upkeep, views
from headwater.service.diffing import DiffView
from headwater.service.views import Page
from headwater.web import shapes
from headwater.web.backend import Backend
from headwater.web.shapes import terms, words
from headwater.web.wire import field_to_blame, json_response, read_body, read_query

PREFIX = "/api/v1"

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass
class Endpoint:
    """A plain function gets the service, on a thread. A coroutine gets the backend."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[..., Any]

    @cached_property
    def shape(self) -> type[shapes.Input]:
        return self.handler.__annotations__["given"]  # type: ignore[no-any-return]

    @property
    def has_body(self) -> bool:
        return self.method == "POST" and "{" not in self.path

    def route(self, backend: Backend) -> Route:
        lane = backend.query if self.method == "GET" else backend.command
        on_loop, has_body = inspect.iscoroutinefunction(self.handler), self.has_body

        async def answer(request: Request) -> Response:
            if has_body:
                # An ignored `?selection=` would turn a small command into one on everything.
                if request.scope["query_string"]:
                    read_query(request, shapes.Input)
                given = await read_body(request, self.shape)
            else:
                given = read_query(request, self.shape)
            try:
                if on_loop:
                    return json_response(await self.handler(backend, given))
                return await lane(lambda service: json_response(self.handler(service, given)))
            except UsageError as error:
                error.field = field_to_blame(error, given)
                raise

        return Route(PREFIX + self.path, answer, methods=[self.method])


ENDPOINTS: list[Endpoint] = []


def _on(method: Literal["GET", "POST"], path: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ENDPOINTS.append(Endpoint(method, path, handler))
        return handler

    return register


# First, because routes are tried in order and this one is called the most.
@_on("POST", "/updates")
async def record_update(backend: Backend, given: shapes.UpdateBody) -> views.Recorded:
    """Record an update. The answer comes once it is stored."""
    receipt = None if given.id is None else str(given.id)
    return await backend.intake.record(
        NewUpdate(given.asset, given.partition, given.extra, given.data_version, receipt=receipt)
    )


@_on("GET", "/updates")
def list_updates(service: Service, given: shapes.UpdateFilter) -> Page[views.UpdateView]:
    """List an asset's updates, newest first."""
    return service.assets.updates(
        given.asset, given.partition, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/assets")
def list_assets(service: Service, given: shapes.AssetFilter) -> Page[views.StatusView]:
    """List the state of every asset and job, upstream first."""
    return service.assets.statuses(
        terms(given.selection or []),
        states=words(given.state),
        search=given.search,
        cursor=given.cursor,
        limit=given.limit,
    )


@_on("GET", "/assets/{name:path}")
def show_asset(service: Service, given: shapes.ByName) -> views.AssetView:
    """Show an asset or job with its declarations and neighbours."""
    return service.assets.show(given.name)


@_on("GET", "/why/{name:path}")
def explain(service: Service, given: shapes.Slot) -> views.WhyView:
    """Say why it is in its state, what it waits for and when it runs next."""
    return service.assets.why(given.name, given.partition)


@_on("GET", "/consumers/{name:path}")
def list_consumers(service: Service, given: shapes.NamePage) -> Page[views.Link]:
    """List the jobs that read an asset."""
    return service.assets.consumers(given.name, cursor=given.cursor, limit=given.limit)


@_on("GET", "/lag/{name:path}")
def plot_lag(service: Service, given: shapes.ByName) -> list[views.LagPoint]:
    """List the corners of lag over time."""
    return service.assets.lag(given.name)


@_on("GET", "/rows/{name:path}")
def show_rows(service: Service, given: shapes.RowLimit) -> views.TableView | None:
    """Show the first rows of a table value, or null for any other value."""
    return service.assets.rows(given.name, given.partition, given.limit)


@_on("GET", "/partitions/{name:path}")
def list_partitions(service: Service, given: shapes.PartitionFilter) -> Page[views.Cell]:
    """List the state of each partition, oldest first."""
    return service.partitions.cells(
        given.name, given.first, given.last, cursor=given.cursor, limit=given.limit
    )


@_on("POST", "/mark")
def mark_partitions(service: Service, given: shapes.MarkBody) -> views.Marked:
    """Adopt data that exists: make a range complete without running it."""
    return service.partitions.mark(given.name, given.first, given.last)


@_on("POST", "/freeze")
def freeze_partitions(service: Service, given: shapes.MarkBody) -> views.Switched:
    """Keep a range of partitions from running, whoever asks."""
    return service.partitions.set_frozen(given.name, True, given.first, given.last)


@_on("POST", "/retire")
def retire_key(service: Service, given: shapes.KeyBody) -> views.Switched:
    """Take a key out of a job or an asset, and out of the jobs below that share it."""
    return service.partitions.set_retired(given.name, given.key, True)


@_on("POST", "/reinstate")
def reinstate_key(service: Service, given: shapes.KeyBody) -> views.Switched:
    """Bring a retired key back."""
    return service.partitions.set_retired(given.name, given.key, False)


@_on("POST", "/forget")
def forget_name(service: Service, given: shapes.ByName) -> forgetting.Forgotten:
    """Remove the history and the stored values of a name that is no longer defined."""
    return forgetting.forget(service, given.name)


@_on("POST", "/thaw")
def thaw_partitions(service: Service, given: shapes.MarkBody) -> views.Switched:
    """Let a range of partitions run again, and absorb what was kept from it."""
    return service.partitions.set_frozen(given.name, False, given.first, given.last)


@_on("GET", "/carry/{name:path}")
def preview_carry(service: Service, given: shapes.ByName) -> views.CarryView:
    """Say what the complete partitions of a job's earlier scheme cover."""
    return service.partitions.preview_carry(given.name)


@_on("POST", "/carry/{name:path}")
def carry_partitions(service: Service, given: shapes.ByName) -> views.Marked:
    """Mark what the complete partitions of a job's earlier scheme cover."""
    return service.partitions.carry(given.name)


@_on("GET", "/runs")
def list_runs(service: Service, given: shapes.RunFilter) -> Page[views.RunView]:
    """List runs, newest first."""
    return service.runs.page(
        job=given.job,
        partition=given.partition,
        states=words(given.state),
        request=given.request,
        cursor=given.cursor,
        limit=given.limit,
    )


@_on("GET", "/runs/{id}")
def show_run(service: Service, given: shapes.ById) -> views.RunDetail:
    """Show a run with its steps and attempts."""
    return service.runs.show(given.id)


@_on("GET", "/runs/{id}/logs")
def read_log(service: Service, given: shapes.LogPart) -> views.LogView:
    """Read on in an attempt's log."""
    return service.runs.log(given.id, given.attempt, given.offset)


@_on("POST", "/runs/{id}/cancel")
def cancel_run(service: Service, given: shapes.ById) -> views.RunDetail:
    """Cancel a run."""
    return service.runs.cancel(given.id)


@_on("POST", "/runs/{id}/retry")
def retry_run(service: Service, given: shapes.ById) -> views.RequestView:
    """Run a run's slot again."""
    return service.requests.retry(given.id)


@_on("POST", "/build")
def build(service: Service, given: shapes.BuildBody) -> views.RequestView:
    """Build what is missing, stale, failed or late, with its upstream."""
    return service.requests.build(
        terms(given.selection), given.partition, force=given.force, params=given.params
    )


@_on("POST", "/trigger")
def trigger(service: Service, given: shapes.TriggerBody) -> views.RequestView:
    """Run one job, whatever its state."""
    return service.requests.trigger(given.job, given.partition, given.params, publish=given.publish)


@_on("GET", "/requests/{id}")
def show_request(service: Service, given: shapes.ById) -> views.RequestView:
    """Follow a backfill, build, trigger or retry."""
    return service.requests.show(given.id)


@_on("POST", "/requests/{id}/pause")
def pause_request(service: Service, given: shapes.ById) -> views.RequestView:
    """Start no more runs of a backfill."""
    return service.requests.steer(given.id, "pause")


@_on("POST", "/requests/{id}/resume")
def resume_request(service: Service, given: shapes.ById) -> views.RequestView:
    """Go on with a paused backfill."""
    return service.requests.steer(given.id, "resume")


@_on("POST", "/requests/{id}/cancel")
def cancel_request(service: Service, given: shapes.ById) -> views.RequestView:
    """End a request, and stop the runs that no other request wants."""
    return service.requests.steer(given.id, "cancel")


@_on("GET", "/backfills")
def list_backfills(service: Service, given: shapes.Paged) -> Page[views.RequestView]:
    """List backfills, newest first."""
    return service.requests.backfills(cursor=given.cursor, limit=given.limit)


@_on("POST", "/backfills")
def start_backfill(service: Service, given: shapes.BackfillBody) -> views.RequestView:
    """Make a range of partitions complete."""
    return service.requests.start(_backfill(service, given))


@_on("POST", "/backfills/preview")
def preview_backfill(service: Service, given: shapes.BackfillBody) -> views.PreviewView:
    """Say what a backfill would do, and start nothing."""
    return service.requests.preview(_backfill(service, given))


@_on("GET", "/system")
def show_system(service: Service, given: shapes.Input) -> views.Health:
    """Show the scheduler, its workers and watchers, and what is paused."""
    return service.operations.health()


@_on("GET", "/projects")
def list_projects(service: Service, given: shapes.Input) -> list[projects.ProjectView]:
    """List the projects, with the version of each and the error of a load that failed."""
    return projects.projects(service.ledger)


@_on("POST", "/reload")
async def reload(backend: Backend, given: shapes.ReloadBody) -> list[projects.ProjectView]:
    """Read the server's own paths again. The answer comes once the new code is live."""
    return await backend.deploy(
        lambda service: projects.reload(service.ledger, given.project, given.timeout)
    )


@_on("POST", "/pause")
def pause(service: Service, given: shapes.PauseBody) -> views.Health:
    """Start only the runs that people ask for."""
    return service.operations.set_paused(True, terms(given.selection))


@_on("POST", "/resume")
def resume(service: Service, given: shapes.ResumeBody) -> views.Resumed:
    """Undo a pause, and count the runs that were waiting."""
    return service.operations.resume(
        terms(given.selection), skip_missed=given.skip_missed, dry_run=given.dry_run
    )


@_on("GET", "/summary")
def summarise(service: Service, given: shapes.Input) -> views.Summary:
    """Count assets and jobs by state."""
    return service.assets.summary()


@_on("GET", "/troubles")
def list_troubles(service: Service, given: shapes.Limited) -> list[views.Trouble]:
    """Group what is late, failed or overdue by its root cause."""
    return service.assets.troubles(given.limit)


@_on("GET", "/upcoming")
def list_upcoming(service: Service, given: shapes.Limited) -> list[views.Upcoming]:
    """List each job's next run, soonest first."""
    return service.operations.upcoming(given.limit)


@_on("GET", "/forecast")
async def forecast(backend: Backend, given: shapes.Horizon) -> views.ForecastView:
    """Forecast runs, work and lateness, without running any of the user's functions."""
    return await backend.forecaster.make(given.span, given.workers)


@_on("POST", "/diff")
async def diff(backend: Backend, given: shapes.DiffBody) -> DiffView:
    """Say what loading the definitions that `headwater diff` sends would change. It loads none."""
    return await backend.forecaster.diff(given.definitions)


@_on("GET", "/alerts")
def list_alerts(service: Service, given: shapes.AlertFilter) -> Page[views.AlertView]:
    """List alerts, newest first."""
    return service.operations.alerts(
        asset=given.asset, kind=given.kind, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/quality")
def list_results(service: Service, given: shapes.QualityFilter) -> Page[quality.ResultView]:
    """List the newest result of each check on each partition, failures first."""
    return service.quality.results(
        given.asset, given.partition, cursor=given.cursor, limit=given.limit
    )


@_on("GET", "/quality/refused/{name:path}")
def show_refused(service: Service, given: shapes.RowLimit) -> quality.RefusedView:
    """Show a version that a blocking check has refused, with its first rows."""
    return service.quality.refused(given.name, given.partition, given.limit)


@_on("POST", "/quality/accept")
def accept_refused(service: Service, given: shapes.AcceptBody) -> quality.Accepted:
    """Publish a refused version, which releases all that it held back."""
    return service.quality.accept(given.name, given.partition, given.reason)


@_on("GET", "/lineage")
def show_lineage(service: Service, given: shapes.Input) -> lineage.Report:
    """Set what jobs were seen to read and write against what they declare."""
    with service.read() as reading:
        return lineage.report(reading.topology, reading.snapshot.facts)


@_on("GET", "/check")
def check(service: Service, given: shapes.Input) -> views.CheckView:
    """Warn of what the loaded definitions cannot do."""
    return service.operations.check()


@_on("POST", "/gc")
def collect_garbage(service: Service, given: shapes.CollectBody) -> Collected:
    """Remove old values, logs and history that nothing uses."""
    return upkeep.collect_garbage(service, given.keep, dry_run=given.dry_run)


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
