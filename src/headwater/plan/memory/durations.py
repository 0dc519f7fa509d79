"""How long a job and its steps take with no waiting: as measured, else as declared."""

import math
from collections.abc import Callable
from functools import lru_cache

from headwater.model.facts import Progress, Timing
from headwater.model.flow import item_name
from headwater.model.graph import Job, Step
from headwater.model.records import Run
from headwater.model.topology import JobNode
from headwater.plan.memory.state import State

DEFAULT_STEP_SECONDS = 1.0
#: A clock that is set back by less than this is simply waited for.
JUMP_SECONDS = 600.0
_WEIGHT = 0.15  # of the newest run in the estimate
_CLOCK_NOISE_SECONDS = 1e-4


def expected_seconds(step: Step) -> float:
    return DEFAULT_STEP_SECONDS if step.expected_seconds is None else step.expected_seconds


def longest_path(job: Job, seconds: Callable[[Step], float]) -> float:
    ends: dict[str, float] = {}
    for step in job.steps:
        ends[step.name] = seconds(step) + max((ends[name] for name in step.after), default=0.0)
    return max(ends.values(), default=0.0)


def timing(state: State, node: JobNode) -> Timing:
    """A whole run, if each step has a worker as soon as its turn comes."""
    return state.progress[node.name, node.scheme].duration or Timing(_declared(node))


def step_timing(state: State, node: JobNode, step: Step) -> Timing:
    progress = state.progress[node.name, node.scheme]
    if step.item is not None:
        return Timing(progress.items.get(step.base, expected_seconds(step)))
    if progress.duration is None:
        return Timing(expected_seconds(step))
    if len(node.job.steps) == 1:
        return progress.duration
    if progress.steps:
        return progress.steps.get(step.name) or Timing(expected_seconds(step))
    # A ledger of 0.1.0 has measured only whole runs, so each step gets its declared share.
    share = expected_seconds(step) / (_declared(node) or 1.0)
    return Timing(progress.duration.mean * share, progress.duration.jitter * share)


def work_began(run: Run, step: str) -> float | None:
    """When a step began whose time runs on between attempts: one that waits, or has items."""
    progress = run.steps.get(step)
    if progress is None or progress.outcome is not None:
        return None
    return progress.wait.since if progress.wait else progress.listed


def measure(progress: Progress, job: Job, run: Run) -> None:
    """Learn from a run that has succeeded. Time spent waiting for a worker does not count."""
    timed = {name: each.seconds for name, each in run.steps.items() if each.seconds is not None}
    if not timed or run.mistimed or (job.batch and not job.group):  # a range times its calls
        return
    if (run.ended or 0.0) > (progress.updated or 0.0) + JUMP_SECONDS:
        progress.before_long_run = None
    if max(timed.values()) > JUMP_SECONDS and progress.before_long_run is None:
        progress.before_long_run = progress.duration, progress.steps
    _measure_flow(progress, job, run, timed)
    if len(job.steps) == 1:
        progress.duration = updated(
            progress.duration, job.steps[0].expected_seconds, max(timed.values())
        )
        return
    known: dict[str, Timing] = {}
    for step in job.steps:
        before = progress.steps.get(step.name)
        if step.name in timed:
            known[step.name] = updated(before, step.expected_seconds, timed[step.name])
        elif before is not None:
            known[step.name] = before
    progress.steps = known
    means = {name: each.mean for name, each in known.items()}
    progress.duration = Timing(
        longest_path(job, lambda step: means.get(step.name, expected_seconds(step))),
        math.hypot(*(each.jitter for each in known.values())),
        max((each.samples for each in known.values()), default=1),
    )


def _measure_flow(progress: Progress, job: Job, run: Run, timed: dict[str, float]) -> None:
    progress.waits = tuple(
        s.name for s in job.steps if s.name in timed and run.steps[s.name].waited
    )
    for step in (each for each in job.steps if each.mapped and each.name in timed):
        names = (item_name(step.name, index) for index in range(run.steps[step.name].items or 0))
        if seconds := [timed[name] for name in names if name in timed]:
            progress.items = progress.items | {step.name: sum(seconds) / len(seconds)}


def forget_jump(progress: Progress) -> None:
    """The job's last success came while the clock read far ahead."""
    if progress.before_long_run is not None:
        (progress.duration, progress.steps), progress.before_long_run = (
            progress.before_long_run,
            None,
        )


def updated(known: Timing | None, declared: float | None, seconds: float) -> Timing:
    if known is None:
        surprise = 0.0 if declared is None else min(abs(seconds - declared), seconds / 2)
        if declared is not None and abs(seconds - declared) < _CLOCK_NOISE_SECONDS:
            return Timing(declared)
        return Timing(seconds, surprise)
    samples, error = known.samples + 1, seconds - known.mean
    # Subtracting two instants loses digits, and a steady job's plan should not drift with that.
    error = 0.0 if abs(error) < _CLOCK_NOISE_SECONDS else error
    weight = max(1 / samples, _WEIGHT)
    jitter = known.jitter + (abs(error) - known.jitter) * weight
    return Timing(known.mean + error * weight, jitter, samples)


def _declared(node: JobNode) -> float:
    steps = node.job.steps
    return expected_seconds(steps[0]) if len(steps) == 1 else _declared_path(node)


@lru_cache(maxsize=64)
def _declared_path(node: JobNode) -> float:
    return longest_path(node.job, expected_seconds)
