"""How a command reaches the scheduler, and how its refusal becomes an error."""

from collections.abc import Callable

from headwater.ledger import Ledger
from headwater.model.commands import Command, Reply
from headwater.model.errors import HeadwaterError, NotFoundError, UsageError

PATIENCE_SECONDS = 30.0

Send = Callable[[Command], Reply]


class NoReplyError(HeadwaterError):
    """A command is stored, and no scheduler has applied it yet."""


def through_inbox(ledger: Ledger, patience_seconds: float = PATIENCE_SECONDS) -> Send:
    """Return a way to send that relies on a scheduler being there."""

    def deliver(command: Command) -> Reply:
        ids = ledger.send([command])
        if not (replies := ledger.replies(ids, patience_seconds)):
            raise NoReplyError(
                f"No scheduler answered within {patience_seconds:g} s. The command is stored, "
                "and will be applied when one does."
            )
        return replies[ids[0]]

    return deliver


def accepted(reply: Reply) -> Reply:
    """Return a reply, or raise its refusal."""
    if reply.error is not None:
        raise (NotFoundError if reply.not_found else UsageError)(reply.error, reply.field)
    return reply
