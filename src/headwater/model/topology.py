"""The arrows of a graph, and what each job's declarations make of it."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from operator import attrgetter

from msgspec.structs import replace

from headwater.model.conditions import Updated, leaves
from headwater.model.cron import Cron
from headwater.model.errors import ConflictError, DefinitionError, NotFoundError, suggest
from headwater.model.flow import split_item
from headwater.model.graph import Asset, Graph, Job, Read, Schedule, Step
from headwater.model.mapping import Mapping
from headwater.model.names import canonical
from headwater.model.partitions import PER_UPDATE_SCHEME, UNPARTITIONED, Partitions

_WHOLE = Mapping(UNPARTITIONED, UNPARTITIONED)


class Mode(StrEnum):
    """What makes a job run without being asked."""

    EAGER = "eager"
    SOURCE = "source"
    TARGET = "target"
    DOWNSTREAM = "downstream"
    CRON = "cron"
    CONDITION = "condition"
    MANUAL = "manual"


_BOUNDARIES = frozenset({Mode.CRON, Mode.CONDITION, Mode.MANUAL})
_feeds_target = attrgetter("feeds_target")


class AssetNode:
    __slots__ = (
        "asset", "compared", "latest", "name", "owner", "partitions", "readers", "scheme",
        "writers",
    )  # fmt: skip

    def __init__(self, asset: Asset) -> None:
        self.asset = asset
        self.name = asset.name
        self.partitions = asset.partitions
        self.scheme = asset.partitions.scheme
        self.writers: list[JobNode] = []
        self.readers: list[Arrow] = []  # without `Latest` reads
        self.latest: Sequence[Arrow] = ()  # those, and its own writers' reads of it
        self.compared: Sequence[AssetNode] = ()  # what its checks read beside it
        #: The one job whose slots are this asset's partitions. Without one, the asset is a
        #: boundary: it is known by its updates alone.
        self.owner: JobNode | None = None


class Arrow:
    """One job's reading of one asset."""

    __slots__ = ("asset", "complete", "in_condition", "mapping", "reader")

    def __init__(self, asset: AssetNode, reader: "JobNode", mapping: Mapping) -> None:
        self.asset = asset
        self.reader = reader
        self.mapping = mapping
        self.in_condition = False
        self.complete = False  # it goes without no partition that is due


class JobNode:
    __slots__ = (
        "_arrows", "_steps", "_writing", "boundary", "checks", "condition", "feeds_cascade",
        "feeds_target", "flows", "has_retries", "has_slots", "inputs", "job", "latest", "level",
        "mode", "name", "needs", "outputs", "partitions", "reads_outside", "schedules", "scheme",
        "targeted",
    )  # fmt: skip

    def __init__(self, job: Job) -> None:
        self.job = job
        self.name = job.name
        self.partitions = job.partitions
        self.scheme = PER_UPDATE_SCHEME if job.per_update else job.partitions.scheme
        self.inputs: list[Arrow] = []  # what wakes it and passes on staleness and lag
        # A `per_update` job has no standing slots, only one for each update. Such a slot waits
        # for no input, and the job's condition only says which assets' updates count.
        self.has_slots = not job.per_update
        self.needs = self.inputs if self.has_slots else []  # the inputs that a slot waits for
        self.condition = job.condition if self.has_slots else None  # what a slot needs to wake
        self.latest: Sequence[Arrow] = ()  # `Latest` reads, and reads of what it writes itself
        self.outputs: list[AssetNode] = []
        self.schedules: tuple[Schedule, ...] = ()
        self.checks: AssetNode | None = None  # set if it is that asset's checker
        self.level = 0  # more than that of every job upstream
        self.mode = Mode.EAGER
        self.boundary = False
        self.reads_outside = False  # it may read data that changes at any moment, unannounced
        self.targeted = job.max_lag_seconds is not None or job.due_by is not None  # can be late
        self.has_retries = self.flows = False
        for step in job.steps:
            self.has_retries |= step.retries > 0
            self.flows |= step.flow is not None
        self.feeds_target = False  # it, or something that its lag reaches, can be late
        self.feeds_cascade = False  # its periods' changes flow into a job that reads `Previous()`
        self._steps: dict[str, Step] | None = None
        self._writing: dict[str, list[Step]] | None = None
        self._arrows: dict[str, list[Arrow]] | None = None

    def step(self, name: str) -> Step | None:
        if self._steps is None:
            self._steps = {step.name: step for step in self.job.steps}
        step = self._steps.get(name)
        if step is None and (item := split_item(name)):
            whole = self._steps.get(item[0])
            return replace(whole, name=name, item=item[1]) if whole and whole.mapped else None
        return step

    def counted(self, step: Step) -> Sequence[str]:
        """The steps that the rule of one looks at."""
        if (flow := step.flow) is None:
            return step.after
        names = [name for name in step.after if name not in flow.uncounted]
        if flow.when == "all_done_setup_success":
            steps = filter(None, map(self.step, names))
            return [each.name for each in steps if each.flow and each.flow.setup]
        return names

    def steps_writing(self, asset: str) -> list[Step]:
        if self._writing is None:
            self._writing = {}
            for step in self.job.steps:
                for name in step.writes:
                    self._writing.setdefault(name, []).append(step)
        return self._writing.get(asset, [])

    def inputs_from(self, asset: str) -> list[Arrow]:
        if self._arrows is None:
            self._arrows = {}
            for arrow in self.inputs:
                self._arrows.setdefault(arrow.asset.name, []).append(arrow)
        return self._arrows.get(asset, [])

    @property
    def crons(self) -> list[Cron]:
        """The crons at whose ticks it runs: its own, and those of its schedules."""
        return list(filter(None, [self.job.cron, *(each.cron for each in self.schedules)]))

    @property
    def follows_changes(self) -> bool:
        """Whether a change to an input runs it with no tick, pull or person."""
        return self.mode in (Mode.EAGER, Mode.CONDITION)

    def parents(self) -> list["JobNode"]:
        return [writer for arrow in self.inputs for writer in arrow.asset.writers]

    def children(self) -> list["JobNode"]:
        return [arrow.reader for asset in self.outputs for arrow in asset.readers]


class Topology:
    """Raises `DefinitionError` for a cycle or a mapping that cannot be derived."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._recoded = False
        self.assets = {asset.name: AssetNode(asset) for asset in graph.assets}
        self.jobs = {job.name: JobNode(job) for job in graph.jobs}
        self._uris = {canonical(a.uri): a.name for a in graph.assets if a.uri}
        self._mappings: dict[tuple[Partitions, Partitions, tuple[int, int] | None], Mapping] = {}
        #: By job, a window on an asset whose partitions it is left to another project to give.
        self.unmapped: dict[str, ConflictError] = {}
        for schedule in graph.schedules:
            for name in schedule.jobs:
                self.jobs[name].schedules += (schedule,)
        for node in self.jobs.values():
            for step in node.job.steps:
                for name in step.writes:
                    asset = self.assets[name]
                    if not asset.writers or asset.writers[-1] is not node:
                        node.outputs.append(asset)
                        asset.writers.append(node)
        for node in self.jobs.values():
            self._connect(node)
        for asset in self.assets.values():
            if len(asset.writers) == 1 and asset.writers[0].scheme == asset.scheme:
                asset.owner = asset.writers[0]
        consumers = {node: node.children() for node in self.jobs.values()}
        #: Every job after all that it reads from.
        self.order = _sorted(consumers)
        for node in reversed(self.order):
            _classify(node, consumers[node])
        self.groups = {group.name: group for group in graph.groups}
        #: The jobs of each group, by level.
        self.grouped: dict[str, list[JobNode]] = {}
        for node in sorted(self.order, key=lambda node: node.level) if self.groups else ():
            if node.job.group:
                self.grouped.setdefault(node.job.group, []).append(node)
        self.checked = [asset for asset in self.assets.values() if asset.asset.checks]
        for asset in self.checked:
            self.jobs[checker_name(asset.name)] = _checker(asset)
            names = {read.asset: None for check in asset.asset.checks for read in check.reads}
            asset.compared = [self.assets[name] for name in names]

    def are_streams(self, names: Iterable[str]) -> bool:
        """Whether an ad hoc run may update these assets: it has no partition, nor have they."""
        assets = [self.assets.get(name) for name in names]
        return bool(assets) and all(a and a.asset.stream and not a.partitions for a in assets)

    @property
    def graph(self) -> Graph:
        if self._recoded:
            jobs = tuple(self.jobs[job.name].job for job in self._graph.jobs)
            self._graph, self._recoded = replace(self._graph, jobs=jobs), False
        return self._graph

    def recode(self, versions: dict[str, str]) -> list[JobNode]:
        """Give some jobs another `code_version`, on which no arrow depends. Parents come first."""
        nodes = sorted((self.jobs[name] for name in versions), key=lambda node: node.level)
        for node in nodes:
            node.job = replace(node.job, code_version=versions[node.name])
        self._recoded = True
        return nodes

    def find_asset(self, name: str) -> AssetNode | None:
        """Look an asset up by its name or its URI."""
        identity = canonical(name.strip())
        return self.assets.get(identity) or self.assets.get(self._uris.get(identity, ""))

    def asset(self, name: str) -> AssetNode:
        if (asset := self.find_asset(name)) is None:
            hint = suggest(name, [*self.assets, *self._uris])
            raise NotFoundError(f"There is no asset {name!r}.{hint}", "asset")
        return asset

    def job(self, name: str) -> JobNode:
        """Look a job up by its name, or by the name of an asset that it alone writes."""
        if node := self.jobs.get(name.strip()):
            if node.checks is not None:
                raise NotFoundError(
                    f"{node.name} runs by itself, when a version has to be checked. "
                    f"See `headwater quality {node.checks.name}`.",
                    "job",
                )
            return node
        if (asset := self.find_asset(name)) is None:
            hint = suggest(name, [*(node.name for node in self.order), *self.assets])
            raise NotFoundError(f"There is no job or asset {name!r}.{hint}", "job")
        if len(asset.writers) == 1:
            return asset.writers[0]
        if asset.writers:
            writers = ", ".join(writer.name for writer in asset.writers)
            raise NotFoundError(f"Several jobs write {name!r}. Name one: {writers}.", "job")
        raise NotFoundError(
            f"No job writes {name!r}: it is external. "
            f"Record a change to it with `headwater assets update {name}`.",
            "job",
        )

    def mapping(self, node: JobNode, read: Read) -> Mapping:
        asset = self.assets[read.asset]
        if not (node.partitions or asset.partitions or read.window):
            return _WHOLE
        shape = (node.partitions, asset.partitions, read.window)
        if (mapping := self._mappings.get(shape)) is None:
            mapping = self._mappings[shape] = Mapping(*shape)
        if problem := mapping.problem():
            if read.latest:
                return Mapping(UNPARTITIONED, asset.partitions)
            theirs = _whose(asset.writers[0]) if asset.writers else ""
            error = ConflictError(
                f"{node.name!r}{_whose(node)} reads {asset.name!r}{theirs}, but their partitions "
                f"do not map: {problem}.",
                node.job.location,
                [each.job.project for each in (node, *asset.writers)],
            )
            if asset.partitions or asset.writers or not self.graph.partial:
                raise error
            self.unmapped[node.name] = error
            return Mapping(node.partitions, UNPARTITIONED)
        return mapping

    def _connect(self, node: JobNode) -> None:
        """Give a job one arrow for each way in which it reads an asset."""
        job = node.job
        reads = job.steps[0].reads if len(job.steps) == 1 else _all_reads(job)
        awaited: Collection[str] = ()
        if job.condition is not None:
            parts = leaves(job.condition)
            awaited = {leaf.asset: None for leaf in parts if isinstance(leaf, Updated)}
            declared = {read.asset for read in reads if not read.latest}
            reads += tuple(Read(name) for name in awaited if name not in declared)
        written = node.outputs if len(node.outputs) == 1 else set(node.outputs)
        partitioned = bool(node.partitions)
        arrows: dict[object, Arrow] = {}
        for read in reads:
            asset, way = self.assets[read.asset], (read.asset, read.window, read.latest)
            aside = read.latest or asset in written
            if (arrow := arrows.get(way)) is None:
                whole = not (partitioned or asset.scheme or read.window)
                mapping = _WHOLE if whole else self.mapping(node, read)
                arrow = arrows[way] = Arrow(asset, node, mapping)
                if aside:
                    node.latest = _appended(node.latest, arrow)
                    asset.latest = _appended(asset.latest, arrow)
                else:
                    arrow.in_condition = read.asset in awaited
                    node.inputs.append(arrow)
                    asset.readers.append(arrow)
            if read.complete and not aside:
                arrow.complete = True


def _appended(arrows: Sequence[Arrow], arrow: Arrow) -> list[Arrow]:
    """Most nodes have none, and an empty list for each adds up in a large graph."""
    grown = arrows if isinstance(arrows, list) else []
    grown.append(arrow)
    return grown


def _all_reads(job: Job) -> tuple[Read, ...]:
    return tuple(read for step in job.steps for read in step.reads)


def _sorted(consumers: dict[JobNode, list[JobNode]]) -> list[JobNode]:
    """Put each job after its parents, and set its level."""
    unmet = dict.fromkeys(consumers, 0)
    for children in consumers.values():
        for child in children:
            unmet[child] += 1
    order = [node for node, count in unmet.items() if not count]
    for node in order:  # which grows as jobs become ready
        for child in consumers[node]:
            if child.level <= node.level:
                child.level = node.level + 1
            count = unmet[child] = unmet[child] - 1
            if not count:
                order.append(child)
    if len(order) < len(unmet):
        raise _cycle({node: None for node, count in unmet.items() if count})
    return order


def reach(start: Iterable[JobNode], *, upstream: bool) -> set[JobNode]:
    """Return the jobs given and all that are upstream, or downstream, of them."""
    found = set(start)
    frontier = list(found)
    while frontier:
        node = frontier.pop()
        for other in node.parents() if upstream else node.children():
            if other not in found:
                found.add(other)
                frontier.append(other)
    return found


def check_comparison(
    check: str, asset: Asset, read: Read, theirs: Partitions, location: str
) -> None:
    """Refuse a check that reads another asset whose partitions do not map to its own."""
    if problem := Mapping(asset.partitions, theirs, read.window).problem():
        raise DefinitionError(
            f"The check {check!r} of {asset.name!r} reads {read.asset!r}, but their "
            f"partitions do not map: {problem}.",
            location,
        )


def checker_name(asset: str) -> str:
    return f"{asset}:checks"


def _checker(asset: AssetNode) -> JobNode:
    """The job that checks stored versions of an asset, where its writer would run.

    It has ad hoc runs and no slots or arrows, so it is among `jobs` and not in `order`.
    """
    step = Step("checks", location=asset.asset.checks[0].location)
    for writer in asset.writers[:1]:
        own = writer.steps_writing(asset.name)[0]
        step = replace(step, exclusive=own.exclusive, grace_seconds=own.grace_seconds)
        step = replace(
            step, pool=own.pool, requires=own.requires, timeout_seconds=own.timeout_seconds
        )
    project = asset.asset.checks[0].project
    node = JobNode(Job(checker_name(asset.name), (step,), "task", manual=True, project=project))
    node.checks, node.mode, node.boundary = asset, Mode.MANUAL, True
    return node


def _classify(node: JobNode, consumers: list[JobNode]) -> None:
    """Set a job's mode. Its consumers have theirs already."""
    job = node.job
    if job.condition is not None or job.per_update:
        node.mode = Mode.CONDITION
    elif job.cron or node.schedules:
        node.mode = Mode.CRON
    elif job.manual:
        node.mode = Mode.MANUAL
    elif node.targeted:
        node.mode = Mode.TARGET
    elif job.downstream and not any(c.mode in (Mode.EAGER, Mode.CONDITION) for c in consumers):
        node.mode = Mode.DOWNSTREAM
    else:
        # This includes "downstream" above a consumer that wants every change at once.
        node.mode = Mode.EAGER if node.inputs else Mode.SOURCE
    node.boundary = node.mode in _BOUNDARIES
    node.reads_outside = not (node.inputs or node.boundary or job.partitions.periods)
    if job.outside is not None:
        node.reads_outside = bool(job.outside) and not node.boundary
    node.feeds_cascade = job.partitions.periods is not None and (
        job.cascades
        or any(c.job.cascades or (c.feeds_cascade and c.follows_changes) for c in consumers)
    )
    node.feeds_target = node.targeted or any(map(_feeds_target, consumers))


def _cycle(stuck: dict[JobNode, None]) -> DefinitionError:
    node = next(iter(stuck))
    path: dict[JobNode, int] = {}
    while node not in path:
        path[node] = len(path)
        node = next(parent for parent in node.parents() if parent in stuck)
    cycle = [*path, node][path[node] :]
    names = [each.name + _whose(each) for each in reversed(cycle)]
    return ConflictError(
        f"These jobs form a cycle: {' -> '.join(names)}. Remove one of the reads, or make it "
        "hw.Latest(...), which takes what is there and never waits.",
        node.job.location,
        [each.job.project for each in cycle],
    )


def _whose(node: JobNode) -> str:
    return f" (project {node.job.project})" if node.job.project else ""
