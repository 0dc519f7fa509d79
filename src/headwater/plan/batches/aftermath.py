"""Alerts for a call that fails after its last member is reported, as by a dbt `on-run-end` hook.

No run fails then, so no run's alert would tell of it. The incident is kept under the job that was
reported last, and counts for all of that job's group.
"""

from headwater.model.facts import Incident
from headwater.model.reasons import sentence
from headwater.model.records import Outcome
from headwater.model.topology import JobNode, Topology
from headwater.model.work import Result
from headwater.plan.memory import incidents
from headwater.plan.memory.state import State


class Aftermath:
    def __init__(self, topology: Topology, state: State) -> None:
        self._jobs = topology.jobs
        self._state = state
        # A call that only passes changes through does not start its tool, and so proves nothing.
        self._worked: set[int] = set()

    def note(self, result: Result) -> None:
        """Take a result of a call, before its members are ended."""
        state, batch = self._state, result.attempt
        if any(each.seconds and each.outcome is Outcome.SUCCEEDED for each in result.members):
            self._worked.add(batch)
        if result.partial:
            return
        worked = batch in self._worked
        self._worked.discard(batch)
        left = state.seats.batches[batch]
        if not left or not {each.attempt for each in result.members}.issuperset(left):
            return
        last = min(result.members[::-1], key=lambda each: (each.attempt not in left, each.released))
        run = state.runs[state.attempts[last.attempt].run]
        if (node := self._jobs.get(run.job)) is None:
            return
        caller, known = _caller(node), self._open(node)
        if result.outcome is Outcome.FAILED and result.failure and not known:
            state.save(Incident("failed", node.name, incidents.OF_A_CALL, state.now))
            message = (
                f"A call of {caller} failed, though its results are recorded: "
                f"{sentence(result.failure.message)} See `headwater runs logs {run.id} --batch`."
            )
            incidents.alert(state, "failed", node.name, "", message, run.id)
        for incident in known if result.outcome is Outcome.SUCCEEDED and worked else ():
            state.drop(incident)
            message = f"A call of {caller} has ended well after one that failed."
            incidents.alert(state, "recovered", incident.name, "", message)

    def _open(self, node: JobNode) -> list[Incident]:
        found = (each.get(incidents.OF_A_CALL) for each in self._state.incidents.values())
        return [
            incident
            for incident in filter(None, found)
            if incident.name in self._jobs and _caller(self._jobs[incident.name]) == _caller(node)
        ]


def _caller(node: JobNode) -> str:
    return node.job.group or node.name
