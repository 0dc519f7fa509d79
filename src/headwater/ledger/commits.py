"""Which rows each recent commit touched, so that a reader can catch up without reading them all.

A commit leaves a list of keys under its revision. One that is very large, or that moves rows
wholesale, leaves none. A reader that finds a revision without a list starts again from a snapshot,
so the lists may be dropped at any time.
"""

from collections.abc import Iterable
from typing import NamedTuple

from headwater.ledger import codec, long_runs
from headwater.ledger.archive import IS_LIVE_RUN, StoredArchive
from headwater.ledger.changes import Work
from headwater.ledger.database import Connection
from headwater.ledger.lists import among_listed, listed
from headwater.ledger.statements import Statement
from headwater.model.storage import Changes, Snapshot, Touched

MOST_ROWS_OF_A_COMMIT = 10_000  # with more, a snapshot is as quick to read
KEPT_ROWS = 50_000  # the lists of at least so many rows are kept, and of at most twice as many
_ROWS_OF_A_LIST = 5  # what a list itself counts as

_TOUCHED = codec.Decoder[Touched](Touched)
_ADD = Statement("INSERT INTO commits (id, body) SELECT revision, :body FROM ledger_state")
_DROP = Statement("DELETE FROM commits WHERE id <= :upto")
_REVISIONS = Statement("SELECT revision, graph_revision FROM ledger_state")
_SINCE = Statement("SELECT body FROM commits WHERE id > :after ORDER BY id")
_FACTS = among_listed("SELECT body FROM facts", "kind", "subject")
_RUNS = among_listed("SELECT body FROM runs", "CAST(id AS TEXT)", also=IS_LIVE_RUN)
_REQUESTS = among_listed("SELECT body FROM requests", "CAST(id AS TEXT)", also="live")
# Asked to sort these by id, SQLite would walk through every attempt that there ever was.
_ATTEMPTS = Statement("SELECT body FROM attempts WHERE live")


class Difference(NamedTuple):
    """How the ledger at one revision differs from what a reader has."""

    revision: int
    graph_revision: int
    touched: Touched
    rows: Snapshot  # those of the touched that exist, if runs or requests live; every live attempt


class CommitLists:
    """The writer's side."""

    def __init__(self, revision: int) -> None:
        # A writer may not live long, so its first commit drops what earlier ones have left.
        self._old = revision - KEPT_ROWS // _ROWS_OF_A_LIST
        self._room = 0

    def work_for(self, changes: Changes, revision: int) -> Work:
        """`revision` is that of the commit before."""
        touched = Touched.of(changes)
        if (count := len(touched)) > MOST_ROWS_OF_A_COMMIT:
            return []
        work: Work = [(_ADD, [{"body": codec.encode(touched)}])]
        self._room -= count + _ROWS_OF_A_LIST
        if self._room < 0:
            work.append((_DROP, [{"upto": self._old}]))
            self._old, self._room = revision, KEPT_ROWS
        return work

    @staticmethod
    def dropping_all(revision: int) -> Work:
        """For a commit that moves or removes a name, which the lists would still hold."""
        return [(_DROP, [{"upto": revision}])]


def difference(connection: Connection, after: int, also: Touched) -> Difference | None:
    """Read what was touched since a revision, and some other rows. None if that is not known."""
    query, archive, touched = connection.query, StoredArchive(connection.query), Touched()
    with connection.transaction(write=False):
        revision, graph_revision = query(_REVISIONS)[0]
        lists = query(_SINCE, after=after)
        if len(lists) != revision - after:
            return None
        touched.add(*_TOUCHED.all(lists), also)

        def among(statement: Statement, keys: Iterable[list[str]]) -> list[tuple[str]]:
            return query(statement, listed=listed(keys)) if (keys := list(keys)) else []

        rows = Snapshot(
            facts=codec.FACT.all(among(_FACTS, map(_fact_key, touched.facts))),
            slots=archive.slots_of(touched.slots) if touched.slots else [],
            heads=archive.heads_of(touched.heads) if touched.heads else [],
            runs=long_runs.read(among(_RUNS, ([str(id)] for id in touched.runs)), query),
            attempts=codec.ATTEMPT.all(query(_ATTEMPTS)),
            requests=codec.REQUEST.all(among(_REQUESTS, ([str(id)] for id in touched.requests))),
        )
    rows.runs.sort(key=lambda run: run.id)
    rows.attempts.sort(key=lambda attempt: attempt.id)
    rows.requests.sort(key=lambda request: request.id)
    return Difference(revision, graph_revision, touched, rows)


def _fact_key(identity: str) -> list[str]:
    kind, _, subject = identity.partition("\x1f")
    return [kind, subject]
