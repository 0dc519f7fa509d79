"""Queries about assets: their states, reasons, neighbours, updates and values."""

from collections.abc import Container, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from headwater.model.errors import UsageError
from headwater.model.facts import WatcherHealth
from headwater.model.keys import parse_key
from headwater.model.records import RunState, Update
from headwater.model.selection import Selection
from headwater.model.status import FLAGS, SlotState, Status
from headwater.model.topology import Topology
from headwater.service import declared
from headwater.service.declared import Subject, status_view
from headwater.service.heads import shown_head
from headwater.service.paging import DEFAULT_LIMIT, by_id, by_offset, checked_limit
from headwater.service.present import Present
from headwater.service.troubles import troubles
from headwater.service.views.assets import (
    AssetRow,
    AssetView,
    LagPoint,
    Link,
    OverrideView,
    StatusView,
    Summary,
    TableView,
    Trouble,
    UpdateView,
    WatcherView,
    WhyView,
)
from headwater.service.views.common import Page, Place, ReasonView, moment

if TYPE_CHECKING:
    from collections.abc import Callable

    from headwater.execute.store import Store

MAX_PREVIEW_ROWS = 1000
_COUNTED = ("late", "overdue", "troubled", "failed", "retrying", "on_time")


class Assets:
    """A name may be that of an asset or a job, or an asset's URI."""

    def __init__(self, present: Present, store: "Callable[[], Store]") -> None:
        self._present = present
        self._ledger = present.ledger
        self._store = store

    def statuses(
        self,
        selection: Sequence[str] = (),
        *,
        states: Sequence[str] = (),
        search: str = "",
        among: Container[str] | None = None,
        by_lag: bool = False,
        cursor: str | None = None,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Page[StatusView]:
        """List assets upstream first, then other jobs. `states` may also hold late and so on.

        With `by_lag`, those that have used most of their target come first, then the others by lag.
        """
        for state in states:
            if state not in (*SlotState, *FLAGS):
                known = ", ".join(dict.fromkeys((*SlotState, *FLAGS)))
                raise UsageError(f"{state!r} is not a state. Use one of: {known}.", "state")
        with self._present.read() as reading:
            kept, topology = reading.kept, reading.topology
            names = kept.names(*states)
            if selection:
                names = list(filter(Selection(topology, selection).names.__contains__, names))
            if text := search.strip().casefold():
                names = [name for name in names if text in name.casefold()]
            if among is not None:
                names = list(filter(among.__contains__, names))
            if by_lag:
                names.sort(key=lambda name: _urgency(topology, kept.get(name)), reverse=True)
            return by_offset(names, lambda n: status_view(topology, kept.get(n)), cursor, limit)

    def listing(
        self,
        selection: Sequence[str] = (),
        *,
        cursor: str | None = None,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Page[AssetRow]:
        """List assets alone, with who writes and who reads each."""
        with self._present.read() as reading:
            rows, topology = reading.statuses(), reading.topology
        names = topology.assets.keys()
        chosen = names & Selection(topology, selection).names if selection else names
        consumers = declared.consumer_names(topology)

        def view(row: Status) -> AssetRow:
            return AssetRow(
                **asdict(status_view(topology, row)),
                writers=[node.name for node in topology.assets[row.name].writers],
                consumers=list(consumers.get(row.name, ())),
            )

        assets = rows[: len(names)]
        return by_offset([row for row in assets if row.name in chosen], view, cursor, limit)

    def summary(self) -> Summary:
        with self._present.read() as reading:
            kept = reading.kept
            states, shown = kept.totals()
            return Summary(
                total=len(kept),
                states={state.value: count for state, count in states.items()},
                shown=shown,
                **{mark: len(kept.marked(mark)) for mark in _COUNTED},
            )

    def troubles(self, limit: int = DEFAULT_LIMIT) -> list[Trouble]:
        """Group the first `limit` that are in trouble by root cause, the worst group first."""
        with self._present.read() as reading:
            return troubles(self._ledger, reading, checked_limit(limit))

    def status(self, name: str, partition: str | None = None) -> StatusView:
        with self._present.read() as reading:
            return status_view(reading.topology, reading.outlook.status(name, partition))

    def why(self, name: str, partition: str | None = None) -> WhyView:
        with self._present.read() as reading:
            explanation = reading.outlook.why(name, partition)
        root, node = explanation.root, Subject.find(reading.topology, explanation.status.name).job
        return WhyView(
            **asdict(status_view(reading.topology, explanation.status)),
            why=str(explanation),
            reasons=[ReasonView.of(reason) for reason in explanation.reasons],
            trail=[ReasonView.of(reason) for reason in explanation.trail],
            root=Place(root[0], root[1] or None) if root else None,
            next_run=moment(explanation.next_run),
            next_for=explanation.next_for,
            overrides=list(map(OverrideView.of, node.job.overrides if node else ())),
        )

    def show(self, name: str, partition: str | None = None) -> AssetView:
        with self._present.read() as reading:
            topology = reading.topology
            subject = Subject.find(topology, name)
            status = status_view(topology, reading.outlook.status(subject.name, partition))
        asset, node = subject.asset, subject.job
        newest = self._ledger.updates(asset.name, key=status.partition, limit=1) if asset else []
        job, source = node.job if node else None, asset.asset if asset else None
        source_tags = list(source.tags) if source else []
        owners = (tag.partition("owner=") for tag in (*status.tags, *source_tags))
        return AssetView(
            **asdict(status),
            job=node.name if node else None,
            description=(asset.asset.description if asset else "")
            or (node.job.description if node else ""),
            sql=(node.job.sql or None) if node else None,
            location=(node.job.location if node else "") or (asset.asset.location if asset else ""),
            code_version=(node.job.code_version or None) if node else None,
            writers=declared.writers(asset) if asset else [],
            consumers=self.consumers(subject.name, limit=None).items,
            reads=declared.reads(node) if node else [],
            writes=[output.name for output in node.outputs] if node else [],
            watches=[f"{w.kind} {w.place}" for w in asset.asset.watches] if asset else [],
            watchers=[
                watcher_view(health)
                for health in reading.facts(WatcherHealth)
                if health.asset == subject.name
            ],
            last_update=update_view(newest[0]) if newest else None,
            params=None if node is None or node.job.params is None else list(node.job.params),
            details=(source.details if source else "") or (job.details if job else ""),
            owners=[owner for before, found, owner in owners if found and not before],
            source_tags=source_tags,
            batch=(job.batch or None) if job else None,
            group=(job.group or None) if job else None,
            freeze_after_seconds=job.freeze_after_seconds if job else None,
        )

    def consumers(
        self, name: str, *, cursor: str | None = None, limit: int | None = DEFAULT_LIMIT
    ) -> Page[Link]:
        """List the jobs that read an asset, or that read what a job writes."""
        topology = self._present.topology
        subject = Subject.find(topology, name)
        assets = [subject.asset] if subject.asset else topology.job(name).outputs
        return by_offset(declared.consumers(topology, assets), lambda link: link, cursor, limit)

    def updates(
        self,
        name: str,
        partition: str | None = None,
        *,
        cursor: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Page[UpdateView]:
        """List an asset's updates, newest first. A job that is no asset has none."""
        subject = Subject.find(self._present.topology, name)
        key = parse_key(subject.partitions, partition) if partition else None
        return by_id(
            lambda before, n: self._ledger.updates(subject.name, key=key, before=before, limit=n),
            update_view,
            cursor,
            limit,
        )

    def lag(self, name: str, limit: int = 200) -> list[LagPoint]:
        """Plot lag from the last `limit` successes up to now."""
        with self._present.read() as reading:
            node = Subject.find(reading.topology, name).job
            lag_seconds, now = reading.outlook.status(name).lag_seconds, reading.now
        if node is None:
            return []
        runs = self._ledger.runs(
            job=node.name, states=[RunState.SUCCEEDED], limit=checked_limit(limit)
        )
        spans = [
            (run.ended, run.started if run.absorbs is None else run.absorbs)
            for run in runs
            if run.started is not None and run.ended is not None
            if not (run.filling or run.ad_hoc)
        ]
        return lag_points([*spans, (now, now - lag_seconds)]) if spans or lag_seconds else []

    def rows(
        self, name: str, partition: str | None = None, limit: int = 20, as_text: bool = False
    ) -> TableView | None:
        """Return the first rows of a table value: that of the newest partition, unless named."""
        if not 1 <= limit <= MAX_PREVIEW_ROWS:
            raise UsageError(f"Ask for 1 to {MAX_PREVIEW_ROWS:,} rows.", "limit")
        return first_rows(self._store, self.head(name, partition), limit, as_text)

    def head(self, name: str, partition: str | None = None) -> Update | None:
        return shown_head(self._present, name, partition)


def _urgency(topology: Topology, status: Status) -> tuple[bool, float]:
    node = Subject.find(topology, status.name).job
    target = node.job.max_lag_seconds if node else None
    return bool(target), status.lag_seconds / (target or 1)


def first_rows(
    store: "Callable[[], Store]", update: Update | None, limit: int, as_text: bool
) -> TableView | None:
    if update is None or update.value is None:
        return None
    table = store().preview(update.value, limit, as_text)
    if table is None:
        return None
    return TableView(**table._asdict(), partition=(update.key or None) if as_text else None)


def lag_points(spans: list[tuple[float, float]]) -> list[LagPoint]:
    """Return the corners of lag, given when each change was absorbed and when it happened."""
    spans = sorted(spans)
    oldest_open = list(accumulate((changed for _, changed in reversed(spans)), min))[::-1]
    corners: list[tuple[float, float]] = []
    previous = min(oldest_open[0], spans[0][0])
    for (absorbed, _), oldest in zip(spans, oldest_open, strict=True):
        oldest = min(oldest, absorbed)
        corners.append((previous, max(previous - oldest, 0.0)))
        if oldest > previous:
            corners.append((oldest, 0.0))
        corners.append((absorbed, absorbed - oldest))
        previous = absorbed
    return [LagPoint(moment(time), round(lag, 3)) for time, lag in dict.fromkeys(corners)]


def watcher_view(health: WatcherHealth) -> WatcherView:
    return WatcherView(
        health.asset,
        health.watcher,
        health.error is None,
        moment(health.last_good),
        health.error,
        health.notes,
        list((health.missed or {}).values()),
    )


def update_view(update: Update) -> UpdateView:
    return UpdateView(
        id=update.id,
        asset=update.asset,
        partition=update.key or None,
        time=moment(update.time),
        run=update.run,
        data_version=update.data_version,
        uri=update.uri,
        extra=update.extra or {},
        history=update.history,
        format=update.value.format if update.value else None,
        size_bytes=update.value.size if update.value else None,
    )
