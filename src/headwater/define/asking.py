"""How a running step asks about other jobs' runs and updates, and keeps small texts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from headwater.model.commands import CursorChange, RecordUpdates, SetRetired
from headwater.model.errors import HeadwaterError
from headwater.model.questions import (
    PAGE_ROWS,
    Answer,
    CursorOf,
    Launch,
    NewRun,
    Question,
    RunsOf,
    UpdatesOf,
)
from headwater.model.records import Run, Update

Asker = Callable[[Question], Answer]


class _NoLedger:
    """For `materialize` and the debugger: nothing has run before, and nothing outlasts them."""

    def __init__(self) -> None:
        self._cursors: dict[str, dict[str, str | None]] = {}

    def __call__(self, question: Question) -> Answer:
        if isinstance(question, RecordUpdates) and (change := question.cursor):
            self._cursors.setdefault(change.watcher, {}).update(change.entries)
        entries = self._cursors.get(question.name, {}) if isinstance(question, CursorOf) else {}
        return Answer(entries={key: text for key, text in entries.items() if text is not None})


# Not a context variable, because the threads that a step starts may ask too.
_askers: list[Asker] = [_NoLedger()]


@contextmanager
def through(asker: Asker) -> Iterator[None]:
    _askers.append(asker)
    try:
        yield
    finally:
        _askers.remove(asker)


def only_reading() -> AbstractContextManager[None]:
    """For an unpublished run: it is told all, and what it would store or launch is dropped."""
    asker = _askers[-1]
    return through(lambda q: Answer() if isinstance(q, RecordUpdates | SetRetired) else asker(q))


def ask(question: Question) -> Answer:
    """Wait for the answer, which is as of the scheduler's last commit."""
    answer = _askers[-1](question)
    if answer.error is not None:
        raise HeadwaterError(answer.error)
    return answer


def has_listener() -> bool:
    """Whether anything would end a `Listen`. Nothing does for a step outside a worker."""
    return getattr(_askers[-1], "has_listener", False)


def runs(job: str, key: str | None = None) -> Iterator[Run]:
    """Yield a job's runs, newest first."""
    before = None
    while page := ask(RunsOf(job, key, before)).runs:
        yield from page
        if len(page) < PAGE_ROWS:
            return
        before = page[-1].id


def run(job: str, id: int) -> Run | None:
    return next((each for each in ask(RunsOf(job, None, id + 1, 1)).runs if each.id == id), None)


def updates(asset: str) -> Iterator[Update]:
    """Yield an asset's updates, newest first."""
    before = None
    while page := ask(UpdatesOf(asset, before)).updates:
        yield from page
        if len(page) < PAGE_ROWS:
            return
        before = page[-1].id


def kept(name: str) -> dict[str, str]:
    return ask(CursorOf(name)).entries


def keep(name: str, entries: Mapping[str, str | None]) -> None:
    """Store texts under a name at once, however the attempt ends. None removes an entry."""
    ask(RecordUpdates((), CursorChange(name, dict(entries))))


def launch(by: str, runs: Iterable[NewRun], news: RecordUpdates | None = None) -> None:
    """Have runs started, however this attempt ends. `news` is stored in the same transaction."""
    news = news or RecordUpdates(())
    ask(Launch(news.updates, news.cursor, by, tuple(runs)))
