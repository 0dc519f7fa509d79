"""The one way for another process to have commands applied: by the inbox, awaiting the replies."""

import time
from collections.abc import Callable, Sequence

from headwater.ledger import Ledger
from headwater.model.commands import Command, Reply
from headwater.model.errors import HeadwaterError

_CHECK_SECONDS = 0.1


class NoReplyError(HeadwaterError):
    """A command is stored, and no scheduler has applied it yet."""


def deliver(
    ledger: Ledger,
    commands: Sequence[Command],
    patience_seconds: float,
    keep_waiting: Callable[[], bool] | None = None,
) -> list[Reply | NoReplyError]:
    """Store commands together, and return for each its reply or the error that none came.

    `keep_waiting` is asked often. It may raise, and outlasts the patience while it returns True.
    """
    ids = ledger.send(commands)
    deadline = time.monotonic() + patience_seconds
    replies = ledger.replies(ids, _CHECK_SECONDS if keep_waiting else patience_seconds)
    while keep_waiting and (missing := [id for id in ids if id not in replies]):
        if not keep_waiting() and time.monotonic() > deadline:
            break
        replies |= ledger.replies(missing, _CHECK_SECONDS)
    silence = NoReplyError(
        f"No scheduler answered within {patience_seconds:g} s. The command is stored, and will be "
        "applied when one does. Sending an update again with the same `id` is safe."
    )
    return [replies.get(id, silence) for id in ids]


def ask(
    ledger: Ledger,
    command: Command,
    patience_seconds: float,
    keep_waiting: Callable[[], bool] | None = None,
) -> Reply:
    """Deliver one command, and return its reply or raise `NoReplyError`."""
    (outcome,) = deliver(ledger, [command], patience_seconds, keep_waiting)
    if isinstance(outcome, NoReplyError):
        raise outcome
    return outcome
