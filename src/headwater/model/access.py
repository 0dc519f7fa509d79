"""Who gives a command, what they may do, and the record of what they did."""

from typing import Literal, get_args

from msgspec import Struct

from headwater.model.errors import ForbiddenError

Role = Literal["viewer", "operator", "admin"]  # each may do all that those before it may
ROLES: tuple[Role, ...] = get_args(Role)
#: How an actor was known: as the system's user, by a token, by single sign-on, or not at all.
Via = Literal["local", "token", "sso", "open"]
EVERYTHING = "everything"  # the target of an action that named no job


class Actor(Struct, frozen=True, omit_defaults=True):
    name: str
    via: Via
    role: Role
    project: str = ""  # if set, it acts on this project's work alone
    assets: tuple[str, ...] = ()  # if any, it may post updates to these, and do nothing else

    def has(self, role: Role) -> bool:
        return not self.assets and ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role) -> None:
        if self.assets:
            raise ForbiddenError(
                f"This needs the role {role}. The token {self.name!r} may only post updates."
            )
        if not self.has(role):
            raise ForbiddenError(
                f"This needs the role {role}, and {self.name!r} has the role {self.role}. "
                "Ask an admin."
            )

    def require_all_projects(self, role: Role, what: str) -> None:
        self.require(role)
        if self.project:
            raise self.outside(role, f"{what} concerns every project")

    def outside(self, role: Role, why: str, fix: str = "") -> ForbiddenError:
        return ForbiddenError(
            f"{why[0].upper()}{why[1:]}, so this needs the role {role} there too. "
            f"{self.name!r} is limited to the project {self.project!r}. {fix}".rstrip()
        )


class Signature(Struct, frozen=True, omit_defaults=True):
    actor: Actor
    reason: str = ""


class Action(Struct, frozen=True, omit_defaults=True):
    """One entry of the audit trail."""

    time: float
    actor: str
    via: Via
    action: str
    target: str = ""
    reason: str = ""
    id: int = 0  # given by the ledger
    names: tuple[str, ...] = ()  # the jobs and assets that it named, by which it is found
    run: int | None = None
    request: int | None = None  # that it made or steered

    @classmethod
    def of(cls, by: Signature, time: float, action: str, target: str) -> "Action":
        return cls(time, by.actor.name, by.actor.via, action, target, by.reason)


class Token(Struct, frozen=True, omit_defaults=True, tag="token"):
    digest: str  # of the secret, which is stored nowhere
    actor: Actor
    created: float
    created_by: str
    expires: float | None = None


class Session(Struct, frozen=True, omit_defaults=True, tag="session"):
    """A browser's sign-in. It holds no role, so that it has only what its source still gives."""

    digest: str  # of the cookie
    name: str
    created: float
    expires: float
    token: str = ""  # the digest of the named token that opened it
    seal: str = ""  # or of the cookie together with HEADWATER_TOKEN, if that did
    claims: tuple[str, ...] = ()  # or the address and groups that single sign-on vouched for


Credential = Token | Session
