"""Lets people and programs in, and slows those who guess.

Nobody is locked out by another's guesses. Named tokens and cookies are too long to guess, so they
are always looked at. Only a short HEADWATER_TOKEN could be found by trying, so once an address has
guessed too often, its tries at that wait their turn.
"""

import asyncio
import os
import time
from collections import OrderedDict
from dataclasses import dataclass

from starlette.requests import cookie_parser
from starlette.types import Scope

from headwater.model.names import TOKEN_PREFIX
from headwater.service.access import ANYONE, SHARED
from headwater.web.keyring import Keyring, Visitor
from headwater.web.policy import Policy
from headwater.web.wire import Refusal

SESSION_COOKIE = "headwater_session"
FREE_GUESSES = 10
FORGIVEN_EVERY_SECONDS = 6.0
TURN_SECONDS = 0.2
LONGEST_WAIT_SECONDS = 5.0
UNGUESSABLE_CHARACTERS = 24
_ADDRESSES = 10_000
_COOKIES = 8  # a browser sends those of every server on the same host


@dataclass
class _Guesser:
    forgiven_at: float = 0.0  # when all of its wrong guesses will be forgotten
    next_turn: float = 0.0

    @property
    def is_throttled(self) -> bool:
        return self.forgiven_at - time.monotonic() > (FREE_GUESSES - 1) * FORGIVEN_EVERY_SECONDS

    def guessed_wrong(self) -> None:
        now = time.monotonic()
        later = max(self.forgiven_at, now) + FORGIVEN_EVERY_SECONDS
        self.forgiven_at = min(later, now + (FREE_GUESSES + 1) * FORGIVEN_EVERY_SECONDS)

    async def wait_turn(self) -> None:
        now = time.monotonic()
        if (wait := max(self.next_turn - now, 0.0)) > LONGEST_WAIT_SECONDS:
            raise _too_many()
        self.next_turn = now + wait + TURN_SECONDS
        await asyncio.sleep(wait)


class Door:
    def __init__(self, policy: Policy, keyring: Keyring) -> None:
        self.keyring = keyring
        self._policy = policy
        self._guessable = bool(policy.token) and len(policy.token or "") < UNGUESSABLE_CHARACTERS
        self._guessers: OrderedDict[str, _Guesser] = OrderedDict()

    async def visitor(self, scope: Scope, headers: dict[bytes, bytes]) -> Visitor | None:
        kind, _, given = os.fsdecode(headers.get(b"authorization", b"")).partition(" ")
        given = given.strip() if kind.lower() == "bearer" else ""
        # A named token is looked at even on an open server, which it may have closed just now.
        if not given.startswith(TOKEN_PREFIX) and await self.keyring.is_open():
            return Visitor(ANYONE)
        cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
        own = cookie_name(headers)
        names = sorted((n for n in cookies if n.startswith(SESSION_COOKIE)), key=lambda n: n != own)
        # A proxy may send a token of its own with a browser's cookie. That is no guess.
        if not given.startswith(TOKEN_PREFIX):
            known = await self.keyring.by_cookies(cookies[name] for name in names[:_COOKIES])
            if known or not given:
                return known
        return await self.by_token(scope, given)

    async def by_token(self, scope: Scope, given: str) -> Visitor | None:
        address = (scope.get("client") or ("",))[0]
        if given.startswith(TOKEN_PREFIX) and (named := await self.keyring.by_token(given)):
            return named
        guesser = self._guessers.get(address) or _Guesser()
        throttled = guesser.is_throttled
        if throttled and self._guessable:
            await guesser.wait_turn()
        if self._policy.is_token(given):
            return Visitor(SHARED)
        guesser.guessed_wrong()
        self._guessers[address] = guesser
        self._guessers.move_to_end(address)
        if len(self._guessers) > _ADDRESSES:
            self._guessers.popitem(last=False)
        if throttled:
            raise _too_many()
        return None


def cookie_name(headers: dict[bytes, bytes], kind: str = SESSION_COOKIE) -> str:
    """Browsers keep cookies by host alone, so two servers on one host need two names."""
    port = headers.get(b"host", b"").decode("latin-1").rpartition(":")[2]
    return f"{kind}_{port}" if port.isascii() and port.isdigit() else kind


def _too_many() -> Refusal:
    message = "Too many wrong tokens have come from this address. Check the token, then try again."
    return Refusal(429, message, "Authorization")
