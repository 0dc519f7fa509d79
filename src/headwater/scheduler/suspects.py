"""Keeps a command that brings down one scheduler from bringing down all that follow.

A scheduler that is killed cannot say why. So before a pass it notes in the ledger which commands
the pass holds, and the next scheduler reads whether that pass was ever committed.

A command is refused only if it was alone in such a pass. People's commands are few and can ask
for much, so each always has a pass to itself. Updates are many, and a wrong refusal loses news,
so they share passes until one is lost. Then each of its updates gets a pass to itself.
"""

import contextlib
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headwater.ledger import Docket, LedgerUnavailable, Writer
from headwater.model.commands import Command, RecordUpdates, Reply, ReportWatcher
from headwater.model.encoding import encode

_FROM_INBOX = "inbox:"
# One good pass clears no watcher, which may send something harmless before it gets that far again.
_DOUBT_SECONDS = 600.0
_CAUSE = (
    "was applying it, and nothing else, when it crashed, ran out of memory, hung or was killed. "
    "It changed nothing."
)


class Order(NamedTuple):
    """A command on its way through a pass: from a row of the inbox, or from this process."""

    command: Command
    row: int | None = None
    on_reply: Callable[[Reply], None] | None = None

    @property
    def name(self) -> str | None:
        """What a later scheduler will know it by. A watcher never sends quite the same twice."""
        command = self.command
        if self.row is not None:  # a copy of a ledger numbers its rows afresh
            return f"{_FROM_INBOX}{self.row}:{zlib.crc32(encode(command).encode())}"
        if isinstance(command, RecordUpdates) and command.cursor:
            return f"updates:{command.cursor.watcher}"
        if isinstance(command, RecordUpdates) and command.updates:
            return f"updates:{command.updates[0].asset}"
        if isinstance(command, ReportWatcher):
            return f"report:{command.health.watcher}"
        return None  # it comes from the command line, which whoever restarts can change


class Suspects:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._doubt_until = time.monotonic() + _DOUBT_SECONDS
        left = writer.docket()
        lost = set(left.applying)
        # After a restart that no command caused, a watcher gets one more try: it may be mended.
        kept = {name for name in left.guilty if lost or name.startswith(_FROM_INBOX)}
        self._guilty = kept | (lost if left.alone else set())
        self._doubted = {*left.doubted, *left.guilty, *lost} - self._guilty
        if lost:  # or the first commit would withdraw what is known
            self._note([], alone=False)

    def needs_own_pass(self, order: Order) -> bool:
        if order.row is not None and not isinstance(order.command, RecordUpdates):
            return True
        return bool(self._doubted) and order.name in self._doubted

    def vet(self, order: Order) -> Command | Reply:
        """Return the command to apply, or its refusal."""
        command = order.command
        if not self._guilty or order.name not in self._guilty:
            return command
        if order.row is None:
            error = (
                f"What this watcher sends is refused: the last scheduler {_CAUSE} Look at how "
                "much it reports and what reads it, then restart Headwater."
            )
            if isinstance(command, ReportWatcher):  # nobody awaits the reply to one of these
                return ReportWatcher(replace(command.health, error=error, notes={}))
            return Reply(error)
        return Reply(
            f"This command is refused: the last scheduler {_CAUSE} Ask for less at a time, or "
            "send it again if the scheduler went down for another reason."
        )

    def forget_answered(self, waiting: Sequence[Order]) -> None:
        """Given the oldest rows of the inbox, forget those that have left it, and old doubts."""
        if self._doubted and time.monotonic() > self._doubt_until:
            self._doubted = set()
            self._note([], alone=False)
        if self._guilty or self._doubted:
            named = {name for name in self._guilty | self._doubted if name.startswith(_FROM_INBOX)}
            gone = named - {order.name for order in waiting}
            self._guilty -= gone
            self._doubted -= gone

    @contextlib.contextmanager
    def applying(self, orders: Sequence[Order], *, alone: bool) -> Iterator[None]:
        """Surround a pass, up to its commit."""
        names = [name for order in orders if (name := order.name) and name not in self._guilty]
        if not names:
            yield
            return
        self._note(names, alone=alone)
        try:
            yield
        except LedgerUnavailable:  # which is no command's doing
            self._writer.acquit()
            raise
        self._writer.acquit()

    def _note(self, names: list[str], *, alone: bool) -> None:
        self._writer.note(Docket(names, alone, sorted(self._doubted), sorted(self._guilty)))
