"""Branches, items, waits and clean-ups under random faults."""

from msgspec.structs import replace

from headwater.model.graph import Flow, Mapped, Step
from headwater.model.records import Outcome, Part, RunState, Value
from headwater.model.work import Rest, Result
from tests.faults.harness import Harness
from tests.faults.model import Model

LIMIT = 2
_ADDED = ("first", "other", "fan", "clean_up")


def token(text):
    return Value(text, "", 0, "")


def with_flow(job):
    """first >> [fan, other] >> last >> clean_up, where `first` branches and `fan` is mapped."""
    if len(job.steps) != 2:
        return job
    first, last = job.steps
    fan = Step("fan", after=("first",), retries=1, flow=Flow(map=Mapped(LIMIT)))
    other = Step("other", after=("first",), retries=1, timeout_seconds=300.0)
    last = replace(last, after=("fan", "other"), flow=Flow("none_failed"))
    clean_up = Step("clean_up", after=("last",), retries=2, flow=Flow("all_done"))
    return replace(job, steps=(first, fan, other, last, clean_up))


class FlowModel(Model):
    """It knows only the attempts that were committed."""

    def __init__(self, *given):
        super().__init__(*given)
        self.last = {}  # by run and step, the newest attempt that has ended
        self.rested = {}  # by run and step, the attempt whose state the next one must get

    def committed(self, changes):
        for attempt in (each for each in changes.attempts if each.outcome):
            self.last.setdefault(attempt.run, {})[attempt.step] = attempt
            if attempt.outcome is Outcome.WAITING:
                self.rested[attempt.run, attempt.step] = attempt.id
            elif attempt.outcome is Outcome.FAILED:
                self.rested.pop((attempt.run, attempt.step), None)
        for run in (each for each in changes.runs if "fan" in (each.outline or ())):
            ends = self.last.get(run.id, {})
            if run.state is not RunState.CANCELLED:
                last = max(ends.values(), key=lambda a: a.id)
                # A run whose job is gone starts no further step, and so must not succeed.
                cut_off = run.state is RunState.FAILED and not any(run.outline.values())
                assert last.step == "clean_up" or cut_off, "no clean-up"
                failed = any(each.outcome is Outcome.FAILED for each in ends.values())
                assert failed == (run.state is RunState.FAILED), "a failure was hidden"
        super().committed(changes)


class Flowing(Harness):
    feature = "flow"
    judge = FlowModel

    def prepare(self):
        super().prepare()
        self.assignments = {}

    def shaped(self, graph, project=""):
        return super().shaped(replace(graph, jobs=tuple(map(with_flow, graph.jobs))), project)

    def start(self, assignment):
        """The steps of one run may overlap, which the plain harness does not allow."""
        beside = {
            id: entry
            for id, entry in self.executing.items()
            if id in self.assignments and self.assignments[id].run == assignment.run
            if entry[1] > self.now
        }
        others = [self.assignments[id] for id in beside]
        assert (assignment.step, assignment.item) not in [(a.step, a.item) for a in others]
        assert not (others and assignment.step in ("last", "clean_up")), "it did not wait"
        assert sum(a.item is not None for a in (assignment, *others)) <= LIMIT, "too many items"
        name = assignment.step if assignment.item is None else f"fan[{assignment.item}]"
        before = self.model.last.get(assignment.run, {}).get(name)
        assert not (before and before.outcome is Outcome.SUCCEEDED), f"{name} ran twice"
        rested = self.model.rested.get((assignment.run, name))
        assert assignment.state == (rested and token(str(rested))), "a wait lost its state"
        self.assignments[assignment.attempt] = assignment
        for id in beside:
            del self.executing[id]
        super().start(assignment)
        self.executing.update(beside)

    def answer(self, assignment):
        random, id = self.random, assignment.attempt
        if (values := assignment.items.get("fan")) is not None:
            assert values == [token(f"item {index}") for index in range(len(values))]
        if assignment.step not in _ADDED:
            return super().answer(assignment)
        result = Result(id, Outcome.SUCCEEDED)
        if assignment.phase == "list":
            count = random.choice([0, 1, 3, 18] if self.faulty else [0, 1])
            result = replace(result, items=count, parts=(Part(0, token("list")),))
        elif self.happens(0.25):
            return Result(id, Outcome.WAITING, wait=Rest(random.choice([5, 200]), token(str(id))))
        elif assignment.item is not None:
            result = replace(result, value=token(f"item {assignment.item}"))
        elif assignment.step == "first":
            result = replace(result, skips=random.choice([(), ("fan",), ("other",)]))
        self.model.succeeded[id] = result
        return result
