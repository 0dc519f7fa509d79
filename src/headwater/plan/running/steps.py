"""The steps of one run: whose turn has come, when a failed one goes again, and what it adds up to.

Each step counts the steps that it still waits for, so a run costs as much as its DAG is large.
"""

from headwater.model.graph import Step
from headwater.model.records import Outcome, Run, RunState, StepProgress, Value
from headwater.model.topology import JobNode

LONGEST_RETRY_DELAY_SECONDS = 3600.0

_PASSED = (Outcome.SUCCEEDED, Outcome.SKIPPED)


class Steps:
    """`node` is None for a run whose job is gone, which only waits for its attempts to end."""

    __slots__ = ("_followers", "_run", "_unmet", "node", "open", "under_way", "values")

    def __init__(self, run: Run, node: JobNode | None, under_way: dict[str, int]) -> None:
        self._run = run
        self.node = node
        self.under_way = under_way  # attempts, by step
        self.open: dict[str, Step] = {}  # their turn has come, and they have no attempt
        self.values: dict[str, Value] = {}  # what the finished steps returned
        for name, done in run.steps.items():
            if done.value:
                self.values[name] = done.value
        self._unmet: dict[str, int] = {}
        self._followers: dict[str, list[Step]] = {}
        # A job lists each step after those that it follows, so one pass carries a skip along.
        for step in node.job.steps if node else ():
            unmet = (
                [name for name in step.after if self._outcome(name) not in _PASSED]
                if step.after
                else []
            )
            self._unmet[step.name] = len(unmet)
            for name in unmet:
                self._followers.setdefault(name, []).append(step)
            if not unmet:
                self._take_turn(step)

    def began(self, name: str, attempt: int) -> None:
        del self.open[name]
        self.under_way[name] = attempt

    def ended(self, name: str) -> list[Step]:
        """An attempt is over and its result is on the run. Return the steps that this opens."""
        del self.under_way[name]
        outcome, value = self._run.steps[name].outcome, self._run.steps[name].value
        if value:
            self.values[name] = value
        if outcome is None:  # it goes again, unless a reload has since put another before it
            step = self.node.step(name) if self.node else None
            if step is None or self._unmet[name]:
                return []
            return [step] if self._take_turn(step) is None else self._pass_on(name)
        return self._pass_on(name) if outcome in _PASSED else []

    def retry_at(self, step: Step) -> float | None:
        progress = self._run.steps.get(step.name)
        return progress.retry_at if progress else None

    def result(self) -> RunState:
        """What the run comes to, once no step is open or under way."""
        run, node = self._run, self.node
        names = [step.name for step in node.job.steps] if node else list(run.steps)
        outcomes = set(map(self._outcome, names))
        if (names or node) and outcomes.issubset(_PASSED):
            return RunState.SUCCEEDED
        if Outcome.FAILED in outcomes and not run.cancelling:
            return RunState.FAILED
        return RunState.CANCELLED

    def outline(self) -> dict[str, tuple[str, ...]] | None:
        """Each step with those that it follows. None if the run's own record says as much."""
        steps = self.node.job.steps if self.node else ()
        if len(steps) == 1 and self._run.steps.keys() == {steps[0].name}:
            return None
        outline = {step.name: step.after for step in steps}
        return outline | {name: () for name in self._run.steps if name not in outline}

    def _pass_on(self, name: str) -> list[Step]:
        opened, passed = [], [name]
        while passed:
            for step in self._followers.pop(passed.pop(), ()):
                self._unmet[step.name] -= 1
                if self._unmet[step.name]:
                    continue
                if self._take_turn(step) is Outcome.SKIPPED:
                    passed.append(step.name)
                elif step.name in self.open:
                    opened.append(step)
        return opened

    def _take_turn(self, step: Step) -> Outcome | None:
        """Open a step whose forerunners have passed, or skip it if one of them was skipped."""
        if step.name in self.under_way or self._outcome(step.name) is not None:
            return None
        if step.after and Outcome.SKIPPED in map(self._outcome, step.after):
            self._run.steps[step.name] = StepProgress(outcome=Outcome.SKIPPED)
            return Outcome.SKIPPED
        self.open[step.name] = step
        return None

    def _outcome(self, name: str) -> Outcome | None:
        progress = self._run.steps.get(name)
        return progress.outcome if progress else None


def retry_delay(step: Step, failures: int) -> float | None:
    """The seconds until a step that has failed so often goes again, or None if it does not."""
    if failures > step.retries:
        return None
    delay: float = step.retry_delay_seconds * 2 ** min(failures - 1, 40)
    return min(delay, max(LONGEST_RETRY_DELAY_SECONDS, step.retry_delay_seconds))


def carry_over(earlier: Run, run: Run, accepted: bool) -> None:
    """Give a run the steps that an earlier one finished, and the inputs that they read."""
    for name, done in earlier.steps.items():
        if done.outcome is Outcome.SUCCEEDED or (accepted and done.refused):
            run.steps[name] = StepProgress(outcome=Outcome.SUCCEEDED, value=done.value)
            run.position, run.code_version = earlier.position, earlier.code_version
