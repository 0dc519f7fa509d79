"""Whether a step of a DAG runs, given how the steps before it ended; and the names of items."""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, NamedTuple

from headwater.model.graph import Flow, Rule
from headwater.model.records import Outcome, Run, Value

MAX_ITEMS = 100_000
PLAIN = Flow()

_OK, _SKIP, _BLOCK = Outcome.SUCCEEDED, Outcome.SKIPPED, Outcome.UPSTREAM_FAILED
FAILURES = frozenset({Outcome.FAILED, _BLOCK})

#: The rules that need not wait for all, with the outcomes of which one is enough.
FIRES_EARLY: dict[Rule, frozenset[Outcome]] = {
    "any_succeeded": frozenset({_OK}),
    "any_failed": FAILURES,
    "any_done": frozenset({_OK, Outcome.FAILED}),
}


def verdict(rule: Rule, seen: Set[Outcome]) -> Outcome | None:
    """How a step ends without running, or None if it runs. All that it looks at are over."""
    failed, skipped, succeeded = not FAILURES.isdisjoint(seen), _SKIP in seen, _OK in seen
    if not seen:
        return None
    match rule:
        case "all_succeeded":
            return _BLOCK if failed else _SKIP if skipped else None
        case "none_failed":
            return _BLOCK if failed else None
        case "none_failed_min_one_success":
            return _BLOCK if failed else None if succeeded else _SKIP
        case "any_succeeded" | "all_done_setup_success":  # the second looks at setups only
            return None if succeeded else _BLOCK if failed else _SKIP
        case "all_done_min_one_success":
            return _SKIP if skipped else None if succeeded else _BLOCK
        case "any_failed" | "any_done":
            return _SKIP if FIRES_EARLY[rule].isdisjoint(seen) else None
        case "all_failed":
            return _SKIP if succeeded or skipped else None
        case "none_skipped":
            return _SKIP if skipped else None
        case "all_skipped":
            return _SKIP if succeeded or failed else None
        case "all_done" | "always":
            return None


def judge(
    flow: Flow, counted: Iterable[Outcome], outcome_of: Callable[[str], Outcome | None]
) -> Outcome | None:
    """The `verdict` on a step, which may also need some steps whatever its rule."""
    needed = set(filter(None, map(outcome_of, flow.needs)))
    return verdict("all_succeeded", needed) or verdict(flow.when, set(counted))


def summary(items: Set[Outcome]) -> Outcome:
    """How a mapped step ends, from the outcomes of its items."""
    if not FAILURES.isdisjoint(items):
        return Outcome.FAILED if Outcome.FAILED in items else _BLOCK
    return _SKIP if items == {_SKIP} else _OK


def item_name(step: str, index: int) -> str:
    return f"{step}[{index}]"


def split_item(name: str) -> tuple[str, int] | None:
    """The step and the index, if a name has the shape of an item's."""
    step, _, index = name[:-1].rpartition("[")
    return (step, int(index)) if step and name[-1] == "]" and index.isdecimal() else None


def is_item(run: Run, name: str) -> bool:
    """It asks the run, since the definitions may have changed, and any step may be called a[1]."""
    mapped = (parts := split_item(name)) and run.steps.get(parts[0])
    return bool(mapped and mapped.items is not None)


class Listener(NamedTuple):
    """A step that waits for an outside event, which `EndWait` brings."""

    run: int
    step: str
    attempt: int
    subject: dict[str, Any]
    state: Value | None


def listeners(runs: Iterable[Run]) -> Iterator[Listener]:
    for run in runs:
        for name, progress in run.steps.items() if run.live and not run.cancelling else ():
            if (wait := progress.resting) and wait.subject is not None:
                yield Listener(run.id, name, wait.attempt, wait.subject, wait.state)
