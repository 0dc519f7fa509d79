"""How the server is set up: its names, its path and the ways in. This loads nothing heavy."""

import hmac
import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from headwater.model.access import ROLES, Actor, Role
from headwater.model.errors import MissingExtraError, UsageError

_SSO = "HEADWATER_OIDC_"
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(?P<path>(?:/[\w~-][\w.~-]*)*)", re.ASCII | re.I)
_GRANT = re.compile(r"(?P<claim>group:[^=]+?|[^@=\s]*@[^@=\s]+)(?:\s*=\s*(?P<project>\S+))?")


@dataclass(frozen=True)
class Grant:
    claim: str  # "group:NAME", an address, or "@domain"
    role: Role
    project: str


@dataclass(frozen=True)
class Provider:
    """An OpenID Connect provider, and the roles that its users get."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str
    grants: tuple[Grant, ...]

    @classmethod
    def from_environment(cls) -> "Provider | None":
        if not any(name.startswith(_SSO) and value.strip() for name, value in os.environ.items()):
            return None
        for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET"):
            if not _setting(name):
                raise UsageError(f"Single sign-on is partly set up. Set {_SSO}{name} too.")
        issuer = _setting("ISSUER").rstrip("/")
        scheme, _, rest = issuer.partition("://")
        local = is_loopback(host_name(rest.partition("/")[0]))
        if not rest or scheme.lower() not in (("https", "http") if local else ("https",)):
            raise UsageError(f"{_SSO}ISSUER must be the provider's URL, and start with https://.")
        if not (find_spec("authlib") and find_spec("httpx2")):
            raise MissingExtraError(
                "Single sign-on needs Authlib. Install Headwater with its 'sso' extra: "
                "headwater[sso]."
            )
        return cls(
            issuer,
            _setting("CLIENT_ID"),
            _setting("CLIENT_SECRET"),
            " ".join(
                {"openid": None, **dict.fromkeys((_setting("SCOPES") or "email profile").split())}
            ),
            _setting("GROUPS_CLAIM") or "groups",
            tuple(grant for role in ROLES for grant in _grants(role)),
        )

    def actor(self, name: str, claims: tuple[str, ...]) -> Actor | None:
        """The highest role that is granted, and of equal ones that with no limit, or the first."""
        granted = (each for each in self.grants if each.claim in claims)
        best = max(granted, key=lambda g: (ROLES.index(g.role), not g.project), default=None)
        return Actor(name, "sso", best.role, best.project) if best else None


@dataclass(frozen=True)
class Policy:
    """Who may call, and by which names."""

    token: str | None = field(default=None, repr=False)
    loopback: bool = True
    own_names: frozenset[str] = frozenset()
    allowed_names: frozenset[str] = frozenset()  # "*" stands for any
    public_url: str = ""  # as people reach it through a proxy
    provider: Provider | None = None

    @classmethod
    def from_environment(cls, token: str | None, host: str, *, loopback: bool) -> "Policy":
        public_url = os.environ.get("HEADWATER_PUBLIC_URL", "").strip().rstrip("/")
        if public_url and not _PUBLIC_URL.fullmatch(public_url):
            raise UsageError(
                "HEADWATER_PUBLIC_URL must be where browsers find the server, such as "
                "https://data.example.com/headwater, with no query and no password."
            )
        listed = os.environ.get("HEADWATER_ALLOWED_HOSTS", "").replace(",", " ").split()
        own = {host.lower()} if loopback else {host.lower(), socket.gethostname().lower()}
        allowed = {host_name(each.rpartition("://")[2]) for each in (*listed, public_url)} - {""}
        provider = Provider.from_environment()
        return cls(
            token or None, loopback, frozenset(own), frozenset(allowed), public_url, provider
        )

    @property
    def base_path(self) -> str:
        return urlsplit(self.public_url).path

    @property
    def is_locked(self) -> bool:
        """Whether everyone must say who they are, even while there is no named token."""
        return bool(self.token or self.provider or not self.loopback)

    def knows_host(self, host: str) -> bool:
        """A name that is not ours may be a page elsewhere that points its DNS at this address."""
        name = host_name(host)
        if name == "localhost" or name in self.own_names or self.allowed_names & {name, "*"}:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self.loopback
        except ValueError:
            return False

    def knows_origin(self, origin: str, host: str) -> bool:
        place = origin.lower().partition("://")[2]
        if place == host.lower():
            return bool(place)
        if self.public_url and f"{self.public_url.lower()}/".startswith(f"{origin.lower()}/"):
            return bool(place)
        # A proxy may rewrite Host. Another port of the same name is still another site.
        name = host_name(place)
        if self.public_url and name == host_name(self.public_url.partition("://")[2]):
            return False
        return name in self.allowed_names - {"*"} and name != host_name(host)

    def is_token(self, given: str) -> bool:
        return self.token is not None and hmac.compare_digest(
            os.fsencode(given), os.fsencode(self.token.strip())
        )


def host_name(place: str) -> str:
    """Return the name in "name:port", or "" if it is malformed."""
    try:
        return "" if "@" in place else (urlsplit(f"//{place}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _setting(name: str) -> str:
    return os.environ.get(_SSO + name, "").strip()


def _grants(role: Role) -> list[Grant]:
    name, grants = f"{role.upper()}S", []
    for text in filter(None, map(str.strip, _setting(name).split(","))):
        if (found := _GRANT.fullmatch(text)) is None:
            raise UsageError(
                f"{_SSO}{name} has {text!r}. Write an address, @domain or group:NAME, with "
                "commas between them, and =PROJECT after one that is limited to a project."
            )
        claim = found["claim"]
        claim = claim if claim.startswith("group:") else claim.lower()
        grants.append(Grant(claim, role, found["project"] or ""))
    return grants
