"""How a command reaches the scheduler, and how its refusal becomes an error."""

from collections.abc import Callable, Sequence

from headwater.ledger import Ledger
from headwater.model.commands import Command, Reply
from headwater.model.errors import HeadwaterError, NotFoundError, UsageError

PATIENCE_SECONDS = 30.0

Send = Callable[[Command], Reply]
#: Has commands applied, and returns their replies in order.
Courier = Callable[[Sequence[Command]], Sequence[Reply]]


class NoReplyError(HeadwaterError):
    """A command is stored, and no scheduler has applied it yet."""


def through_inbox(ledger: Ledger, patience_seconds: float = PATIENCE_SECONDS) -> Courier:
    """Return a courier that relies on a scheduler being there."""

    def deliver(commands: Sequence[Command]) -> list[Reply]:
        ids = ledger.send(commands)
        replies = ledger.replies(ids, patience_seconds)
        if len(replies) < len(ids):
            raise NoReplyError(
                f"No scheduler answered within {patience_seconds:g} s. The command is stored, "
                "and will be applied when one does."
            )
        return [replies[id] for id in ids]

    return deliver


def accepted(reply: Reply) -> Reply:
    """Return a reply, or raise its refusal."""
    if reply.error is not None:
        raise (NotFoundError if reply.not_found else UsageError)(reply.error, reply.field)
    return reply
