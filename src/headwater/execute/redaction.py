"""Keep secrets out of logs and failures."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from headwater.model.names import NAMED_SECRET, SECRET_WORD, TOKEN_PREFIX, redact, redact_prose

MIN_SECRET_LENGTH = 6  # shorter values, such as "true", would blank out ordinary words
_SECRET_NAME = re.compile(
    r"(?i)PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|APIKEY|CONNECTION_STRING|WEBHOOK"
    r"|(TOKEN|_KEY)(_|$)|_(PWD|PASS|AUTH)$"
)
_PLACE_NAME = re.compile(r"(?i)_(FILE|PATH|DIR)$")
_SECRET_PARAM = re.compile(rf"(?i){SECRET_WORD}$")
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/\s]*)@")
# What `redact_prose` removes comes after one of these.
_BEFORE_A_SECRET = re.compile(
    rf"""(?ix) :// | {TOKEN_PREFIX} | --(?:password|token|secret|api-key)
    | (?:{SECRET_WORD}|key|sig|signature) (?=['"]?[ ]?[:=])"""
)


def environment_secrets() -> list[str]:
    """Return the values of secret-looking variables, and the passwords inside any others."""
    found = []
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and not _PLACE_NAME.search(name):
            found.append(value)
        found += _passwords_in(value)
    return _searchable(found)


def with_params(secrets: list[str], params: Mapping[str, Any] | None) -> list[str]:
    """Add the values of a run's secret-looking params."""
    if not params:
        return secrets
    return sorted({*secrets, *_searchable(_secrets_in(params, False))}, key=len, reverse=True)


def masked_params(value: Any) -> Any:
    """Return a run's params as they may be shown."""
    if isinstance(value, dict):
        return {
            name: "***" if _is_secret(name, each) else masked_params(each)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return list(map(masked_params, value))
    return redact(value) if isinstance(value, str) else value


def is_secret_name(name: object) -> bool:
    return bool(_SECRET_PARAM.search(str(name)))


def _is_secret(name: object, value: object) -> bool:
    return is_secret_name(name) and not isinstance(value, bool | None)


def _secrets_in(value: object, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _secrets_in(each, is_secret or _is_secret(name, each))
    elif isinstance(value, list):
        for each in value:
            yield from _secrets_in(each, is_secret)
    elif is_secret:
        yield str(value)
    elif isinstance(value, str):
        yield from _passwords_in(value)


def _passwords_in(text: str) -> Iterator[str]:
    """A step may take a connection string apart, and print its password alone."""
    for found in (*NAMED_SECRET.finditer(text), *_URL_PASSWORD.finditer(text)):
        password = found["value"].strip("'\"{}")
        # One that is also the user or the scheme, as "postgres" often is, is an ordinary word.
        if password not in text[: found.start("value")] + text[found.end("value") :]:
            yield from (password, unquote(password))


def _searchable(secrets: Iterable[str]) -> list[str]:
    """Logs are cleaned a line at a time, and a long secret may contain a shorter one."""
    lines = {line.strip() for secret in secrets for line in printable(secret).splitlines()}
    long = (line for line in lines if len(line) >= MIN_SECRET_LENGTH)
    return sorted({each for line in long for each in _spellings(line)}, key=len, reverse=True)


def _spellings(secret: str) -> set[str]:
    """As it is, and as it shows inside a printed dict, an exception or JSON."""
    quoted = repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False)
    return {secret, *(each[1:-1] for each in quoted)}


def scrub(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return redact_prose(text)


def harmless_start(line: str, secrets: Sequence[str]) -> str:
    """Return as much of an unfinished line as holds no part of a secret, however it goes on."""
    end = found.end() if (found := _BEFORE_A_SECRET.search(line)) else len(line)
    for secret in secrets:
        at = line.find(secret[0], 0, end)
        while at >= 0 and not secret.startswith(line[at : at + len(secret)]):
            at = line.find(secret[0], at + 1, end)
        end = end if at < 0 else at
    return line[:end]


def printable(text: str) -> str:
    """Spell out what UTF-8 or a database would refuse."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
