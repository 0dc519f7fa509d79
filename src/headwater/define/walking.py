"""The steps of one run under `materialize`: one after another, by the scheduler's rules."""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from headwater.define.invoke import Returned
from headwater.model.errors import HeadwaterError
from headwater.model.flow import PLAIN, item_name, judge, summary
from headwater.model.graph import Step
from headwater.model.records import Outcome, Part, Value
from headwater.model.times import format_duration
from headwater.model.topology import JobNode
from headwater.model.work import Assignment

# A test should not sit out "5m", and a real service should not be asked in a tight loop. So the
# pauses of a waiting step begin at this, and double up to the delay that it asked for.
_FIRST_PAUSE_SECONDS = 0.001


class Walk:
    """`call` makes one attempt and records what it gives; `put` keeps a value in memory."""

    def __init__(
        self,
        node: JobNode,
        assign: Callable[[Step], Assignment],
        call: Callable[[Assignment], Returned],
        put: Callable[[object], Value],
    ) -> None:
        self._node = node
        self._assign = assign
        self._call = call
        self._put = put
        self._outcomes: dict[str, Outcome] = {}
        self._unchosen: set[str] = set()
        self._errors: list[Exception] = []
        self.items: dict[str, list[Value | None]] = {}

    def run(self) -> None:
        """The first failure is raised, but only after the steps that are to run in spite of it."""
        for step in self._node.job.steps:
            outcome = self._verdict(step, step.name, None)
            self._outcomes[step.name] = outcome or self._run(step)
        deciding = (s.name for s in self._node.job.steps if (s.flow or PLAIN).decides)
        if self._errors and summary({self._outcomes[n] for n in deciding}) is not Outcome.SUCCEEDED:
            raise self._errors[0]

    def _verdict(self, step: Step, name: str, index: int | None) -> Outcome | None:
        if name in self._unchosen:
            return Outcome.SKIPPED
        if not (self._node.flows or self._unchosen):
            return None  # as released, a plain DAG goes on here after a `Skip`
        follows = step.mapped.follows if step.mapped else ()
        counted: list[Outcome] = []
        for each in self._node.counted(step) if bool(follows) == (index is not None) else ():
            items = range(len(self.items.get(each, ())))
            if each in follows and index in items:
                counted.append(self._outcomes[item_name(each, index or 0)])
            else:
                counted += [self._outcomes[each], *(self._of_item(each, i) for i in items)]
        return judge(step.flow or PLAIN, counted, self._outcomes.get)

    def _run(self, step: Step) -> Outcome:
        unhappy = {n: each for n, each in self._outcomes.items() if each is not Outcome.SUCCEEDED}
        assignment = replace(self._assign(step), items=dict(self.items), outcomes=unhappy)
        if step.mapped:
            outcome, returned = self._attempt(step, replace(assignment, phase="list"))
            if returned.items is None:
                return outcome
            outcome = self._run_items(step, assignment, returned.items)
            if not (outcome is Outcome.SUCCEEDED and step.mapped.gathers):
                return outcome
            assignment = replace(assignment, phase="gather", items=dict(self.items))
        return self._attempt(step, assignment)[0]

    def _run_items(self, step: Step, assignment: Assignment, elements: list[Any]) -> Outcome:
        values: list[Value | None] = []
        for index, element in enumerate(elements):
            name, returned = item_name(step.name, index), Returned()
            if (outcome := self._verdict(step, name, index)) is None:
                beside = {
                    item_name(n, index): v[index] for n, v in self.items.items() if index < len(v)
                }
                part, results = Part(index, self._put([element])), assignment.results | beside
                own = replace(assignment, item=index, part=part, results=results)
                outcome, returned = self._attempt(step, own)
            self._outcomes[name] = outcome
            values.append(self._put(returned.value) if outcome is Outcome.SUCCEEDED else None)
        self.items[step.name] = values
        return summary({self._of_item(step.name, index) for index in range(len(values))})

    def _attempt(self, step: Step, assignment: Assignment) -> tuple[Outcome, Returned]:
        try:
            returned = self._through_waits(step, assignment)
        except Exception as error:
            if not self._node.flows:
                raise
            self._errors.append(error)
            return Outcome.FAILED, Returned()
        self._unchosen.update(returned.skips)
        return (Outcome.SKIPPED if returned.skipped else Outcome.SUCCEEDED), returned

    def _through_waits(self, step: Step, assignment: Assignment) -> Returned:
        since, pause = assignment.now, _FIRST_PAUSE_SECONDS
        while wait := (returned := self._call(assignment)).wait:
            if wait.subject is not None or wait.seconds is None:
                raise HeadwaterError(
                    f"{step.name!r} waits for an outside event, which needs `headwater serve`."
                )
            now, limit = assignment.now + wait.seconds, step.timeout_seconds
            if limit is not None and now - since >= limit:
                raise TimeoutError(f"{step.name!r} still waits after {format_duration(limit)}.")
            time.sleep(pause := min(pause * 2, wait.seconds))
            state = assignment.state if wait.keeps_state else self._put(wait.state)
            assignment = replace(assignment, now=now, since=since, state=state)
        return returned

    def _of_item(self, step: str, index: int) -> Outcome:
        return self._outcomes[item_name(step, index)]
