"""The two ways to have an endpoint of the API answered: in this process, or by a server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

import msgspec

from headwater.model.errors import UsageError
from headwater.model.names import without_tokens
from headwater.scheduler.signing import signature, system_user
from headwater.service import Service
from headwater.web import api, shapes

Given = TypeVar("Given", bound=shapes.Input)
Answer = TypeVar("Answer")

UNSURE = "The command may have been applied: look at `headwater audit` before you repeat it."


class Side(Protocol):
    is_remote: bool

    def call(self, handler: Callable[[Service, Given], Answer], given: Given) -> Answer: ...


class LocalSide:
    is_remote = False

    def __init__(self, service: Service) -> None:
        self._service = service

    def call(self, handler: Callable[[Service, Given], Answer], given: Given) -> Answer:
        refuse_tokens(given)
        by = signature(system_user(), getattr(given, "reason", None))
        with noting_interrupts(handler):
            return handler(self._service.signed(by), given)


@contextmanager
def noting_interrupts(handler: object) -> Iterator[None]:
    """Ctrl-C ends the wait for an answer, and cannot call back a command that is on its way."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        endpoint = api.endpoint_of(handler)
        if endpoint.method == "POST" and endpoint.role != "viewer":
            interrupt.add_note(UNSURE)
        raise


def refuse_tokens(given: shapes.Input) -> None:
    """A token given as a name would go into a URL, a proxy's log and the error that follows."""
    for field, value in msgspec.structs.asdict(given).items():
        texts = value if isinstance(value, list | tuple) else [value]
        if field != "reason" and any(  # a reason is masked, and kept
            isinstance(text, str) and without_tokens(text) != text for text in texts
        ):
            raise UsageError(
                "A token was given where a name belongs, so nothing was sent. A token goes in "
                "HEADWATER_TOKEN, and `headwater tokens list` shows the tokens' names.",
                field,
            )
