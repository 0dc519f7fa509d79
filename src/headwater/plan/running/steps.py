"""The steps of one run: whose turn has come, when a failed one goes again, and what it adds up to.

Each step counts the steps that it still waits for, so a run costs as much as its DAG is large.
A step that does not run is settled only once all before it are over. So timing never changes how
it ends, and a clean-up after it does not start beside work that is still under way.
"""

from collections.abc import Iterable, Iterator

from headwater.model.flow import (
    FAILURES,
    FIRES_EARLY,
    PLAIN,
    is_item,
    item_name,
    judge,
    summary,
)
from headwater.model.graph import Step
from headwater.model.records import Outcome, Run, RunState, StepProgress, Value
from headwater.model.topology import JobNode
from headwater.plan.running.items import Items


class Steps:
    """`node` is None for a run whose job is gone, which only waits for its attempts to end."""

    __slots__ = (
        "_followers", "_news", "_opened", "_run", "_unchosen", "_unmet", "items", "node", "open",
        "under_way", "values",
    )  # fmt: skip

    def __init__(self, run: Run, node: JobNode | None, under_way: dict[str, int]) -> None:
        self._run = run
        self.node = node
        self.under_way = under_way  # attempts, by step
        self.open: dict[str, Step] = {}  # their turn has come, and they have no attempt
        self.values: dict[str, Value] = {}  # what the finished steps returned, but for items
        self._unchosen: set[str] = set()  # skipped by name, as by a branch
        self._unmet: dict[str, int] = {}
        self._followers: dict[str, list[Step]] = {}
        self.items: dict[str, Items] = {}  # of each mapped step that has listed them
        self._opened: list[Step] = []
        self._news: list[tuple[str, int | None]] = []  # steps and items that have just ended
        for name, done in run.steps.items():
            self._take_in(name, done)
        # A job lists each step after those that it follows, so one pass carries a skip along.
        for step in node.job.steps if node else ():
            unmet = [name for name in step.after if self._outcome(name) is None]
            for name in unmet:
                self._followers.setdefault(name, []).append(step)
            self._unmet[step.name] = len(set(unmet) - set(_follows(step))) if unmet else 0
            self._take_turn(step)
        self._opened.clear()
        self._news.clear()

    def began(self, name: str, attempt: int) -> None:
        del self.open[name]
        self.under_way[name] = attempt

    def ended(self, name: str) -> list[Step]:
        """An attempt is over and its result is on the run. Return the steps that this opens."""
        del self.under_way[name]
        progress = self._run.steps[name]
        self._take_in(name, progress)
        for late in self.open.keys() & progress.skips if progress.skips else ():
            # Its turn came first. This records as much, so that a restart does not skip it.
            self._run.steps.setdefault(late, StepProgress())
        step = self.node.step(name) if self.node else None
        if step is not None and step.item is not None:
            self._item_ended(step, step.item, progress.outcome)
        elif progress.outcome is not None:
            self._news.append((name, None))
        elif name in self.items:  # the recording of its writes goes again
            self._move_on(self.items[name])
        elif step is not None:  # it goes again, unless a reload has since put another before it
            self._take_turn(step)
        while self._news:
            self._pass_on(*self._news.pop())
        opened, self._opened = self._opened, []
        return opened

    def retry_at(self, step: Step) -> float | None:
        """When an open step may start, if not at once."""
        progress = self._run.steps.get(step.name)
        return progress.due if progress else None

    def result(self) -> RunState:
        """What the run comes to, once no step is open or under way."""
        run, node = self._run, self.node
        names = [step.name for step in node.job.steps] if node else list(run.steps)
        outcomes = deciding = set(map(self._outcome, names))
        if node and node.flows:
            deciding = {self._outcome(s.name) for s in node.job.steps if (s.flow or PLAIN).decides}
        if not FAILURES.isdisjoint(deciding):
            return RunState.CANCELLED if run.cancelling else RunState.FAILED
        # With its job gone, only their number tells of the steps that never had their turn.
        known = node or sum(not is_item(run, name) for name in names) > run.later_steps
        whole = known and None not in outcomes
        return RunState.SUCCEEDED if whole else RunState.CANCELLED

    def outline(self) -> dict[str, tuple[str, ...]] | None:
        """Each step with those that it follows. None if the run's own record says as much."""
        run, steps = self._run, self.node.job.steps if self.node else ()
        if len(steps) == 1 and run.steps.keys() == {steps[0].name}:
            return None
        outline = {step.name: step.after for step in steps}
        gone = (name for name in run.steps if name not in outline and not is_item(run, name))
        return outline | dict.fromkeys(gone, ())

    def _take_in(self, name: str, done: StepProgress) -> None:
        if done.value and not is_item(self._run, name):
            self.values[name] = done.value
        self._unchosen.update(done.skips)

    def _pass_on(self, name: str, index: int | None) -> None:
        """Tell the followers of a step that it is over, or that one of its items is."""
        for step in (
            self._followers.pop(name, ()) if index is None else self._followers.get(name, ())
        ):
            if name not in _follows(step):
                self._unmet[step.name] -= index is None
                self._take_turn(step)
            elif (items := self.items.get(step.name)) and items.unjudged:
                for each in sorted(items.unjudged) if index is None else [index]:
                    self._judge_item(items, each)
                self._move_on(items)

    def _take_turn(self, step: Step) -> None:
        """Open a step, or settle that it does not run, if enough is known."""
        name = step.name
        if name in self.open or name in self.under_way or name in self.items:
            return
        progress = self._run.steps.get(name)
        if progress and progress.items is not None and (step.mapped or progress.outcome):
            self._list_items(step, progress.items)
        elif progress and progress.outcome:
            return
        elif not step.after:
            self._open(step)
        elif not self._unmet[name]:
            # With `follows`, the rule is put to each item, and the step only lists them.
            counted = () if _follows(step) else self._counted(step, None)
            if (outcome := self._verdict(step, name, counted)) is None:
                self._open(step)
            # Other jobs keep no record of a step that a failure stopped: nothing can follow it.
            elif outcome is Outcome.SKIPPED or (self.node and self.node.flows):
                self._run.steps[name] = StepProgress(outcome=outcome)
                self._news.append((name, None))
        elif step.flow and self._fires_early(step):
            self._open(step)

    def _fires_early(self, step: Step) -> bool:
        flow = step.flow or PLAIN
        if flow.when != "always" and (flow.when not in FIRES_EARLY or _follows(step)):
            return False
        if not all(map(self._outcome, flow.awaits)) or not all(map(self._outcome, flow.needs)):
            return False
        seen = set(self._counted(step, None))
        enough = flow.when == "always" or not FIRES_EARLY[flow.when].isdisjoint(seen)
        return enough and self._verdict(step, step.name, seen) is None

    def _verdict(self, step: Step, name: str, counted: Iterable[Outcome]) -> Outcome | None:
        if name in self._unchosen and name not in self._run.steps:
            return Outcome.SKIPPED
        return judge(step.flow or PLAIN, counted, self._outcome)

    def _counted(self, step: Step, index: int | None) -> Iterator[Outcome]:
        """The outcomes so far that a step's rule looks at, or that of one of its items."""
        follows = _follows(step)
        for name in self.node.counted(step) if self.node else ():
            if index is not None and name in follows:
                yield from filter(None, [self._outcome_at(name, index)])
                continue
            if name in self.items:
                yield from self.items[name].shown
            if outcome := self._outcome(name):
                yield outcome

    def _list_items(self, step: Step, count: int) -> None:
        items = self.items[step.name] = Items(step, count)
        for index in range(count):
            name = item_name(step.name, index)
            if (progress := self._run.steps.get(name)) and progress.outcome:
                items.count(progress.outcome)
            elif progress:
                items.active += 1
                if name not in self.under_way:
                    self._open_item(name)
            else:
                items.unjudged.add(index)
                self._judge_item(items, index)
        self._move_on(items)

    def _judge_item(self, items: Items, index: int) -> None:
        step, follows = items.step, items.mapped.follows
        if index not in items.unjudged or not all(self._outcome_at(n, index) for n in follows):
            return
        items.unjudged.remove(index)
        name = item_name(step.name, index)
        if outcome := self._verdict(step, name, self._counted(step, index) if follows else ()):
            self._run.steps[name] = StepProgress(outcome=outcome)
            items.count(outcome)
            self._news.append((step.name, index))
        else:
            items.line_up(index)

    def _item_ended(self, item: Step, index: int, outcome: Outcome | None) -> None:
        if (items := self.items.get(item.base)) is None:
            return
        if outcome is None:
            self._open(item)
            return
        items.active -= 1
        items.count(outcome)
        self._news.append((item.base, index))
        self._move_on(items)

    def _move_on(self, items: Items) -> None:
        """Open the items that there is room for, or end the step if none is left."""
        step, mapped = items.step, items.mapped
        progress = self._run.steps[step.name]
        for index in items.let_in():
            self._open_item(name := item_name(step.name, index))
            if mapped.limit and mapped.follows:  # or a restart might let in an earlier one instead
                self._run.steps[name] = StepProgress()
        if items.left or progress.outcome or step.name in self.under_way:
            return
        if (outcome := summary(items.seen)) is Outcome.SUCCEEDED and mapped.gathers:
            self._open(step)
        else:
            progress.outcome = outcome
            self._news.append((step.name, None))

    def _open_item(self, name: str) -> None:
        if item := self.node and self.node.step(name):
            self._open(item)

    def _open(self, step: Step) -> None:
        self.open[step.name] = step
        self._opened.append(step)

    def _outcome_at(self, name: str, index: int) -> Outcome | None:
        """Of one item of a step, or of the whole step if it has ended without that item."""
        return self._outcome(item_name(name, index)) or self._outcome(name)

    def _outcome(self, name: str) -> Outcome | None:
        progress = self._run.steps.get(name)
        return progress.outcome if progress else None


def _follows(step: Step) -> tuple[str, ...]:
    return step.flow.map.follows if step.flow and step.flow.map else ()
