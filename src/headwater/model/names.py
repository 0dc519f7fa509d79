"""When two spellings name the same asset."""

import re

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_USER_INFO = re.compile(r"(?<=://)[^/@\s:]*:[^/\s]*@")
_SECRET_OPTION = re.compile(
    r"(?i)([?&;][\w.-]*(?:password|passwd|pwd|secret|token|key|sig|signature|credential)=)[^&;\s]*"
)
#: How a name for a secret ends. A bare "key" is left out, since partitions and objects have keys.
SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|authorization"
    r"|(?:api|access|secret|private|account|signing|encryption)[_-]?key)"
)
_HINTS = ("pass", "pwd", "secret", "token", "credential", "authorization", "key")
_QUOTED = r"""'(?:[^'\\\n]|\\.){0,4096}+'|"(?:[^"\\\n]|\\.){0,4096}+\""""
#: A secret after its name, as libpq, ODBC, JSON, Python or an HTTP header would write it.
NAMED_SECRET = re.compile(
    rf"""(?ix) (?=[pstcae]) (?<!/) (?P<name> {SECRET_WORD} (?:
        (?: ['"] [ ]? : | [ ]? = ) [ ]? (?={_QUOTED})
        | = (?!=)
        | : [ ] (?:Bearer|Basic|Token) [ ]
        | (?: (?<=--password) | (?<=--token) | (?<=--secret) | (?<=--api-key) ) [ ] (?!-)
        | (?: (?<=key) | (?<=password) | (?<=secret) ) : [ ]
    )) (?P<value> {_QUOTED} | \{{[^}}\n]{{0,4096}}+\}} | [^\s;&]* [^\s;&,)'"] )"""
)
TOKEN_PREFIX = "hwt_"  # of a named token, so that it can be known on sight
_TOKEN = re.compile(rf"{TOKEN_PREFIX}[0-9a-f]{{64}}")
_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def is_uri(name: str) -> bool:
    return _URI.fullmatch(name) is not None


def canonical(name: str) -> str:
    """Return the identity of a name or URI. The letter case of all but a scheme matters."""
    uri = _URI.fullmatch(name) if ":" in name else None
    if uri is None:
        return name
    scheme = uri[1].lower()
    rest = uri[2].rstrip("/").removesuffix("/_delta_log").rstrip("/")
    return _redact_urls(f"{_SCHEMES.get(scheme, scheme)}://{rest}")


def redact(text: str) -> str:
    """Remove the secrets from a text. In a URI, whose path identifies data, only its own."""
    return _redact_urls(text) if is_uri(text) else redact_prose(text)


def redact_prose(text: str) -> str:
    text = without_tokens(_redact_urls(text))
    lowered = text.lower()  # logs are long, and plain searches are many times as fast
    return NAMED_SECRET.sub(_masked, text) if any(hint in lowered for hint in _HINTS) else text


def without_tokens(text: str) -> str:
    return _TOKEN.sub("***", text) if TOKEN_PREFIX in text else text


def _masked(found: re.Match[str]) -> str:
    quote = found["value"][0] if found["value"][0] in "'\"" else ""
    return f"{found['name']}{quote}***{quote}"


def _redact_urls(text: str) -> str:
    return _SECRET_OPTION.sub(r"\1***", _USER_INFO.sub("", text))
