"""The calls that `materialize` makes for ranges and groups."""

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from headwater.define.invoke import Returned
from headwater.define.reports import Verdicts
from headwater.model.ranges import ranges
from headwater.model.records import Outcome
from headwater.model.topology import JobNode
from headwater.model.work import Assignment, Produced, Result

Slots = list[tuple[JobNode, str]]


def calls(
    job: JobNode, left: Mapping[JobNode, list[str]], alike: Callable[[JobNode], bool]
) -> Iterator[Slots]:
    """The members of each call for a job. `left` has the keys of all that is still to be built."""
    jobs = {job: None}
    for other, keys in left.items() if job.job.group else ():
        same = (other.job.group, other.scheme, keys) == (job.job.group, job.scheme, left[job])
        if same and alike(other) and all(p in jobs or p not in left for p in other.parents()):
            jobs[other] = None
    most = min(max(each.job.batch, 1) for each in jobs)
    for keys in ranges(job.partitions, left[job], most, left[job]):
        yield [(each, key) for each in jobs for key in keys]


def in_order(slots: Slots, members: list[Assignment]) -> tuple[Assignment, ...]:
    """Number the members, and make each wait for those of them that it reads."""
    numbers: dict[JobNode, dict[str, int]] = {}
    found = []
    for number, ((job, key), member) in enumerate(zip(slots, members, strict=True), 1):
        after = {
            each: None
            for arrow in job.inputs
            for writer in arrow.asset.writers
            for parent, each in numbers.get(writer, {}).items()
            if arrow.mapping.covers(key, parent)
        }
        numbers.setdefault(job, {})[key] = number
        found.append(replace(member, attempt=number, run=number, after=tuple(after), new_code=True))
    return tuple(found)


class Collector:
    """Keeps the first failure, which is raised once the user's function has returned."""

    def __init__(self, keep: Callable[[Assignment, Returned, Verdicts], list[Produced]]) -> None:
        self._keep = keep
        self.error: BaseException | None = None

    def keep(self, member: Assignment, returned: Returned, verdicts: Verdicts) -> Result:
        try:
            outputs = tuple(self._keep(member, returned, verdicts))
        except Exception as error:
            return self.fail(member, error)
        outcome = Outcome.SKIPPED if returned.skipped else Outcome.SUCCEEDED
        return Result(member.attempt, outcome, outputs)

    def fail(self, member: Assignment, error: BaseException) -> Result:
        self.error = self.error or error
        return Result(member.attempt, Outcome.FAILED)

    def send(self, results: list[Result]) -> None:
        """No scheduler is listening."""

    def started(self, member: Assignment) -> None:
        """There are no timeouts here."""

    def log(self, member: Assignment, text: str) -> None:
        print(text, end="")
