"""`[tool.headwater.jobs."SELECTION"]`: options for jobs whose files one does not own."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from headwater.define import overriding
from headwater.define.declarations import Pool
from headwater.define.definitions import Definitions
from headwater.define.unasked import only_when_asked
from headwater.model.errors import DefinitionError, NotFoundError, UsageError
from headwater.model.graph import Asset, Graph, Job, Override, Remark, table_name
from headwater.model.partitions import UNPARTITIONED
from headwater.model.renames import check_renames
from headwater.model.selection import Selection
from headwater.model.topology import Topology
from headwater.model.wording import some
from headwater.project.pyproject import Section

_NAMES_LISTED = 20
_Given = dict[str, tuple[Any, str]]  # by option, its value and the selection that it came under


def apply(definitions: Definitions, section: Section, *, whole: bool) -> Definitions:
    """Return the definitions with the options of a section's tables.

    Unless they are the `whole` project, a selection may be meant for a part that is not loaded.
    """
    graph = _Tables(definitions.graph, section, whole).graph()
    try:
        check_renames(graph)
        return definitions.with_graph(only_when_asked(graph))
    except DefinitionError as error:
        message = f"With the options of [tool.headwater.jobs]: {error.message}"
        raise DefinitionError(message, str(section.path)) from None


class _Tables:
    def __init__(self, graph: Graph, section: Section, whole: bool) -> None:
        self._graph = graph
        self._topology = Topology(graph)  # its own, since it changes the tags in it
        self._path = str(section.path)
        self._whole = whole and not any(each.kind == "left_out" for each in graph.remarks)
        self._pools = dict(graph.pools)
        self._remarks: list[Remark] = []
        self._given: dict[str, _Given] = defaultdict(dict)  # by job
        for selection, table in section.jobs.items():
            try:
                self._read(selection, table)
            except UsageError as error:
                raise DefinitionError(f"{table_name(selection)}: {error}", self._path) from None

    def graph(self) -> Graph:
        jobs = tuple(map(self._job, self._graph.jobs))
        rescheduled = {name for name, given in self._given.items() if "schedule" in given}
        schedules = (
            replace(each, jobs=tuple(name for name in each.jobs if name not in rescheduled))
            for each in self._graph.schedules
        )
        return replace(
            self._graph,
            jobs=jobs,
            assets=self._assets(jobs),
            schedules=tuple(each for each in schedules if each.jobs),
            pools=self._pools,
            remarks=(*self._graph.remarks, *self._remarks, *self._told(jobs)),
        )

    def _read(self, selection: str, table: dict[str, Any]) -> None:
        fields: dict[str, Any] = {}
        for option, value in table.items():
            fields |= overriding.parse(option, value)
        if isinstance(pool := fields.get("pool"), Pool):
            self._pools[pool.name] = pool.slots
        for name in self._select(selection):
            self._given[name] |= {option: (value, selection) for option, value in table.items()}
            if "tags" in fields:  # later tables select by them, as commands will
                node = self._topology.jobs[name]
                node.job = replace(node.job, tags=fields["tags"])

    def _select(self, selection: str) -> tuple[str, ...]:
        try:
            return Selection(self._topology, [selection]).jobs
        except NotFoundError as error:
            if self._whole:
                raise UsageError(f"it selects no job. {error} Correct it or remove it.") from None
            message = f"{table_name(selection)} is not applied. {error}"
            self._remarks.append(Remark("left_out", message, self._path))
            return ()

    def _job(self, job: Job) -> Job:
        if not (given := self._given.get(job.name)):
            return job
        options = {option: value for option, (value, _) in given.items()}
        try:
            changed = overriding.overridden(job, options, self._topology, self._pools)
        except UsageError as error:
            tables = " and ".join(dict.fromkeys(table_name(each) for _, each in given.values()))
            message = f"{job.name!r} cannot take the options of {tables}: {error}"
            raise DefinitionError(message, self._path) from None
        overrides = (
            Override(option, msgspec.json.encode(value).decode(), selection)
            for option, (value, selection) in given.items()
        )
        return replace(changed, overrides=tuple(overrides))

    def _assets(self, jobs: tuple[Job, ...]) -> tuple[Asset, ...]:
        """An asset that had its partitions from its writers loses them when those do."""
        partitioned = {job.name for job in jobs if job.partitions}

        def follow(asset: Asset) -> Asset:
            writers = [
                each for each in self._topology.assets[asset.name].writers if each.partitions
            ]
            if writers and partitioned.isdisjoint(each.name for each in writers):
                return replace(asset, partitions=UNPARTITIONED)
            return asset

        return tuple(map(follow, self._graph.assets))

    def _told(self, jobs: tuple[Job, ...]) -> list[Remark]:
        """Say what each table has set in the end, once later ones have had their turn."""
        names: dict[tuple[str, str], list[str]] = defaultdict(list)
        for job in jobs:
            settings: dict[str, list[str]] = defaultdict(list)
            for each in job.overrides:
                settings[each.selection].append(f"{each.option} = {each.value}")
            for selection, listed in settings.items():
                names[selection, ", ".join(listed)].append(job.name)
        return [
            Remark(
                "setting",
                f"{table_name(selection)} sets {what} on {some(on, _NAMES_LISTED)}.",
                self._path,
            )
            for (selection, what), on in names.items()
        ]
