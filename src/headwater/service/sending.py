"""How a command reaches the scheduler, and how its refusal becomes an error."""

from collections.abc import Callable

from headwater.ledger import Ledger
from headwater.model.commands import Command, Reply
from headwater.model.errors import ForbiddenError, HeadwaterError, NotFoundError, UsageError
from headwater.scheduler.sending import ask

PATIENCE_SECONDS = 30.0

Send = Callable[[Command], Reply]


def through_inbox(ledger: Ledger, patience_seconds: float = PATIENCE_SECONDS) -> Send:
    """Return a way to send that relies on a scheduler being there."""
    return lambda command: ask(ledger, command, patience_seconds)


def only_if_scheduled(ledger: Ledger) -> Send:
    """The same, but it leaves no command behind for a scheduler that may start days later."""

    def send(command: Command) -> Reply:
        if ledger.holder() is None:
            raise HeadwaterError("No scheduler is running. Start one with `headwater serve`.")
        return ask(ledger, command, PATIENCE_SECONDS)

    return send


def accepted(reply: Reply) -> Reply:
    """Return a reply, or raise its refusal."""
    if reply.error is not None:
        kind = (
            NotFoundError if reply.not_found else ForbiddenError if reply.forbidden else UsageError
        )
        raise kind(reply.error, reply.field)
    return reply
