"""A backfill of what failed in an earlier one.

It names its slots one by one, because those that failed upstream or downstream lie outside the
earlier one's jobs and range. It is made here, as only the ledger has that one's params unmasked.
"""

from contextlib import suppress

from msgspec.structs import replace

from headwater.model.commands import MAX_RERUN_SLOTS, Backfill
from headwater.model.errors import UsageError
from headwater.model.params import share, takers
from headwater.model.reasons import Reason, Why
from headwater.model.records import Request, RunState
from headwater.model.topology import Topology
from headwater.plan.memory.state import Ref, State
from headwater.plan.wants.requests import Requests


def draft_rerun(topology: Topology, state: State, requests: Requests, command: Backfill) -> Request:
    earlier = state.request(command.reruns or 0)
    if earlier is None or earlier.kind != "backfill":
        raise UsageError(f"Request {command.reruns} is no backfill. Retry its run instead.", "id")
    refs: list[Ref] = [(topology.job(job), key) for job, key in command.failed]
    # The backfill also failed on slots whose runs it waited for and did not start. Those are found
    # from its range, if that still fits the definitions.
    if all(job in topology.jobs for job in earlier.jobs):
        if earlier.takers:  # or a field since renamed would quietly take its default
            takers({j: topology.jobs[j].job.params for j in earlier.jobs}, earlier.params or {})
        with suppress(UsageError):
            refs += requests.scope.named(replace(earlier, only=None))
    failed = [
        (node, key)
        for node, key in dict.fromkeys(refs)
        if node.name in command.jobs and node.partitions.has(key)
        if (slot := state.book(node).pending.get(key)) and slot.outcome is RunState.FAILED
        if slot.tried >= earlier.position
    ]
    if not failed:
        raise UsageError(f"Nothing that failed in backfill {earlier.id} is still failed.", "id")
    failed.sort(key=lambda ref: (ref[0].level, ref[0].name, ref[0].partitions.order(ref[1])))
    failed = failed[:MAX_RERUN_SLOTS]
    declared = {node.name: node.job.params for node, _ in failed if node.name in earlier.takers}
    shares = (share(fields, earlier.params or {}) for fields in declared.values())
    params = {name: value for each in shares for name, value in each.items()}
    return requests.draft(
        "backfill",
        Reason(Why.BACKFILL, id=state.counters.request + 1),
        tuple(node.name for node, _ in failed),
        keys=tuple(key for _, key in failed),
        first=earlier.first,
        last=earlier.last,
        only="failed",
        concurrency=earlier.concurrency,
        quiet=earlier.quiet,
        params=params or None,
        takers=tuple(takers(declared, params)),
        reruns=earlier.id,
        actor=command.actor,
    )
