"""Who a token or a cookie stands for.

All credentials are kept in memory, so a guess costs no query of its own. One small read says
whether they have changed, and requests that arrive together share it.
"""

import asyncio
import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from headwater.ledger.access import Keys
from headwater.model.access import Actor, Credential, Session, Token
from headwater.model.errors import HeadwaterError
from headwater.service import Service
from headwater.service.access import SHARED, TRUSTED_SECONDS, digest, has_expired
from headwater.web.policy import Policy
from headwater.web.wire import Refusal

if TYPE_CHECKING:
    from headwater.web.backend import Lane


class Visitor(NamedTuple):
    actor: Actor
    credential: Credential | None = None  # none for HEADWATER_TOKEN, and on an open server


class Keyring:
    def __init__(self, policy: Policy, lane: "Lane") -> None:
        self._policy = policy
        self._lane = lane
        self._keys = Keys("", [], False)
        self._by_digest: dict[str, Credential] = {}
        self._read_at = -math.inf  # when the last good read began
        self._reading: asyncio.Task[None] | None = None

    async def is_open(self) -> bool:
        """Whether nothing is set up, so that anyone on this machine may do anything."""
        if self._policy.is_locked or self._keys.had_token:
            return False
        try:
            await self._catch_up(TRUSTED_SECONDS)
        except Refusal:
            if self._read_at == -math.inf:
                raise
            # It stays as it was, so that its pages can say what is wrong with the ledger.
        return not self._keys.had_token

    async def by_token(self, secret: str) -> Visitor | None:
        token = await self._find(secret)
        return Visitor(token.actor, token) if isinstance(token, Token) else None

    async def by_cookies(self, cookies: Iterable[str]) -> Visitor | None:
        for cookie in cookies:
            session = await self._find(cookie)
            if isinstance(session, Session) and (actor := self._actor_of(session, cookie)):
                return Visitor(actor, session)
        return None

    async def still_stands(self, visitor: Visitor) -> bool:
        """Whether a visitor who was let in earlier would be now."""
        if visitor.credential is None:
            return visitor.actor is SHARED or await self.is_open()
        await self._catch_up(TRUSTED_SECONDS)
        return self._live(visitor.credential.digest) is not None

    def seal(self, cookie: str) -> str:
        """Ties a session to HEADWATER_TOKEN. Without the cookie it tells nothing of the token."""
        return digest(f"{cookie} {self._policy.token}")

    def _actor_of(self, session: Session, cookie: str) -> Actor | None:
        if session.token:
            token = self._live(session.token)
            return token.actor if isinstance(token, Token) else None
        if session.seal:
            return SHARED if self._policy.token and session.seal == self.seal(cookie) else None
        provider = self._policy.provider
        return provider.actor(session.name, session.claims) if provider else None

    async def _find(self, secret: str) -> Credential | None:
        wanted = digest(secret)
        # One that is not known may have been made a moment ago, on another server too.
        await self._catch_up(TRUSTED_SECONDS if wanted in self._by_digest else 0.0)
        return self._live(wanted)

    def _live(self, wanted: str) -> Credential | None:
        found = self._by_digest.get(wanted)
        return None if found is None or has_expired(found, time.time()) else found

    async def _catch_up(self, oldest_seconds: float) -> None:
        since = time.monotonic() - oldest_seconds
        while self._read_at < since:
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self._read())
            await asyncio.shield(self._reading)

    async def _read(self) -> None:
        began = time.monotonic()
        try:
            keys = await self._lane(self._newest)
        except HeadwaterError as error:
            # Where a token is known to be needed, the cause is not for callers without one.
            is_locked = self._policy.is_locked or self._keys.had_token
            cause = "The ledger cannot be read. The server's log says why."
            raise Refusal(503, cause if is_locked else str(error)) from None
        if keys is not self._keys:
            self._keys, self._by_digest = keys, {each.digest: each for each in keys.credentials}
        self._read_at = began

    def _newest(self, service: Service) -> Keys:
        access = service.ledger.access
        return self._keys if access.stamp() == self._keys.stamp else access.keys()
