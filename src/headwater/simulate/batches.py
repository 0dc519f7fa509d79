"""When, on the virtual clock, the members of a batch are reported."""

from msgspec.structs import replace

from headwater.execute.messages import Partial
from headwater.model.records import Failure, Outcome
from headwater.model.times import format_duration
from headwater.model.topology import Topology
from headwater.model.work import Assignment, Result
from headwater.plan.memory.durations import expected_seconds
from headwater.simulate.pretending import step_of

Timeline = list[tuple[Result, float]]  # with the seconds since the start. The last ends the call


def timeline(
    topology: Topology, assignment: Assignment, told: list[Partial], end: Result
) -> Timeline:
    """A range's call takes its `expected_duration`. In a group, each member takes its own."""
    members = {member.attempt: member for member in assignment.members}
    group = topology.jobs[assignment.job].job.group
    share = expected_seconds(step_of(topology, assignment)) / len(members)
    elapsed, startup = 0.0, topology.groups[group].startup_seconds if group else 0.0
    found: Timeline = []
    for results in filter(None, (each.results for each in told)):
        for together in ([each] for each in results) if group else [results]:
            member, seconds = members[together[0].attempt], share
            if group and not together[0].seconds:
                seconds = 0.0  # it needed no work
            elif group:
                seconds = expected_seconds(step_of(topology, member))
                elapsed, startup = elapsed + startup, 0.0
                if (timeout := member.timeout_seconds) is not None and seconds > timeout:
                    return [*found, (_timed_out(assignment, member, timeout), elapsed + timeout)]
            elapsed += seconds * len(together)
            timed = tuple(replace(each, seconds=seconds) for each in together)
            found.append((Result(end.attempt, end.outcome, members=timed, partial=True), elapsed))
    reported = sum(len(result.members) for result, _ in found)
    if reported == len(members):  # the last report waits for the end of the call
        last, _ = found.pop()
        end = replace(end, members=last.members)
        elapsed = elapsed if group else expected_seconds(step_of(topology, assignment))
    elif end.outcome is Outcome.FAILED:
        elapsed += startup + share
    return [*found, (end, elapsed)]


def _timed_out(assignment: Assignment, member: Assignment, seconds: float) -> Result:
    failure = Failure("timeout", f"It timed out after {format_duration(seconds)}.")
    failed = Result(member.attempt, Outcome.FAILED, failure=failure)
    return Result(assignment.attempt, Outcome.CANCELLED, members=(failed,))
