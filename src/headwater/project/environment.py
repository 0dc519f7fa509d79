"""`env_file`: variables from a file, for those that the real environment does not set."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headwater.model.errors import UsageError

MAX_BYTES = 100_000  # Linux starts no process with one variable of 128 kB
# Lists the variables that came from the file. A child process inherits them, and by this list can
# tell them from real ones, so that a reload sees an edit of the file.
_FROM_FILE = "HEADWATER_FROM_ENV_FILE"


def take_up(path: Path, *, replace: bool = True) -> bool:
    """Set the variables of a file in place of those last set, and return whether it exists."""
    text = _read(path)
    if replace:
        withdraw()
    if text is None:
        return False
    import dotenv.parser

    for line in dotenv.parser.parse_stream(io.StringIO(text)):
        if line.error or "\0" in line.original.string or "=" in (line.key or ""):
            # The line is not quoted, since it may hold a secret. It starts with any blank ones.
            blank = line.original.string.removesuffix(line.original.string.lstrip()).count("\n")
            raise UsageError(
                f"Line {line.original.line + blank} of {path} is not NAME=value. "
                "Look for a quote that is not closed, or start the line with # to leave it out."
            )
    before = set(os.environ)
    # The bytes go in as they are, as from a shell, even where the locale is not UTF-8.
    dotenv.load_dotenv(stream=io.StringIO(os.fsdecode(text.encode())))
    os.environ[_FROM_FILE] = "=".join(sorted(os.environ.keys() - before))  # no name has an "="
    return True


def taken() -> list[str]:
    """Return the names of the variables that a file has set."""
    return list(filter(None, os.environ.get(_FROM_FILE, "").split("=")))


def withdraw() -> None:
    """Unset what a file has set."""
    for name in (*taken(), _FROM_FILE):
        os.environ.pop(name, None)


@contextmanager
def temporary() -> Iterator[None]:
    """Withdraw at the end what is taken up within, unless this process had a file's already."""
    had_file = _FROM_FILE in os.environ
    try:
        yield
    finally:
        if not had_file:
            withdraw()


def _read(path: Path) -> str | None:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not in UTF-8. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the env file {path}: {error.strerror}.") from None
    if len(text.encode()) > MAX_BYTES:
        raise UsageError(
            f"{path} is over {MAX_BYTES:,} bytes. Keep a large value in a file, and give its path."
        )
    return text
