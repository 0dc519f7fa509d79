"""What a name stands for in the graph, and its declarations in a few words."""

from dataclasses import dataclass
from typing import Literal

from headwater.model.cron import Cron
from headwater.model.partitions import Partitions
from headwater.model.status import Status
from headwater.model.times import format_duration
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode, Topology
from headwater.service.views.assets import Link, StatusView
from headwater.service.views.common import moment

_PLAIN_POLICIES = {
    Mode.EAGER: "eager",
    Mode.SOURCE: "source",
    Mode.DOWNSTREAM: "downstream",
    Mode.MANUAL: "manual",
}


@dataclass(frozen=True, slots=True)
class Subject:
    """An asset with the one job that writes it, if there is one, or a job by itself."""

    name: str
    asset: AssetNode | None
    job: JobNode | None
    partitions: Partitions

    @classmethod
    def find(cls, topology: Topology, name: str) -> "Subject":
        if asset := topology.find_asset(name):
            writer = asset.writers[0] if len(asset.writers) == 1 else None
            return cls(asset.name, asset, writer, asset.partitions)
        job = topology.job(name)
        return cls(job.name, None, job, job.partitions)

    @property
    def kind(self) -> Literal["asset", "external", "task", "dag"]:
        if self.asset is not None:
            return "asset" if self.asset.writers else "external"
        return self.job.job.kind if self.job else "asset"

    @property
    def project(self) -> str | None:
        """That of its job, or the one that watches it."""
        watching = self.asset.asset.watched_by if self.asset else ()
        return (self.job.job.project if self.job else next(iter(watching), "")) or None

    @property
    def due_by(self) -> Cron | None:
        own = self.asset.asset.due_by if self.asset else None
        return own or (self.job.job.due_by if self.job else None)

    @property
    def policy(self) -> str:
        if self.job is not None:
            return policy(self.job)
        assert self.asset is not None
        if self.asset.writers:
            return f"{len(self.asset.writers)} writers"
        kinds = dict.fromkeys(watch.kind for watch in self.asset.asset.watches)
        words = f"watch {', '.join(kinds)}" if kinds else "external"
        return f"{words}, due by {self.due_by}" if self.due_by else words


def policy(node: JobNode) -> str:
    """Say when a job runs."""
    job = node.job
    words = [_PLAIN_POLICIES[node.mode]] if node.mode in _PLAIN_POLICIES else []
    crons = [job.cron] if job.cron else [schedule.cron for schedule in node.schedules]
    words += [f"cron {cron}" for cron in crons]
    if job.condition is not None:
        words.append(f"on {job.condition}")
    if job.per_update:
        words.append("per update")
    if job.max_lag_seconds is not None:
        words.append(f"max lag {format_duration(job.max_lag_seconds)}")
    if job.due_by is not None:
        words.append(f"due by {job.due_by}")
    return ", ".join(words)


def scheme_words(partitions: Partitions) -> str | None:
    words = []
    if periods := partitions.periods:
        words.append(periods.kind if periods.tz == "UTC" else f"{periods.kind} ({periods.tz})")
        words[0] += f" on {periods.calendar}" if periods.calendar else ""
    if partitions.keyed:
        words.append("growing keys" if partitions.growing else "keys")
    return " by ".join(words) or None


def status_view(topology: Topology, status: Status) -> StatusView:
    subject = Subject.find(topology, status.name)
    job = subject.job.job if subject.job else None
    counts = status.counts
    return StatusView(
        name=status.name,
        state=status.state,
        late=status.late,
        lag_seconds=round(status.lag_seconds, 3),
        partition=status.partition or None,
        kind=subject.kind,
        overdue=status.overdue,
        paused=status.paused,
        watcher_failing=status.watcher_failing,
        updated=moment(status.updated),
        max_lag_seconds=job.max_lag_seconds if job else None,
        due_by=str(due_by) if (due_by := subject.due_by) else None,
        policy=subject.policy,
        partitions=scheme_words(subject.partitions),
        counts=None if counts is None else {s.value: n for s, n in counts.items() if n},
        uri=subject.asset.asset.uri if subject.asset else None,
        tags=list(job.tags) if job else [],
        frozen=status.frozen,
        outdated=status.outdated,
        project=subject.project,
        shown=status.shown,
        shown_counts=status.shown_counts,
        retrying=status.retrying,
        failing=status.failing,
        check_failing=status.check_failing,
    )


def writers(asset: AssetNode) -> list[Link]:
    return [
        Link(
            node.name,
            asset.name,
            [step.name for step in node.job.steps if asset.name in step.writes],
            policy(node),
        )
        for node in asset.writers
    ]


def consumers(topology: Topology, assets: list[AssetNode]) -> list[Link]:
    """Every read of these assets, those by `Latest` too."""
    arrows = [arrow for asset in assets for arrow in asset.readers]
    arrows += [a for node in topology.order for a in node.latest if a.asset in assets]
    return _links(arrows)


def consumer_names(topology: Topology) -> dict[str, dict[str, None]]:
    """The jobs that read each asset, upstream first."""
    found: dict[str, dict[str, None]] = {}
    for node in topology.order:
        for arrow in (*node.inputs, *node.latest):
            found.setdefault(arrow.asset.name, {})[node.name] = None
    return found


def reads(node: JobNode) -> list[Link]:
    links = _links([*node.inputs, *node.latest])
    if node.job.cascades:
        steps = [step.name for step in node.job.steps if step.previous]
        links.append(Link(node.name, node.name, steps, policy(node), previous=True))
    return links


def _links(arrows: list[Arrow]) -> list[Link]:
    links = {}
    for arrow in arrows:
        job, name = arrow.reader.job, arrow.asset.name
        found = [(step.name, r) for step in job.steps for r in step.reads if r.asset == name]
        links[job.name, name] = Link(
            job.name,
            name,
            list(dict.fromkeys(step for step, _ in found)),
            policy(arrow.reader),
            latest=bool(found) and all(read.latest for _, read in found) and not arrow.in_condition,
            window=next((read.window for _, read in found if read.window), None),
            in_condition=arrow.in_condition,
            complete=any(read.complete for _, read in found),
        )
    return list(links.values())
