"""Answers what running steps ask."""

from collections.abc import Callable

from headwater.ledger import Ledger
from headwater.model.commands import RecordUpdates, SetRetired
from headwater.model.facts import Pause
from headwater.model.questions import (
    PAGE_ROWS,
    AllAssets,
    Answer,
    CursorOf,
    IsPaused,
    KeysOf,
    OverridesOf,
    Question,
    RunsOf,
    UpdatesOf,
)
from headwater.scheduler.core import Scheduler
from headwater.scheduler.crossing import all_assets

Reading = RunsOf | UpdatesOf | IsPaused | CursorOf


def answer(
    scheduler: Scheduler, ledger: Ledger, question: Question, reply: Callable[[Answer], None]
) -> None:
    """Given its first two arguments, this is a `Desk`. Any thread may call it."""
    if isinstance(question, RecordUpdates | SetRetired):
        scheduler.submit(question, lambda stored: reply(Answer(error=stored.error)))
    else:
        scheduler.post(lambda: reply(answer_now(scheduler, ledger, question)))


def answer_now(scheduler: Scheduler, ledger: Ledger, question: Question) -> Answer:
    """On the loop's thread. Only a simulation sends commands so, and its next pass stores them."""
    if isinstance(question, Reading):
        return read(ledger, question)
    if isinstance(question, KeysOf):
        return _keys(scheduler, question)
    if isinstance(question, AllAssets):
        return all_assets(scheduler.planner.topology)
    if isinstance(question, OverridesOf):
        node = scheduler.planner.topology.jobs.get(question.job)
        return Answer(keys=[each.option for each in node.job.overrides] if node else [])
    scheduler.nudge()
    return Answer(error=scheduler.planner.apply(question).error)


def _keys(scheduler: Scheduler, question: KeysOf) -> Answer:
    state = scheduler.planner.state
    retired = {key for owner, key in state.retired if owner in question.names}
    known = {key for name in question.names for key in state.names(name)}
    return Answer(keys=sorted(known - retired), retired=sorted(retired))


def read(ledger: Ledger, question: Reading) -> Answer:
    """Each answer is one page off an index, so the scheduler's loop can afford to fetch it."""
    match question:
        case RunsOf(job, key, before, limit):
            limit = min(limit, PAGE_ROWS)
            return Answer(runs=ledger.runs(job=job, key=key, before=before, limit=limit))
        case UpdatesOf(asset, before):
            return Answer(updates=ledger.updates(asset, before=before, limit=PAGE_ROWS))
        case IsPaused(job):
            return Answer(paused=any(each.job in (job, "") for each in ledger.facts(Pause)))
        case CursorOf(name):
            return Answer(entries=ledger.cursor(name))
