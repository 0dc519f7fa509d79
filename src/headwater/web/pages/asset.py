"""The page of one asset or job."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from headwater.model.errors import HeadwaterError
from headwater.model.facts import Observed
from headwater.service import Service, compiled
from headwater.service.lineage import report
from headwater.service.paging import by_offset
from headwater.service.views.assets import AssetView, StatusView
from headwater.service.views.common import Page
from headwater.service.views.runs import RunView
from headwater.web.pages import checks, completeness
from headwater.web.pages.plots import lag_plot
from headwater.web.pages.stored import FEW_ROWS, MOST_ROWS, stored

FEW_NEIGHBOURS = 25
PAGE_NEIGHBOURS = 200
FEW_RESULTS = 6
STRIP_CELLS = 90
HISTORY_ROWS = 8


class AssetQuery(Struct):
    name: str
    partition: str | None = None
    cursor: str | None = None
    # Where a list of neighbours starts, once it has been opened.
    upstream: str | None = None
    downstream: str | None = None
    rows: Annotated[int, Meta(ge=1, le=MOST_ROWS)] = FEW_ROWS
    column: Annotated[int, Meta(ge=0)] = 0
    sql: Literal["compiled"] | None = None


def asset(service: Service, query: AssetQuery) -> dict[str, Any]:
    view = service.assets.show(query.name)
    why = service.assets.why(view.name, query.partition)
    name, partition = view.name, why.partition
    with service.read() as reading:
        observed = [
            fact
            for fact in reading.facts(Observed)
            if fact.job == view.job or any(each.asset == name for each in fact.observation.findings)
        ]
        findings = report(reading.topology, observed).findings
    writers = [link.job for link in view.writers if link.job != name]
    upstream = writers or [link.asset for link in view.reads if not link.previous]
    downstream = [link.job for link in view.consumers]
    if view.kind in ("task", "dag"):
        downstream = view.writes
    results = service.quality.results(name, partition, limit=FEW_RESULTS, backwards=True)
    held = checks.held(service, results.items, partition)
    head = service.assets.head(name, partition)
    refused = held.version if held else None
    # A check that is added later may refuse a version that is already the head.
    versions = [None if head == refused else head, refused]
    value, refused_value = stored(service, versions, query.rows, query.column)
    return {
        "asset": view,
        "why": why,
        "newest": service.assets.status(name, head.key) if head and head.key else None,
        "upstream": _neighbours(service, upstream, query.upstream),
        "downstream": _neighbours(service, downstream, query.downstream),
        "written_by_jobs": bool(writers),
        "plot": lag_plot(service.assets.lag(name), view.max_lag_seconds),
        "ribbon": view.partitions and completeness.ribbon(service, name, partition, STRIP_CELLS),
        "updates": service.assets.updates(name, partition, cursor=query.cursor, limit=HISTORY_ROWS),
        "checks": results,
        "check_plots": checks.plots(service, name, partition),
        "held": held,
        "refused": refused_value,
        "value": value,
        "most_rows": MOST_ROWS,
        "runs": view.job and _runs(service, view.job, name, partition),
        "findings": [each for each in findings if each.job == view.job or each.asset == name],
        **_compiled(service, view, partition, wanted=bool(query.sql)),
    }


def _runs(service: Service, job: str, name: str, partition: str | None) -> Page[RunView]:
    # A job may write an asset whose partitions are not its own.
    topology = service.topology
    own = name not in topology.assets or topology.assets[name].owner is not None
    return service.runs.page(job=job, partition=partition if own else None, limit=HISTORY_ROWS)


def _neighbours(service: Service, names: list[str], cursor: str | None) -> Page[StatusView]:
    most = FEW_NEIGHBOURS if cursor is None else PAGE_NEIGHBOURS
    return by_offset(list(dict.fromkeys(names)), service.assets.status, cursor, most)


def _compiled(
    service: Service, view: AssetView, partition: str | None, *, wanted: bool
) -> dict[str, Any]:
    """It is read from the store, so only for someone who asks."""
    try:
        found = (
            compiled.compiled_sql(service, view.name, partition) if wanted and view.sql else None
        )
    except HeadwaterError as error:
        return {"compiled": None, "compiled_problem": str(error)}
    return {"compiled": found, "compiled_problem": ""}
