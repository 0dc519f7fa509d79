"""How a command reaches the scheduler, and how its refusal becomes an error."""

from collections.abc import Callable

from headwater.ledger import Ledger
from headwater.model.commands import Command, Reply
from headwater.model.errors import NotFoundError, UsageError
from headwater.scheduler.sending import ask

PATIENCE_SECONDS = 30.0

Send = Callable[[Command], Reply]


def through_inbox(ledger: Ledger, patience_seconds: float = PATIENCE_SECONDS) -> Send:
    """Return a way to send that relies on a scheduler being there."""
    return lambda command: ask(ledger, command, patience_seconds)


def accepted(reply: Reply) -> Reply:
    """Return a reply, or raise its refusal."""
    if reply.error is not None:
        raise (NotFoundError if reply.not_found else UsageError)(reply.error, reply.field)
    return reply
