"""Keep secrets out of logs and failures."""

import os
import re
from collections.abc import Sequence

from headwater.model.names import redact

MIN_SECRET_LENGTH = 6  # shorter values, such as "true", would blank out ordinary words
_SECRET_NAME = re.compile(
    r"(?i)PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|APIKEY|CONNECTION_STRING|WEBHOOK"
    r"|(TOKEN|_KEY)(_|$)|_(PWD|PASS|AUTH)$"
)
_PLACE_NAME = re.compile(r"(?i)_(FILE|PATH|DIR)$")


def environment_secrets() -> list[str]:
    """Return the values of secret-looking variables, line by line and longest first."""
    secrets = {
        line.strip()
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and not _PLACE_NAME.search(name)
        for line in printable(value).splitlines()
    }
    return sorted((s for s in secrets if len(s) >= MIN_SECRET_LENGTH), key=len, reverse=True)


def scrub(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return redact(text)


def printable(text: str) -> str:
    """Spell out what UTF-8 or a database would refuse."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
