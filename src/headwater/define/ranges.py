"""The call of a job with `batch`: one function for a range, and a report for each partition."""

from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from headwater.define import aliases, arguments, context
from headwater.define.context import Partition, Reader
from headwater.define.definitions import Definitions
from headwater.define.invoke import Resources, Returned, context_of, keywords_of, returned_of
from headwater.define.outputs import Output, Skip
from headwater.define.reports import Recorder, Reports
from headwater.define.resources import call
from headwater.model.errors import UsageError, type_in_words
from headwater.model.keys import parse_key
from headwater.model.work import Assignment

_HOW = "Return None or {key: value}, or yield hw.Output(value, partition=key) for each."
_END = object()


def call_range(
    definitions: Definitions,
    assignment: Assignment,
    read: Reader,
    resources: Resources,
    recorder: Recorder,
    record: context.Recorder | None = None,
) -> None:
    """What this raises is the failure of the partitions that were not reported."""
    taker = _Taker(definitions, assignment, recorder)
    given = context_of(definitions, assignment, read, record)
    try:
        with aliases.active() if definitions.imports_aliases else nullcontext():
            keywords = keywords_of(definitions, assignment, read, resources, given)
            returned = call(definitions.bodies[assignment.job, assignment.step].function, keywords)
            if isinstance(returned, CoroutineType):
                returned = resources.loop.wait(returned)
            if isinstance(returned, AsyncGeneratorType):
                returned = _stepped(returned, resources)
            if isinstance(returned, GeneratorType):
                taker.take_each(returned)
            else:
                taker.take_all(returned)
    except Skip as skip:
        taker.skip_reason = str(skip)
    taker.finish()


def _stepped(generator: Any, resources: Resources) -> Iterator[object]:
    """The loop is left between outputs, since an async check will need it."""
    try:
        while (each := resources.loop.wait(anext(generator, _END))) is not _END:
            yield each
    finally:
        resources.loop.wait(generator.aclose())


class _Taker:
    def __init__(self, definitions: Definitions, assignment: Assignment, recorder: Recorder):
        self._definitions = definitions
        self._node = definitions.topology.jobs[assignment.job]
        self._recorder = recorder
        self._reports = Reports(assignment.members, recorder)
        self._members = {each.partition or "": each for each in assignment.members}
        self._given: dict[str, list[Output]] = {}
        self._ready: dict[str, Returned] = {}  # not yet passed on
        self._reported: set[str] = set()
        self._skip_reasons: dict[str, str] = {}
        self.skip_reason = ""  # of those that have none of their own

    def take_each(self, generator: Any) -> None:
        with closing(generator):
            try:
                while True:
                    self._take(next(generator))
                    self._pass_on()
            except StopIteration as end:
                if end.value is not None:
                    self.take_all(end.value)

    def take_all(self, returned: object) -> None:
        """All of it is read before any is reported, so that a wrong key spoils the whole."""
        if returned is Skip or isinstance(returned, Skip):
            raise returned
        if type(returned) in (list, tuple) and all(isinstance(e, Output) for e in returned):  # type: ignore[attr-defined]
            for each in returned:  # type: ignore[attr-defined]
                self._take(each)
            return
        whole = returned if isinstance(returned, Output) else Output(returned)
        if whole.partition is not None:
            self._take(whole)
        elif whole.value is None:
            for key in self._members:
                self._add(key, whole)
        elif isinstance(whole.value, Mapping):
            for given, value in whole.value.items():
                key = self._key(given)
                if isinstance(value, Skip):
                    self._skip_reasons[key] = str(value)
                elif value is not Skip:
                    self._add(
                        key, value if isinstance(value, Output) else replace(whole, value=value)
                    )
        else:
            raise UsageError(
                f"{self._node.name!r} has batch=, and returned {type_in_words(whole.value)}. "
                f"Each partition has a value of its own. {_HOW}"
            )

    def finish(self) -> None:
        """A partition for which nothing was given is skipped, as a run that yields nothing is."""
        for key in self._members:
            if key not in self._reported:
                self._complete(key)
        self._pass_on()

    def _take(self, output: object) -> None:
        if not isinstance(output, Output):
            raise UsageError(f"{self._node.name!r} yielded {type_in_words(output)}. {_HOW}")
        if output.partition is None and len(self._members) > 1:
            raise UsageError(f"{self._node.name!r} yielded an Output with no partition. {_HOW}")
        given = next(iter(self._members)) if output.partition is None else output.partition
        self._add(self._key(given), output)

    def _key(self, given: object) -> str:
        key = given.key if isinstance(given, Partition) else given
        if not (isinstance(key, str) and key in self._members):
            try:
                key = parse_key(self._node.partitions, key)
            except UsageError as error:
                raise UsageError(f"{self._node.name!r} gave a bad key: {error} {_HOW}") from None
        if key not in self._members:
            keys = list(self._members)
            span = repr(keys[0]) if len(keys) == 1 else f"{keys[0]!r} to {keys[-1]!r}"
            raise UsageError(
                f"This call of {self._node.name!r} builds {span}, not {arguments.shown(key)}. "
                "Give only the keys of context.partitions."
            )
        return key

    def _add(self, key: str, output: Output) -> None:
        if key in self._reported:
            raise UsageError(f"{self._node.name!r} gave {key!r} twice. Give each partition once.")
        outputs = self._given.setdefault(key, [])
        outputs.append(output if output.partition is None else replace(output, partition=None))
        # A task may write several assets. Its partition is done when it has given them all.
        if output.asset is None or len(outputs) >= len(self._node.job.steps[0].writes):
            self._complete(key)

    def _complete(self, key: str) -> None:
        self._reported.add(key)
        if not (outputs := self._given.pop(key, None)):
            reason = self._skip_reasons.get(key, self.skip_reason)
            self._ready[key] = Returned(skipped=True, skip_reason=reason)
            return
        value = outputs[0].value if len(outputs) == 1 else None
        self._ready[key] = returned_of(self._definitions, self._members[key], value, outputs)

    def _pass_on(self) -> None:
        ready, self._ready = self._ready, {}
        if not ready:
            return
        seconds = self._reports.lap() / len(ready)
        for key, returned in ready.items():
            member = self._members[key]
            self._reports.add(
                member.run, partial(self._recorder.keep, member, returned, {}), seconds
            )
        self._reports.flush()
