"""Dagster's objects as native ones."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from headwater import define
from headwater.compat.dagster.assets import AssetIn, AssetKey, AssetsDefinition, Keyed
from headwater.compat.dagster.automation import (
    AssetJob,
    AutomationConditionSensorDefinition,
    PartitionedSchedule,
    ReconciliationSensor,
    ScheduleDefinition,
)
from headwater.compat.dagster.definitions import Definitions
from headwater.compat.dagster.partitions import PartitionsDefinition, tick_of
from headwater.compat.dagster.runtime import AssetExecutionContext, Output, ready
from headwater.compat.dagster.selection import AssetGraph, selection
from headwater.compat.dagster_terms import extra_of, tag_options
from headwater.compat.running import taking, to_the_end
from headwater.define import aliases
from headwater.define.compiler import by_name
from headwater.define.location import located, mistake
from headwater.define.registry import Foreign
from headwater.define.signature import signature
from headwater.model.errors import UsageError, suggest
from headwater.model.mapping import Mapping as KeyMapping
from headwater.model.partitions import UNPARTITIONED

_CONTEXT_NAMES = ("context", "_context", "context_", "_")


@dataclass(frozen=True)
class _Input:
    parameter: str | None
    asset: str
    offsets: tuple[int, int] | None


def translate(found: list[Any]) -> Iterator[object]:
    listings = [each for each in found if isinstance(each, Definitions)]
    if listings:
        found = list({id(each): each for one in listings for each in one.members}.values())
    yield from (each for each in found if not isinstance(each, Foreign))
    for name, listing in {name: one for one in listings for name in one.resources}.items():
        with located(listing.location):
            made = define.resource(_builder(listing.resources[name]), name=name)
        yield made
    replaced = {each.original for each in found if isinstance(each, Keyed)}
    keyed = [each for each in found if isinstance(each, Keyed) and each not in replaced]
    yield from _Project(keyed, found).natives()


def _builder(resource: object) -> Callable[[], object]:
    return lambda: ready(resource)


class _Project:
    def __init__(self, keyed: list[Keyed], found: list[Any]) -> None:
        self._found = found
        self._functions = by_name(
            "asset", (each for each in keyed if isinstance(each, AssetsDefinition))
        )
        self._assets: dict[str, Keyed] = {each.name: each for each in keyed} | self._functions
        self._by_last_part: dict[str, list[str]] = {}
        for name, each in self._assets.items():
            self._by_last_part.setdefault(each.key.path[-1], []).append(name)
        self._inputs = {name: self._inputs_of(each) for name, each in self._functions.items()}
        parents: dict[str, set[str]] = {name: set() for name in self._assets}
        children: dict[str, set[str]] = {name: set() for name in self._assets}
        for name, inputs in self._inputs.items():
            for parent in {each.asset for each in inputs} - {name}:
                parents[name].add(parent)
                parents.setdefault(parent, set())
                children.setdefault(parent, set()).add(name)
        self._graph = AssetGraph(self._assets, parents, children)

    def natives(self) -> list[object]:
        natives: list[object] = []
        covered = {name for name, each in self._functions.items() if each.condition}
        scheduled: set[str] = set()
        for each in self._found:
            with located(each.location):
                if isinstance(each, ReconciliationSensor):
                    covered |= each.selection.resolve(self._graph)
                elif isinstance(each, AssetJob):
                    each.selection.resolve(self._graph)  # a misspelt name is an error here too
                elif isinstance(each, ScheduleDefinition | PartitionedSchedule):
                    members, schedules = self._schedules(each)
                    scheduled.update(members)
                    natives += schedules
        following = self._following(covered - scheduled)
        tagged = self._tagged()
        for name, asset in self._functions.items():
            when = tagged.get(name, {}) | (asset.freshness.options if asset.freshness else {})
            if asset.condition and asset.condition.cron:
                when["schedule"] = asset.condition.cron
            elif name in following:
                when["max_lag"] = "downstream"
            elif name not in covered and name not in scheduled:
                when["schedule"] = "manual"
            with located(asset.location):
                natives.append(self._asset(asset, when))
        return natives + self._externals()

    def _tagged(self) -> dict[str, dict[str, Any]]:
        """Return each asset's options from tags. As in Dagster, a schedule's beat its job's."""
        options: dict[str, dict[str, Any]] = {}
        runners = [*self._found, *(getattr(each, "target", None) for each in self._found)]
        jobs = [each for each in runners if isinstance(each, AssetJob)]
        for each in (*jobs, *(each for each in self._found if not isinstance(each, AssetJob))):
            with located(each.location):
                if given := tag_options(getattr(each, "run_tags", {})):
                    for name in self._covered_by(each):
                        options.setdefault(name, {}).update(given)
        for name, asset in self._functions.items():
            with located(asset.location):
                options.setdefault(name, {}).update(tag_options({**asset.tags, **asset.op_tags}))
        return options

    def _covered_by(self, runner: Any) -> Iterable[str]:
        if isinstance(runner, ScheduleDefinition | PartitionedSchedule):
            return self._schedules(runner)[0]
        if isinstance(runner, AutomationConditionSensorDefinition):
            return selection(runner.target).resolve(self._graph)
        covered: set[str] = runner.selection.resolve(self._graph)
        return covered

    def _inputs_of(self, asset: AssetsDefinition) -> list[_Input]:
        parameters = _parameters(asset)
        inputs = []
        for parameter in dict.fromkeys([*parameters, *asset.ins]):
            given = asset.ins.get(parameter) or AssetIn()
            key = given.key or AssetKey(parameter).with_prefix(given.key_prefix or ())
            name = asset.renamed.get(key.name, key).name
            if name not in self._assets and not (given.key or given.key_prefix):
                with located(asset.location):
                    name = self._only_match(asset, parameter) or name
            if name in self._assets or parameter in asset.ins:
                inputs.append(_Input(parameter, name, given.offsets))
        for dep in asset.deps:
            assert dep.key is not None
            inputs.append(_Input(None, asset.renamed.get(dep.key.name, dep.key).name, dep.offsets))
        return inputs

    def _only_match(self, asset: AssetsDefinition, parameter: str) -> str | None:
        """A bare parameter finds an asset under any prefix, if there is just one."""
        matches = [name for name in self._by_last_part.get(parameter, ()) if name != asset.name]
        if len(matches) > 1:
            raise mistake(
                f"The parameter {parameter!r} of {asset.name!r} could mean any of {matches}. "
                f"Say which: ins={{{parameter!r}: AssetIn(key=[...])}}."
            )
        return next(iter(matches), None)

    def _following(self, covered: set[str]) -> set[str]:
        """Return the covered assets with no policy whose consumers are all on lag targets."""
        try:
            order = list(TopologicalSorter(self._graph.children).static_order())
        except CycleError:  # which the native compiler reports
            return set()
        targets: set[str] = set()
        following = set()
        for name in order:
            asset = self._functions.get(name)
            if not asset or name not in covered or (asset.condition and asset.condition.cron):
                continue
            consumers = self._graph.children[name]
            if asset.freshness:
                targets.add(name)
            elif asset.condition.is_lazy if asset.condition else consumers and consumers <= targets:
                targets.add(name)
                following.add(name)
        return following

    def _schedules(
        self, schedule: ScheduleDefinition | PartitionedSchedule
    ) -> tuple[list[str], list[define.Schedule]]:
        target = schedule.target
        if target is None and isinstance(schedule, ScheduleDefinition):
            jobs = {each.name: each for each in self._found if isinstance(each, AssetJob)}
            if (target := jobs.get(wanted := str(schedule.job_name))) is None:
                raise mistake(f"There is no job {wanted!r}.{suggest(wanted, jobs)}")
        chosen = target.selection if isinstance(target, AssetJob) else selection(target)
        members = sorted(chosen.resolve(self._graph) & self._functions.keys())
        if isinstance(schedule, ScheduleDefinition):
            crons = schedule.crons
        else:
            schemes = [getattr(target, "partitions_def", None)]
            schemes += [self._functions[name].partitions_def for name in members]
            crons = [define.Cron(*tick_of(next(filter(None, schemes), None), *schedule.time))]
        name = schedule.name if len(crons) == 1 else None
        return members, [define.Schedule(cron, members, name=name) for cron in crons]

    def _asset(self, asset: AssetsDefinition, when: dict[str, Any]) -> object:
        inputs = self._inputs[asset.name]
        reads: list[Any] = []
        for each in inputs:
            read = define.Window(each.asset, *each.offsets) if each.offsets else each.asset
            if each.asset != asset.name:
                reads.append({each.parameter: read} if each.parameter else read)
            elif each.offsets == (-1, -1):
                when["depends_on_past"] = True
            else:
                raise mistake(
                    f"{asset.name!r} may depend only on its own previous partition, with "
                    "TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)."
                )
        group = {"group": asset.group_name} if asset.group_name else {}
        if asset.pool:
            when["pool"] = asset.pool
        if asset.retry:
            retries = max(when.get("retries", 0), asset.retry.options["retries"])
            when |= asset.retry.options | {"retries": retries}
        return define.asset(
            self._function(asset, [each for each in inputs if each.parameter]),
            name=asset.name,
            reads=reads,
            partitions=asset.partitions_def.scheme if asset.partitions_def else None,
            code_version=asset.code_version,
            description=asset.description,
            tags={**group, **asset.tags},
            **when,
        )

    def _function(self, asset: AssetsDefinition, inputs: list[_Input]) -> Callable[..., Any]:
        takes = signature(asset.function)
        bound = {each.parameter: each for each in inputs}
        passed = [n for n in _parameters(asset) if n in bound or n not in takes.optional]
        passed += [name for name in asset.ins if name not in passed]
        previous = [name for name in passed if name in bound and bound[name].asset == asset.name]
        schemes = {
            name: self._assets[each.asset].partitions_def
            for name, each in bound.items()
            if each.asset in self._assets
        }

        def run(context: define.Context, **given: Any) -> object:
            resources = {name: value for name, value in given.items() if name not in bound}
            theirs = AssetExecutionContext(context, asset, resources)
            given.update(dict.fromkeys(previous, context.previous))
            keywords = {name: given[name] for name in passed}
            for name in keywords.keys() & schemes.keys() - set(previous):
                keywords[name] = _as_dagster_passes(given[name], bound[name], schemes[name], asset)
            leading = [theirs] if takes.names and takes.names[0] in _CONTEXT_NAMES else []
            with aliases.active():
                returned = asset.function(*leading, **keywords)
                return _output(asset, theirs, returned)

        run.__doc__ = asset.__doc__
        return taking(run, [*(n for n in passed if n not in previous), *asset.resource_keys])

    def _externals(self) -> list[object]:
        """Dagster takes data that it does not build to be there already."""
        natives: list[object] = []
        for name, readers in self._graph.children.items():
            if name not in self._functions:
                source = self._assets.get(name)
                scheme = source.partitions_def.scheme if source and source.partitions_def else None
                with located((source or self._assets[min(readers)]).location):
                    natives.append(define.Asset(name, partitions=scheme, present=True))
        return natives


def _parameters(asset: AssetsDefinition) -> tuple[str, ...]:
    names = signature(asset.function).names
    return names[1:] if names and names[0] in _CONTEXT_NAMES else names


def _as_dagster_passes(
    value: Any, given: _Input, scheme: PartitionsDefinition | None, reader: AssetsDefinition
) -> object:
    """Several partitions arrive under Dagster's keys, and a window of one arrives bare."""
    if scheme is None:
        return value
    mine = reader.partitions_def.scheme._compiled if reader.partitions_def else UNPARTITIONED
    if KeyMapping(mine, scheme.scheme._compiled, given.offsets).single:
        return value
    if given.offsets and given.offsets[0] == given.offsets[1] and len(value) <= 1:
        return next(iter(value.values()), None)
    return {scheme.spell(key): part for key, part in value.items()}


def _output(asset: AssetsDefinition, context: AssetExecutionContext, returned: Any) -> object:
    lazy = inspect.isgenerator(returned) or inspect.isasyncgen(returned)
    value, yielded = to_the_end(returned)
    if lazy and not yielded and not asset.output_required:
        raise define.Skip
    if len(yielded) > 1 or not all(isinstance(each, Output) for each in yielded):
        raise UsageError(f"{asset.name!r} may yield one Output or MaterializeResult, and no more.")
    output = yielded[0] if yielded else value if isinstance(value, Output) else Output(value)
    version = None if output.data_version is None else str(output.data_version)
    return define.Output(output.value, version, extra_of({**context._metadata, **output.metadata}))
