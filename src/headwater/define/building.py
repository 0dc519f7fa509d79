"""The work of `materialize`: build once, in this process, with no ledger and no store."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec.structs import replace

from headwater.define.building_batches import Collector, calls, in_order
from headwater.define.definitions import Definitions
from headwater.define.examining import address, examine, insist
from headwater.define.groups import call_group
from headwater.define.invoke import Resources, Returned, invoke
from headwater.define.items import value_of
from headwater.define.outputs import Elsewhere
from headwater.define.params import plain
from headwater.define.ranges import call_range
from headwater.define.reports import NONE_GIVEN, Verdicts
from headwater.define.walking import Walk
from headwater.model.errors import UsageError
from headwater.model.graph import Job, Read, Step
from headwater.model.keys import parse_key
from headwater.model.params import share, takers
from headwater.model.ranges import is_shared, united
from headwater.model.records import Value
from headwater.model.topology import JobNode
from headwater.model.work import Assignment, Input, Produced, Trial


def build(
    definitions: Definitions,
    partition: object,
    inputs: Mapping[str, Any],
    resources: Mapping[str, Any] | None,
    params: dict[str, Any],
) -> dict[str, Any]:
    """Run every job in dependency order, and return the values by name."""
    with closing(Resources(definitions, resources)) as built:
        return _Build(definitions, built, inputs, params).run(partition)


class _Build:
    def __init__(
        self,
        definitions: Definitions,
        resources: Resources,
        inputs: Mapping[str, Any],
        params: dict[str, Any],
    ) -> None:
        self._definitions = definitions
        self._topology = definitions.topology
        self._resources = resources
        self._store: list[object] = []
        self._given = {self._topology.asset(name).name: self._put(v) for name, v in inputs.items()}
        self._jobs = [
            job
            for job in self._topology.order
            if not job.outputs or any(asset.name not in self._given for asset in job.outputs)
        ]
        declared = {job.name: job.job.params for job in self._jobs}
        if definitions.params:
            params = plain(params)
        self._params = {name: share(declared[name], params) for name in takers(declared, params)}
        self._assets: dict[str, dict[str, Value]] = {}
        self._results: dict[str, dict[str, Value]] = {}
        self._steps: dict[tuple[str, str], dict[str, Value]] = {}
        self._postponed: list[tuple[str, str, Value]] = []

    def run(self, partition: object) -> dict[str, Any]:
        for name, value in self._given.items():
            self._check(name, self._given_key(name, partition), value)
        left = dict(self._wanted(partition))
        while left:
            job = next(iter(left))
            if job.job.batch or job.job.group:
                self._run_batches(job, left)
            for key in left.pop(job, ()):
                self._run(job, key)
        for name, key, value in self._postponed:
            self._check(name, key, value, last=True)
        found = {}
        for name, parts in (self._results | self._assets).items():
            values = {key: _fetched(self._get(value)) for key, value in parts.items()}
            found[name] = next(iter(values.values())) if len(values) == 1 else values
        return found

    def _wanted(self, partition: object) -> list[tuple[JobNode, list[str]]]:
        wanted: dict[JobNode, set[str]] = {}
        for job in reversed(self._jobs):
            keys = wanted[job] = wanted.get(job) or self._own_keys(job, partition)
            for key in list(keys) if job.job.cascades else ():
                while (earlier := job.partitions.previous(key)) and earlier not in keys:
                    keys.add(key := earlier)
            for arrow in job.inputs:
                if (owner := arrow.asset.owner) and not arrow.mapping.open:
                    for key in keys:
                        wanted.setdefault(owner, set()).update(arrow.mapping.parents(key) or ())
        return [(job, sorted(wanted[job], key=job.partitions.order)) for job in self._jobs]

    @staticmethod
    def _own_keys(job: JobNode, partition: object) -> set[str]:
        scheme = job.partitions
        if scheme and partition is not None:
            return {parse_key(scheme, partition)}
        if scheme.periods or scheme.growing:
            raise UsageError(f"{job.name!r} is partitioned. Say which to build with partition=.")
        return set(scheme.keys(()))

    def _run(self, job: JobNode, key: str) -> None:
        self._steps[job.name, key] = {}
        walk = Walk(job, partial(self._assignment, job, key), self._attempt, self._put)
        walk.run()
        for name, values in walk.items.items():
            listed = [value_of(value and self._get(value)) for value in values]
            self._results.setdefault(f"{job.name}.{name}", {})[key] = self._put(listed)

    def _attempt(self, assignment: Assignment) -> Returned:
        returned = invoke(self._definitions, assignment, self._copy, self._resources)
        if returned.wait is None and returned.items is None:
            self._keep(assignment, returned, {})
        return returned

    def _run_batches(self, job: JobNode, left: dict[JobNode, list[str]]) -> None:
        """Build a job, with those of its group that can share its calls, and strike them off."""
        params = self._params.get(job.name)
        for slots in list(calls(job, left, lambda each: self._params.get(each.name) == params)):
            members = [self._assignment(each, key, each.job.steps[0]) for each, key in slots]
            whole = replace(members[0], members=in_order(slots, members))
            collector = Collector(self._keep)
            if job.job.group:
                call_group(self._definitions, whole, self._copy, self._resources, collector)
            else:
                whole = replace(whole, inputs=self._inputs_of_range(job, members))
                call_range(self._definitions, whole, self._copy, self._resources, collector)
            if collector.error is not None:
                raise collector.error
            for each, _ in slots:
                left.pop(each, None)

    def _inputs_of_range(self, job: JobNode, members: list[Assignment]) -> dict[str, Input]:
        inputs = dict(members[0].inputs)
        for name, given in inputs.items():
            partitions = self._topology.assets[given.asset].partitions
            if not (given.asset in self._given or is_shared(job.partitions, partitions)):
                inputs[name] = united(partitions, [each.inputs[name] for each in members])
        return inputs

    def _assignment(self, job: JobNode, key: str, step: Step) -> Assignment:
        now = time.time()
        return Assignment(
            attempt=0,
            run=0,
            job=job.name,
            step=step.name,
            number=1,
            run_after=now,
            now=now,
            partition=key or None,
            params=self._params.get(job.name),
            inputs={r.parameter: self._input(job, key, r) for r in step.reads if r.parameter},
            results=dict(self._steps.get((job.name, key), {})),
            previous=self._before(job, key),
            grace_seconds=step.grace_seconds,
        )

    def _before(self, job: JobNode, key: str) -> dict[str, Value]:
        """The results of the period before. `depends_on_past` reaches over empty ones."""
        earlier = job.partitions.previous(key) if key else None
        while earlier and job.job.depends_on_past and self._steps.get((job.name, earlier)) == {}:
            earlier = job.partitions.previous(earlier)
        return self._steps.get((job.name, earlier), {}) if earlier else {}

    def _keep(self, made: Assignment, returned: Returned, verdicts: Verdicts) -> list[Produced]:
        job, key = self._topology.jobs[made.job], made.partition or ""
        results, outputs = self._steps.setdefault((job.name, key), {}), []
        for output in returned.outputs:
            self._check(output.asset, output.key, self._put(output.value), given=verdicts)
            value = self._assets.setdefault(output.asset, {})[output.key] = self._put(output.value)
            outputs.append(
                Produced(output.asset, output.key, None if output.value is None else value)
            )
        if returned.skipped or made.item is not None:
            return outputs
        if job.job.kind == "asset":
            results[made.step] = self._put(returned.outputs[0].value)
        else:
            results[made.step] = self._put(returned.value)
            name = f"{job.name}.{made.step}" if job.job.kind == "dag" else job.name
            self._results.setdefault(name, {})[key] = results[made.step]
        return outputs

    def _given_key(self, name: str, partition: object) -> str:
        scheme = self._topology.assets[name].partitions
        with suppress(UsageError):  # a stand-in may be for other partitions than the one named
            return parse_key(scheme, partition) if scheme and partition is not None else ""
        return ""

    def _check(
        self, name: str, key: str, value: Value, *, last: bool = False, given: Verdicts = NONE_GIVEN
    ) -> None:
        """Run an asset's checks, or leave them for the end if they read what is not built yet."""
        asset = self._topology.assets[name]
        if not (checks := asset.asset.checks):
            return
        others = {read.asset for check in checks for read in check.reads} - {name, *self._given}
        if not (last or given) and any(
            self._topology.assets[n].writers for n in others - {*self._assets}
        ):
            self._postponed.append((name, key, value))
            return
        reader = JobNode(Job(f"the checks of {name}", (), partitions=asset.partitions))
        inputs = {
            check.name: {r.parameter or "": self._input(reader, key, r) for r in check.reads}
            for check in checks
        }
        version = address(asset.asset, key) if self._get(value) is None else value
        now = time.time()
        params = next((self._params[w.name] for w in asset.writers if w.name in self._params), None)
        assignment = Assignment(0, 0, name, "checks", 1, now, now, params=params)
        trial = Trial(name, key, version=version, inputs=inputs)
        examined = examine(self._definitions, assignment, trial, self._copy, self._resources, given)
        insist(trial, examined)

    def _input(self, job: JobNode, key: str, read: Read) -> Input:
        if read.asset in self._given:
            return Input(read.asset, {"": self._given[read.asset]})
        asset = self._topology.assets[read.asset]
        uri = asset.asset.uri
        if not (asset.writers or uri or read.latest):
            raise UsageError(
                f"{job.name!r} reads {asset.name!r}, which nothing here builds. "
                f"List its function too, or pass inputs={{{asset.name!r}: ...}}."
            )
        mapping = self._topology.mapping(job, read)
        built = self._assets.get(asset.name, {})
        keys = mapping.parents(key, built) if asset.partitions else [""]
        if keys is None:
            keys = [each for each in built if mapping.covers(key, each)]
        parts: dict[str, Value | str | None] = {}
        for each in keys:
            if each in built or not asset.writers:
                stored = each in built and self._get(built[each]) is not None
                parts[each] = built[each] if stored else uri
        return Input(asset.name, parts, mapping.single)

    def _put(self, value: object) -> Value:
        self._store.append(value)
        return Value(str(len(self._store) - 1), "memory", 0, "")

    def _get(self, value: Value) -> object:
        return self._store[int(value.path)]

    def _copy(self, value: Value, *_: str) -> object:
        """Each reader gets its own, as from the store. A stand-in may be a mock, so is shared."""
        if value not in self._given.values():
            with suppress(Exception):  # what cannot be copied is shared
                return deepcopy(self._get(value))
        return self._get(value)


def _fetched(value: object) -> object:
    return value.fetched() if isinstance(value, Elsewhere) else value
