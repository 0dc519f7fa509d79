"""How long a job takes: as measured, else as declared."""

from headwater.model.facts import Progress, Timing
from headwater.model.graph import Job
from headwater.model.topology import JobNode
from headwater.plan.memory.state import State

DEFAULT_STEP_SECONDS = 1.0
_WEIGHT = 0.15  # of the newest run in the estimate


def declared_seconds(job: Job) -> float:
    """The longest path through a job's steps."""
    ends: dict[str, float] = {}
    for step in job.steps:
        seconds = DEFAULT_STEP_SECONDS if step.expected_seconds is None else step.expected_seconds
        ends[step.name] = seconds + max((ends[name] for name in step.after), default=0.0)
    return max(ends.values(), default=0.0)


def timing(state: State, node: JobNode) -> Timing:
    return state.progress[node.name, node.scheme].duration or Timing(declared_seconds(node.job))


def measure(progress: Progress, job: Job, seconds: float) -> None:
    known = progress.duration
    if known is None:
        declared = any(step.expected_seconds is not None for step in job.steps)
        surprise = min(abs(seconds - declared_seconds(job)), seconds / 2) if declared else 0.0
        progress.duration = Timing(seconds, surprise)
        return
    known.samples += 1
    weight = max(1 / known.samples, _WEIGHT)
    known.jitter += (abs(seconds - known.mean) - known.jitter) * weight
    known.mean += (seconds - known.mean) * weight
