"""When two spellings name the same asset."""

import re

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_USER_INFO = re.compile(r"(?<=://)[^/@\s:]*:[^/\s]*@")
_SECRET_OPTION = re.compile(
    r"(?i)([?&;][\w.-]*(?:password|passwd|pwd|secret|token|key|sig|signature|credential)=)[^&;\s]*"
)
_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def is_uri(name: str) -> bool:
    return _URI.fullmatch(name) is not None


def canonical(name: str) -> str:
    """Return the identity of a name or URI. The letter case of all but a scheme matters."""
    uri = _URI.fullmatch(name)
    if uri is None:
        return name
    scheme = uri[1].lower()
    rest = uri[2].rstrip("/").removesuffix("/_delta_log").rstrip("/")
    return redact(f"{_SCHEMES.get(scheme, scheme)}://{rest}")


def redact(text: str) -> str:
    """Remove passwords and secret options from every URL in a text."""
    return _SECRET_OPTION.sub(r"\1***", _USER_INFO.sub("", text))
