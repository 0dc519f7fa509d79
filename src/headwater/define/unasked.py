"""What a param with no default means for the runs that nobody asks for."""

from msgspec.structs import replace

from headwater.model.errors import DefinitionError
from headwater.model.graph import Graph, Job
from headwater.model.params import required


def only_when_asked(graph: Graph) -> Graph:
    """Make each job with such a param manual, or refuse it if it says when to run."""
    if not any(required(job.params) for job in graph.jobs):
        return graph
    scheduled = {name for schedule in graph.schedules for name in schedule.jobs}
    return replace(graph, jobs=tuple(_settled(job, job.name in scheduled) for job in graph.jobs))


def _settled(job: Job, scheduled: bool) -> Job:
    if not (needed := required(job.params)):
        return job
    pulled = not job.manual and (job.max_lag_seconds or job.downstream or job.due_by)
    if scheduled or pulled or job.cron or job.condition or job.per_update:
        raise DefinitionError(
            f"{job.name!r} runs by itself, with the defaults of its params, and {needed[0]!r} has "
            'none. Give it a default, or give the job schedule="manual" and nothing else that '
            "says when it runs.",
            job.location,
        )
    return replace(job, manual=True)
