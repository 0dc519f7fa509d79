"""The page of one asset or job."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from msgspec import Struct

from headwater.model.errors import HeadwaterError
from headwater.service import Service
from headwater.service.lineage import report
from headwater.service.views.assets import LagPoint, StatusView
from headwater.service.views.common import Page
from headwater.service.views.runs import RunView

NEIGHBOURS = 25
STRIP_CELLS = 90
HISTORY_ROWS = 8
TABLE_ROWS = 10
PLOT_UNITS = 1000
TABLE_WAIT_SECONDS = 0.1

_table_reader = ThreadPoolExecutor(1, "table")


class AssetQuery(Struct):
    name: str
    partition: str | None = None
    cursor: str | None = None


class Plot(NamedTuple):
    """Lag over time in a square of `PLOT_UNITS`, whose top stands for `top_seconds`."""

    line: str
    top_seconds: float
    peak_seconds: float
    points: list[LagPoint]


def asset(service: Service, query: AssetQuery) -> dict[str, Any]:
    view = service.assets.show(query.name)
    why = service.assets.why(view.name, query.partition)
    with service.read() as reading:
        findings = report(reading.topology, reading.snapshot.facts).findings
    writers = [link.job for link in view.writers if link.job != view.name]
    upstream = writers or [link.asset for link in view.reads if not link.previous]
    downstream = [link.job for link in view.consumers]
    if view.kind in ("task", "dag"):
        downstream = view.writes
    return {
        "asset": view,
        "why": why,
        "upstream": _neighbours(service, upstream),
        "downstream": _neighbours(service, downstream),
        "written_by_jobs": bool(writers),
        "plot": _plot(service.assets.lag(view.name), view.max_lag_seconds),
        "grid": view.partitions and service.partitions.grid(view.name, newest=STRIP_CELLS),
        "updates": service.assets.updates(
            view.name, why.partition, cursor=query.cursor, limit=HISTORY_ROWS
        ),
        "checks": service.quality.results(view.name, why.partition, limit=NEIGHBOURS),
        "runs": view.job and _runs(service, view.job, view.name, why.partition),
        **_table(service, view.name, why.partition),
        "findings": [each for each in findings if each.job == view.job or each.asset == view.name][
            :NEIGHBOURS
        ],
    }


def _runs(service: Service, job: str, name: str, partition: str | None) -> Page[RunView]:
    # A job may write an asset whose partitions are not its own.
    topology = service.topology
    own = name not in topology.assets or topology.assets[name].owner is not None
    return service.runs.page(job=job, partition=partition if own else None, limit=HISTORY_ROWS)


def _neighbours(service: Service, names: list[str]) -> tuple[list[StatusView], int]:
    names = list(dict.fromkeys(names))
    return [service.assets.status(name) for name in names[:NEIGHBOURS]], len(names)


def _table(service: Service, name: str, partition: str | None) -> dict[str, Any]:
    """A value that is slow or cannot be read is no reason to withhold the rest of the page."""
    nothing = {"table": None, "table_problem": "", "table_pending": False}
    reading = _table_reader.submit(service.assets.rows, name, partition, TABLE_ROWS)
    try:
        return nothing | {"table": reading.result(TABLE_WAIT_SECONDS)}
    except TimeoutError:
        reading.cancel()  # one that has begun goes on, and the page's next drawing finds its rows
        return nothing | {"table_pending": True}
    except HeadwaterError as error:
        return nothing | {"table_problem": str(error)}


def _plot(points: list[LagPoint], target_seconds: float | None) -> Plot | None:
    if len(points) < 2 or points[0].time == points[-1].time:
        return None
    peak_seconds = max(point.lag_seconds for point in points)
    if peak_seconds < 1 and not target_seconds:
        return None
    top_seconds = 1.15 * max(peak_seconds, target_seconds or 0)
    start, span = points[0].time, points[-1].time - points[0].time
    line = " ".join(
        f"{(point.time - start) / span * PLOT_UNITS:.1f},"
        f"{(1 - point.lag_seconds / top_seconds) * PLOT_UNITS:.1f}"
        for point in points
    )
    return Plot(line, top_seconds, peak_seconds, points)
