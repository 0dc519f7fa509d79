"""Jobs that one function runs together, such as the models of a dbt project."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, TypeVar

from msgspec.structs import replace

from headwater.define import aliases, arguments
from headwater.define.checks import Check
from headwater.define.context import Partition, Reader, RunContext, describe
from headwater.define.dag import Task
from headwater.define.decorators import AssetFunction
from headwater.define.definitions import Definitions
from headwater.define.examining import understood
from headwater.define.invoke import Resources, Returned, context_of, keywords_of, returned_of
from headwater.define.location import here
from headwater.define.outputs import Output
from headwater.define.reports import Recorder, Reports, Verdicts
from headwater.model import graph
from headwater.model.errors import HeadwaterError, UsageError, suggest
from headwater.model.reasons import label
from headwater.model.records import Outcome, Verdict
from headwater.model.times import parse_duration
from headwater.model.work import Assignment, Input, Produced, Result

_Added = TypeVar("_Added", bound=AssetFunction[..., Any] | Task[..., Any] | Check[..., Any])


class Group:
    """`function` is called in place of the functions of its jobs, with those that are ready.

    An `exclusive` group has one call at a time. The jobs of a `whole` one all run when one does.
    `startup` is what a call is expected to cost before any member's work begins.
    """

    def __init__(
        self,
        name: str,
        function: Callable[["Call"], object],
        *,
        exclusive: bool = False,
        whole: bool = False,
        startup: arguments.Duration | float = 0,
    ) -> None:
        self.name = arguments.name(name)
        self.function = function
        self.location = here()
        self.compiled = graph.Group(self.name, exclusive, whole, parse_duration(startup or "0s"))

    def add(self, each: _Added) -> _Added:
        """Put a job in the group, or say that the group's function gives a check's verdict."""
        if isinstance(each, Check):
            each._by_group = True
        else:
            each._options.job["group"] = self
        return each


class Call:
    """What a group's function receives."""

    def __init__(
        self,
        definitions: Definitions,
        assignment: Assignment,
        read: Reader,
        resources: Resources,
        recorder: Recorder,
    ) -> None:
        self._definitions = definitions
        self._read = read
        self._resources = resources
        self._recorder = recorder
        self._reports = Reports(assignment.members, recorder)
        self._by_run = {each.run: Member(self, each) for each in assignment.members}
        self._by_job: dict[str, list[Member]] = {}
        #: Parents before their children, and the keys of a job oldest first.
        self.members = list(self._by_run.values())
        for member in self.members:
            self._by_job.setdefault(member.job, []).append(member)
        #: The one range of all its partitioned jobs.
        self.partitions = list(dict.fromkeys(m.partition for m in self.members if m.partition))
        self.params = dict(assignment.params or {})
        #: True under `trigger --no-publish`, when nothing that it writes will be recorded.
        self.unpublished = assignment.unpublished

    def of(self, job: str) -> list["Member"]:
        return list(self._by_job.get(job, ()))


class Member:
    """One slot of a call. Report it once, in any order and from any thread."""

    def __init__(self, call: Call, assignment: Assignment) -> None:
        self._call = call
        self._assignment = assignment
        self._node = call._definitions.topology.jobs[assignment.job]
        self._started: float | None = None
        self.job = assignment.job
        key = assignment.partition
        self.partition: Partition | None = describe(self._node.partitions, key) if key else None
        #: Whether today's code has built it before, and all that is new is its inputs' data.
        self.only_data = assignment.only_data
        self.new_code = assignment.new_code

    def __repr__(self) -> str:
        return f"<Member {label(self.job, self._assignment.partition or '')}>"

    @property
    def parents(self) -> list["Member"]:
        return [self._call._by_run[run] for run in self._assignment.after]

    @property
    def open(self) -> bool:
        """Whether it has been neither reported nor released."""
        return self._assignment.run in self._call._reports.open

    @property
    def needed(self) -> bool:
        """False if it came only for what its parents might change, and all of them skipped."""
        results = map(self._call._reports.results.get, self._assignment.after)
        skipped = all(each is not None and each.outcome is Outcome.SKIPPED for each in results)
        return not (self._assignment.optional and skipped)

    @cached_property
    def context(self) -> RunContext:
        return context_of(self._call._definitions, self._assignment, self._call._read, None)

    def arguments(self) -> dict[str, Any]:
        """What its own function would be given, with the values that its parents have reported."""
        call = self._call
        inputs = {name: self._renewed(given) for name, given in self._assignment.inputs.items()}
        assignment = replace(self._assignment, inputs=inputs)
        return keywords_of(call._definitions, assignment, call._read, call._resources, self.context)

    def start(self) -> None:
        """Begin its duration and its timeout."""
        with self._call._reports.lock:
            if self.open and self._started is None:
                self._started = time.monotonic()
                self._call._recorder.started(self._assignment)

    def log(self, text: str) -> None:
        with self._call._reports.lock:
            if self.open:
                self._call._recorder.log(self._assignment, text.removesuffix("\n") + "\n")

    def succeed(
        self,
        *outputs: Output,
        checks: Mapping[Any, object] | None = None,
        seconds: float | None = None,
    ) -> None:
        """`checks` holds the tool's verdicts, by the check's name or by its asset and name."""
        given = list(outputs) or [Output()]
        value = given[0].value if len(given) == 1 else None
        returned = returned_of(self._call._definitions, self._assignment, value, given)
        keep = self._call._recorder.keep
        self._report(partial(keep, self._assignment, returned, self._verdicts(checks)), seconds)

    def skip(self, *, seconds: float | None = None) -> None:
        keep = self._call._recorder.keep
        self._report(partial(keep, self._assignment, Returned(skipped=True), {}), seconds)

    def fail(
        self,
        error: str | BaseException,
        *,
        final: bool = False,
        seconds: float | None = None,
        checks: Mapping[Any, object] | None = None,
    ) -> None:
        """`checks` holds the verdicts of those that ran first, and kept it from being built."""
        raised = HeadwaterError(error) if isinstance(error, str) else error
        key = self._assignment.partition or ""
        verdicts = self._verdicts(checks).items()
        judged = tuple(Produced(asset, key, verdicts=(each,)) for (asset, _), each in verdicts)

        def result() -> Result:
            made = replace(self._call._recorder.fail(self._assignment, raised), outputs=judged)
            if final and made.failure is not None:
                return replace(made, failure=replace(made.failure, final=True))
            return made

        self._report(result, seconds)

    def release(self) -> None:
        """Say that it was not run. That fails a member which is needed and whose parents pass."""

        def result() -> Result:
            if not self.needed:
                return Result(self._assignment.attempt, Outcome.CANCELLED, released=True)
            error = HeadwaterError(f"The call of {self._node.job.group} did not run it.")
            return self._call._recorder.fail(self._assignment, error)

        self._report(result, 0.0)

    def _report(self, result: Callable[[], Result], seconds: float | None) -> None:
        reports = self._call._reports
        with reports.lock:
            lap = reports.lap()
            if seconds is None:
                seconds = lap if self._started is None else time.monotonic() - self._started
            reports.add(self._assignment.run, result, max(float(seconds), 0.0))
            reports.flush()

    def _verdicts(self, given: Mapping[Any, object] | None) -> Verdicts:
        known = {
            (a.name, check.name): check for a in self._node.outputs for check in a.asset.checks
        }
        found = {}
        for name, answer in (given or {}).items():
            if name in known:
                places = [name]
            elif not (places := [place for place in known if place[1] == name]):
                hint = suggest(str(name), [check for _, check in known])
                raise UsageError(f"{self.job!r} has no check {name!r}.{hint}")
            for place in places:
                check = known[place]
                blank = Verdict(check.name, check.version, False, check.severity)
                found[place] = understood(blank, answer)
        return found

    def _renewed(self, given: Input) -> Input:
        call, parts = self._call, dict(given.parts)
        for result in filter(None, map(call._reports.results.get, self._assignment.after)):
            for output in result.outputs:
                if output.asset == given.asset and self._reads(given, output.key):
                    asset = call._definitions.topology.assets[given.asset].asset
                    uri = asset.uri and asset.uri.replace("{partition}", output.key)
                    parts[output.key] = output.value or uri
        order = call._definitions.topology.assets[given.asset].partitions.order
        return replace(given, parts={key: parts[key] for key in sorted(parts, key=order)})

    def _reads(self, given: Input, key: str) -> bool:
        own = self._assignment.partition or ""
        return any(
            arrow.mapping.single == given.single and arrow.mapping.covers(own, key)
            for arrow in self._node.inputs_from(given.asset)
        )


def call_group(
    definitions: Definitions,
    assignment: Assignment,
    read: Reader,
    resources: Resources,
    recorder: Recorder,
) -> None:
    """Make one call of a group. What this raises is the failure of the members not reported."""
    name = definitions.topology.jobs[assignment.job].job.group
    call = Call(definitions, assignment, read, resources, recorder)
    try:
        with aliases.active() if definitions.imports_aliases else nullcontext():
            definitions.groups[name](call)
    finally:
        with call._reports.lock:  # a thread that it left behind can report no more
            unreported, call._reports.open = call._reports.open, {}
    if unreported:
        raise HeadwaterError(f"The call of {name} ended, and it was not reported.")
