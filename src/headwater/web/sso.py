"""Single sign-on: OpenID Connect's code flow with PKCE, by Authlib.

Between the two steps the browser keeps one random secret in a cookie. The state, the nonce and the
verifier all derive from it, so a standby can finish what the leader began.
"""

import hmac
import logging
from collections.abc import Mapping
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from headwater.service.access import digest
from headwater.web.policy import Provider
from headwater.web.wire import Refusal

PATIENCE_SECONDS = 10
CLOCK_SKEW_SECONDS = 60

_log = logging.getLogger("headwater")


class SingleSignOn:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._client: Any = OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            server_metadata_url=f"{provider.issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": provider.scopes,
                "code_challenge_method": "S256",
                "timeout": PATIENCE_SECONDS,
            },
        )

    async def begin(self, secret: str, callback: str) -> str:
        """Return where to send the browser."""
        try:
            made = await self._client.create_authorization_url(
                callback,
                state=digest(f"state {secret}"),
                nonce=digest(f"nonce {secret}"),
                code_verifier=digest(f"verifier {secret}"),
            )
        except (httpx2.HTTPError, ValueError, RuntimeError, AuthlibBaseError) as error:
            raise self._away(error) from None
        return str(made["url"])

    async def finish(
        self, secret: str, callback: str, answer: Mapping[str, str]
    ) -> tuple[str, tuple[str, ...]]:
        """Return the person's name, and the claims of theirs that give a role."""
        # Before the state, which some providers leave out of a refusal. It lets nobody in.
        if answer.get("error") == "access_denied":
            raise Refusal(
                403, "Access was denied at the sign-in provider. Try again, or ask an admin."
            )
        state = digest(f"state {secret}").encode()
        if not secret or not hmac.compare_digest(answer.get("state", "").encode(), state):
            raise Refusal(400, "This sign-in was not begun in this browser, or too long ago.")
        if "code" not in answer:
            raise Refusal(401, f"The provider refused: {answer.get('error', 'no reason')[:100]}.")
        try:
            tokens = await self._client.fetch_access_token(
                callback, code=answer["code"], code_verifier=digest(f"verifier {secret}")
            )
            person = await self._client.parse_id_token(
                tokens, digest(f"nonce {secret}"), leeway=CLOCK_SKEW_SECONDS
            )
        except (AuthlibBaseError, JoseError) as error:
            # Only the error's code: its description may repeat what was sent.
            raise Refusal(401, f"The sign-in was not accepted: {error.error}.") from None
        except (httpx2.HTTPError, ValueError, RuntimeError) as error:
            raise self._away(error) from None
        if person is None:
            raise Refusal(401, "The provider sent no ID token. Allow this client the scope openid.")
        return self._claims(person)

    def _claims(self, person: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        groups = person.get(self._provider.groups_claim)
        held = {
            f"group:{each}" for each in (groups if isinstance(groups, list) else [groups]) if each
        }
        address = str(person.get("email") or "").lower()
        # Where people may type in any address, one that is not verified proves nothing.
        if "@" in address and person.get("email_verified", True) in (True, "true"):
            held |= {address, f"@{address.rpartition('@')[2]}"}
        else:
            address = f"{person['sub']}@sso"
        return address, tuple(sorted(held & {each.claim for each in self._provider.grants}))

    def _away(self, error: Exception) -> Refusal:
        _log.warning(
            "No usable answer came from %s: %s", self._provider.issuer, type(error).__name__
        )
        return Refusal(
            503,
            "The sign-in provider does not answer. Try again later, or use a token. Those who "
            "are signed in stay so.",
        )
