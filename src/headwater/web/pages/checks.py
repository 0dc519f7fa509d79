"""The checks of one asset: their results, their history, and the version that they refused."""

import shlex
from typing import Any, NamedTuple

from msgspec import Struct

from headwater.model.errors import NotFoundError
from headwater.model.partitions import UNPARTITIONED
from headwater.model.records import Update
from headwater.service import Service
from headwater.service.declared import Subject
from headwater.service.paging import by_id
from headwater.service.quality import ResultView
from headwater.web.pages.plots import CheckPlot, check_plots

PAGE_ROWS = 50
PLOTTED_RESULTS = 1000
MOST_PLOTS = 24


class Query(Struct):
    name: str
    partition: str | None = None
    check: str | None = None
    cursor: str | None = None
    before: str | None = None


class Held(NamedTuple):
    """A partition that a check holds back. A test that stopped a build leaves no version."""

    asset: str
    partition: str | None
    version: Update | None
    others: int  # how many more are held

    @property
    def command(self) -> str:
        partition = ("--partition", self.partition) if self.partition else ()
        return shlex.join(("headwater", "quality", "show", self.asset, *partition))


def checks(service: Service, query: Query) -> dict[str, Any]:
    status, quality = service.assets.status(query.name, query.partition), service.quality
    name, partition = status.name, status.partition
    subject = Subject.find(service.topology, name)
    assets = [subject.asset] if subject.asset else service.topology.job(name).outputs
    return {
        "asset": status,
        "declared": list(dict.fromkeys(c.name for each in assets for c in each.asset.checks)),
        "results": quality.results(
            name, partition, check=query.check, cursor=query.cursor, limit=PAGE_ROWS, backwards=True
        ),
        "history": by_id(
            lambda before, n: quality.history(name, partition, n, check=query.check, before=before),
            lambda result: result,
            query.before,
            PAGE_ROWS,
        ),
        "plots": plots(service, name, partition, query.check),
        "most_plots": MOST_PLOTS,
    }


def plots(
    service: Service, name: str, partition: str | None, check: str | None = None
) -> list[CheckPlot]:
    if (asset := service.topology.find_asset(name)) is None or not asset.asset.checks:
        return []
    history = service.quality.history(name, partition, PLOTTED_RESULTS, check=check, current=True)
    return check_plots(history, UNPARTITIONED if partition else asset.partitions)


def held(service: Service, results: list[ResultView], partition: str | None) -> Held | None:
    """Return the first partition that one of these results holds back."""
    if not (blocking := [each for each in results if each.blocks]):
        return None
    names = {each.asset for each in blocking}
    places = {(r.asset, r.key or None) for r in service.quality.reviews() if r.blocks}
    places = {(name, key) for name, key in places if name in names and partition in (None, key)}
    first = next((each for each in blocking if (each.asset, each.partition) in places), None)
    if first is None:
        return None
    asset = service.topology.asset(first.asset)
    try:
        version = service.quality.refused_version(asset, first.partition)
    except NotFoundError:
        version = None
    return Held(first.asset, first.partition, version, len(places) - 1)
