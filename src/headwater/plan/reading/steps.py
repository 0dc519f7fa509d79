"""What `why` says of the steps of a live run: those that wait, and how far the items have come."""

from collections.abc import Iterator
from itertools import islice

from headwater.model.flow import FAILURES, item_name
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run
from headwater.plan.running.steps import Steps
from headwater.plan.running.waits import reason_of

_MOST_TOLD = 5


def of_steps(run: Run, steps: Steps) -> Iterator[Reason]:
    for name, items in steps.items.items():
        if items.left and (count := run.steps[name].items):
            each = (run.steps.get(item_name(name, index)) for index in range(count))
            failed = sum(item is not None and item.outcome in FAILURES for item in each)
            detail = f"{name} has finished {count - items.left:,} of its {count:,} items"
            yield Reason(Why.ITEMS, detail=detail + (f", and {failed:,} failed" if failed else ""))
    waits = (reason_of(name, run.steps.get(name)) for name in steps.open)
    yield from islice(filter(None, waits), _MOST_TOLD)
