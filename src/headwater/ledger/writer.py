"""The one process that orders the ledger."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from headwater.ledger import codec, names
from headwater.ledger.archive import IS_LIVE_RUN, StoredArchive, read_snapshot
from headwater.ledger.changes import Work, work_for
from headwater.ledger.commits import CommitLists
from headwater.ledger.database import SET_HOLDER, Database
from headwater.ledger.docket import Docket
from headwater.ledger.errors import LedgerError, LedgerUnavailable, LockLost
from headwater.ledger.holder import Holder
from headwater.ledger.long_runs import StepRows
from headwater.ledger.schema import definitions
from headwater.ledger.statements import (
    Statement,
    bodies,
    upsert,
)
from headwater.model.commands import Command, Reply
from headwater.model.renames import Renames
from headwater.model.storage import Changes, Snapshot

REPLY_KEEP_SECONDS = 300.0


# Under another epoch this sets a null, which the table refuses. So the database itself aborts the
# transaction, and we need not wait for its answer before sending the rest.
_CHECK_EPOCH = Statement(
    "UPDATE ledger_state SET revision = CASE WHEN epoch = :mine THEN revision + 1 END"
)
_EPOCH = Statement("SELECT epoch FROM ledger_state")
_REVISION = Statement("SELECT revision FROM ledger_state")
_DOCKET = codec.Decoder[Docket](Docket)
_READ_DOCKET = bodies(definitions, "name")  # that table holds any single record, by name
_NOTE = upsert(definitions, "body")
_INBOX = Statement("SELECT id, body FROM inbox ORDER BY id LIMIT :limit")
_DROP_OLD_REPLIES = Statement("DELETE FROM replies WHERE time < :before")
_LIVE_RUN_IDS = Statement(f"SELECT id FROM runs WHERE {IS_LIVE_RUN}")
_LAST_RUN_ID = Statement("SELECT max(id) FROM runs")


class Writer:
    """Made by `Ledger.lock`, and used from one thread at a time."""

    def __init__(self, database: Database, holder: Holder) -> None:
        self._database = database
        self._holder = holder
        self._tenure = database.lock(holder)
        self._connection = self._tenure.connection
        self._released = False
        self._replies_swept = 0.0
        self._announcing = threading.Lock()
        self._noted = Docket()
        self._steps = StepRows()
        self.epoch = self._tenure.epoch
        self.archive = StoredArchive(self._connection.query)
        try:
            # By these a run is counted once, however often it is stored.
            self._live_runs = {id for (id,) in self._connection.query(_LIVE_RUN_IDS)}
            self._last_run: int = self._connection.query(_LAST_RUN_ID)[0][0] or 0
            self._revision: int = self._connection.query(_REVISION)[0][0]
        except BaseException:
            self.release()
            raise
        self._lists = CommitLists(self._revision)

    def expires(self) -> float:
        """When, by `time.monotonic`, the lock is lost unless renewed. On SQLite, never."""
        return 0.0 if self._released else self._tenure.expires()

    def _check(self) -> None:
        if time.monotonic() >= self.expires():
            raise LockLost

    def snapshot(self) -> Snapshot:
        return read_snapshot(self._connection)

    def inbox(self, limit: int) -> list[tuple[int, Command]]:
        """Return the oldest commands. Each comes again until a commit holds its reply."""
        self._check()
        commands, refusals = [], {}
        for id, body in self._connection.query(_INBOX, limit=limit):
            try:
                commands.append((id, codec.COMMAND.one(body)))
            except (ValueError, msgspec.MsgspecError, RecursionError) as error:
                refusals[id] = Reply(
                    error=f"The scheduler cannot read this command ({error}). "
                    "Check that both are of the same release of Headwater."
                )
        if refusals:
            self.commit(Changes(replies=refusals))
        return commands

    def commit(self, changes: Changes) -> None:
        """Store all of the changes durably, or none of them."""
        self._commit(changes, [])

    def rename(self, renames: Renames, changes: Changes) -> None:
        """Move all that is stored under some names, in one transaction with the changes."""
        self._commit(changes, names.renaming(self._connection, renames))

    def forget(self, name: str, changes: Changes) -> None:
        """Remove all that is stored under a name, in one transaction with the changes."""
        self._commit(changes, names.forgetting(self._connection, name))

    def _commit(self, changes: Changes, before: Work) -> None:
        now = time.time()
        ended = [
            run
            for run in changes.runs
            if not run.live and (run.id in self._live_runs or run.id > self._last_run)
        ]
        work = before + work_for(changes, ended, now)
        lists, revision = self._lists, self._revision
        work += lists.dropping_all(revision) if before else lists.work_for(changes, revision)
        if changes.replies and abs(now - self._replies_swept) > 1:
            work.append((_DROP_OLD_REPLIES, [{"before": now - REPLY_KEEP_SECONDS}]))
            self._replies_swept = now
        self._check()
        try:
            work += self._steps.work_for(changes)
            self._connection.apply([(_CHECK_EPOCH, [{"mine": self.epoch}]), *work])
        except BaseException as error:
            self._steps.forget()
            refused = isinstance(error, LedgerError) and not isinstance(error, LedgerUnavailable)
            if refused and self._connection.query(_EPOCH)[0][0] != self.epoch:
                raise LockLost from None
            raise
        self._revision += 1
        for run in changes.runs:
            self._last_run = max(self._last_run, run.id)
            (self._live_runs.add if run.live else self._live_runs.discard)(run.id)
        if changes.replies:
            self._database.announce_replies(self._connection)

    def listen(self, on_nudge: Callable[[], None]) -> None:
        """Have another thread call `on_nudge` when the inbox is worth a look.

        It is also called now and then, and whenever `expires` changes.
        """
        self._tenure.listen(on_nudge)

    def announce(self, **changed: Any) -> None:
        """Set fields of the `Holder` that other processes see. Any thread may call it."""
        with self._announcing:
            if (holder := replace(self._holder, **changed)) != self._holder:
                self._check()
                self._database.query(SET_HOLDER, mine=self.epoch, signed=codec.encode(holder))
                self._holder = holder

    def beat(self, alive: bool) -> None:
        """Say whether the loop is alive. It is for the thread that `listen` calls on."""
        self._tenure.beat()
        if alive == self._holder.stuck:
            with contextlib.suppress(LedgerError):  # the next beat tries again
                self.announce(stuck=not alive)

    def docket(self) -> Docket:
        """Return what earlier writers noted. `applying` is empty unless their pass was lost."""
        left = _DOCKET.first(self._connection.query(_READ_DOCKET, name="docket")) or Docket()
        if left.revision == self._revision != self._database.acquitted:
            return left
        return replace(left, applying=[])

    def note(self, docket: Docket) -> None:
        """Leave word of a pass that begins. Its commit withdraws that at no further cost."""
        self._check()
        self._noted = replace(docket, revision=self._revision)
        self._connection.jot(_NOTE, {"name": "docket", "body": codec.encode(self._noted)})
        self._database.acquitted = None

    def acquit(self) -> None:
        """Withdraw the word of a pass that ended with no commit, and by no fault of its own."""
        if self._noted.applying and self._noted.revision == self._revision:
            self._database.acquitted = self._revision  # in case the ledger is out of reach
            with contextlib.suppress(LedgerError):
                self.note(replace(self._noted, applying=[]))

    def release(self) -> None:
        """Give up the lock. This works when the database does not, and may be repeated."""
        if not self._released:
            self._released = True
            self._tenure.release()
