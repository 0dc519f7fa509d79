"""Making and ending tokens and sessions, and reading the audit trail."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from headwater.ledger import Ledger
from headwater.ledger.access import Edit
from headwater.model.access import Action, Actor, Role, Session, Signature, Token, Via
from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.names import TOKEN_PREFIX
from headwater.model.times import parse_duration, parse_time
from headwater.service.service import Service
from headwater.service.views.common import moment

#: How long a server trusts what it last read of the credentials. A command that takes access away
#: waits this out, so once it has returned no server, standbys included, honours the old state.
TRUSTED_SECONDS = 0.25
MAX_TOKENS = 10_000
MAX_SESSIONS_OF_ONE = 200
SHARED = Actor("HEADWATER_TOKEN", "token", "admin")
ANYONE = Actor("anonymous", "open", "admin")

_NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,63}", re.ASCII)  # with no @, so never a person's address
_LONGEST_SECONDS = 100 * 365 * 86400


class TokenView(Struct, frozen=True):
    """A named token, without its secret."""

    name: str
    role: Role
    project: str | None
    assets: list[str]
    created: datetime
    created_by: str
    expires: datetime | None
    expired: bool


class NewToken(Struct, frozen=True):
    """A token's secret. It is shown this once."""

    name: str
    token: str


class Revoked(Struct, frozen=True):
    """What has stopped working."""

    name: str
    tokens: int
    sessions: int


class ActorView(Struct, frozen=True):
    """Who the caller is taken to be."""

    name: str
    via: Via
    role: Role
    project: str | None


def digest(secret: str) -> str:
    """Our secrets are 256 random bits, so a quick hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def create_token(
    service: Service,
    name: str,
    role: Role | None,
    project: str | None = None,
    assets: Sequence[str] = (),
    expires: str | None = None,
) -> NewToken:
    by, now = _manager(service), time.time()
    actor = _holder(service, name.strip(), role, project, assets)
    secret = TOKEN_PREFIX + secrets.token_hex(32)
    token = Token(digest(secret), actor, now, by.actor.name, _expiry(expires, now))
    with service.ledger.access.editing() as edit:
        tokens = [each for each in edit.credentials if isinstance(each, Token)]
        namesakes = [each for each in tokens if each.actor.name.lower() == actor.name.lower()]
        if not all(has_expired(each, now) for each in namesakes):
            raise UsageError(
                f"There is a token {namesakes[0].actor.name!r} already. Choose another name, or "
                "revoke that one first.",
                "name",
            )
        if len(tokens) - len(namesakes) >= MAX_TOKENS:
            raise UsageError(f"There are {MAX_TOKENS:,} tokens. Revoke some first.", "name")
        edit.remove(namesakes)
        edit.add(token)
        edit.record(Action.of(by, now, "create token", f"{actor.name} ({_powers(actor)})"))
    if not tokens:  # the first closes a server that was open
        time.sleep(TRUSTED_SECONDS)
    return NewToken(actor.name, secret)


def list_tokens(service: Service) -> list[TokenView]:
    _manager(service)
    now = time.time()
    tokens = (each for each in service.ledger.access.keys().credentials if isinstance(each, Token))
    return [
        TokenView(
            each.actor.name,
            each.actor.role,
            each.actor.project or None,
            list(each.actor.assets),
            moment(each.created),
            each.created_by,
            moment(each.expires),
            has_expired(each, now),
        )
        for each in sorted(tokens, key=lambda each: each.actor.name)
    ]


def revoke(service: Service, name: str) -> Revoked:
    """End a token with its sessions, or the sessions of a person who came by single sign-on."""
    by, name = _manager(service), name.strip()
    with service.ledger.access.editing() as edit:
        names = [
            each.actor.name if isinstance(each, Token) else each.name for each in edit.credentials
        ]
        found = [
            each
            for each, held in zip(edit.credentials, names, strict=True)
            if held.lower() == name.lower()
        ]
        if not found:
            raise NotFoundError(
                f"No token has that name, and nobody is signed in under it.{suggest(name, names)} "
                "`headwater tokens list` shows the tokens, and `headwater audit` who signed in.",
                "name",
            )
        edit.remove(found)
        edit.record(Action.of(by, time.time(), "revoke token", name))
    time.sleep(TRUSTED_SECONDS)
    tokens = sum(isinstance(each, Token) for each in found)
    return Revoked(name, tokens, len(found) - tokens)


def open_session(ledger: Ledger, session: Session, actor: Actor) -> None:
    with ledger.access.editing() as edit:
        edit.remove(_spent_sessions(edit, session))
        edit.add(session)
        edit.record(Action.of(Signature(actor), session.created, "sign in", ""))


def end_session(ledger: Ledger, session: Session, actor: Actor) -> None:
    with ledger.access.editing() as edit:
        edit.remove([session])
        edit.record(Action.of(Signature(actor), time.time(), "sign out", ""))
    time.sleep(TRUSTED_SECONDS)


def has_expired(credential: Token | Session, now: float) -> bool:
    return credential.expires is not None and credential.expires <= now


def _manager(service: Service) -> Signature:
    """An admin of one project could otherwise make a token that has no such limit."""
    service.by.actor.require_all_projects("admin", "managing tokens")
    return service.by


def _holder(
    service: Service, name: str, role: Role | None, project: str | None, assets: Sequence[str]
) -> Actor:
    if not _NAME.fullmatch(name) or name.startswith(TOKEN_PREFIX):
        raise UsageError(
            "A token's name is 1 to 64 letters, digits and marks of `._+-`. It starts with a "
            f"letter or a digit, and not with {TOKEN_PREFIX}.",
            "name",
        )
    if name.lower() in (SHARED.name.lower(), ANYONE.name):
        raise UsageError(f"The audit trail uses the name {name!r}. Choose another.", "name")
    if assets and (project or role not in (None, "operator")):
        raise UsageError(
            "A token for assets only posts their updates. Give it no project, and no role but "
            "operator.",
            "assets",
        )
    if not assets and role is None:
        raise UsageError("Give the token a role: viewer, operator or admin.", "role")
    topology = service.topology
    if project is not None:
        project, known = project.strip(), {node.job.project for node in topology.order}
        if not project or (known and project not in known):
            raise UsageError(
                f"No job is in a project {project!r}.{suggest(project, known)} "
                "`headwater projects` lists those of a workspace.",
                "project",
            )
    named = (topology.asset(each).name if topology.assets else each for each in assets)
    return Actor(name, "token", role or "operator", project or "", tuple(dict.fromkeys(named)))


def _expiry(text: str | None, now: float) -> float | None:
    if text is None:
        return None
    try:
        expires = parse_time(text.strip()) if "-" in text[1:] else now + parse_duration(text)
    except UsageError:
        message = "The expiry is a duration such as 90d, or a date such as 2031-01-31."
        raise UsageError(message, "expires") from None
    if not now < expires <= now + _LONGEST_SECONDS:
        raise UsageError("The expiry must be in the next hundred years.", "expires")
    return expires


def _powers(actor: Actor) -> str:
    if actor.assets:
        return f"updates to {', '.join(actor.assets)}"
    return f"{actor.role} of {actor.project}" if actor.project else actor.role


def _spent_sessions(edit: Edit, new: Session) -> list[Session]:
    """Those that have expired, and the oldest of an actor who has too many."""
    sessions = [each for each in edit.credentials if isinstance(each, Session)]
    own = sorted((each for each in sessions if each.name == new.name), key=lambda s: -s.created)
    expired = [each for each in sessions if has_expired(each, new.created)]
    return expired + own[MAX_SESSIONS_OF_ONE - 1 :]
