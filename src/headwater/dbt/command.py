"""One invocation of dbt, and the events that it prints."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, json

from headwater.dbt.profiles import Profile
from headwater.dbt.settings import PROJECT_FILE, DbtError, Settings
from headwater.define.signals import Stopped

PARTIAL_PARSE = "partial_parse.msgpack"
GRACE_SECONDS = 30.0  # for dbt to cancel its queries

# With any of these, dbt would report success for less than was asked, or report nothing.
_OVERRULED = re.compile(
    r"DBT_(ENGINE_)?(EMPTY|SAMPLE|FULL_REFRESH|(EXCLUDE_)?RESOURCE_TYPES|EVENT_TIME_\w+|QUIET"
    r"|WRITE_JSON|PARTIAL_PARSE_FILE_\w+)"
)
_ABANDONED_SECONDS = 7 * 86_400
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_QUOTED_LINE = re.compile(r"(?m)^\s*\d+\s*\|.*\n?")
_BLAMED = re.compile(r"\(([^()\n]+\.(?:sql|ya?ml|py|csv))\)(?:.*?\bline (\d+))?", re.DOTALL)
_FIXES = {
    r"dbt deps": "Run `dbt deps` in {folder}.",
    r"Could not set lock on file": "Another process has the DuckDB file open. Close it there, "
    "and in your own jobs open the file inside `with project.lock():`.",
    r"(?i)could not find adapter|No module named 'dbt\.adapters": "Install the adapter beside dbt.",
    r"(?i)profile": "Correct {profiles}, or name another with profiles_dir= or target= "
    "(DBT_PROFILES_DIR, DBT_TARGET). `dbt debug` tests it.",
    r"Env var required": "Set the variable where Headwater runs.",
    r"(?i)connect": "Check the warehouse, and {profiles}. `dbt debug` tests the connection.",
}


class _Info(Struct):
    name: str = ""
    level: str = ""
    msg: str = ""
    thread: str = ""


class Event(Struct):
    info: _Info
    data: dict[str, Any] = {}

    @property
    def node(self) -> str:
        """The id of the node that it is about, or ""."""
        return str(self.data.get("node_info", {}).get("unique_id", ""))


_decode = json.Decoder(Event).decode


class Invocation:
    """It has a target folder of its own, `folder`, for as long as it is entered."""

    def __init__(self, settings: Settings, profile: Profile, parsed: Path) -> None:
        """`parsed` is where an earlier parse is kept, from which dbt starts if it can."""
        self._settings = settings
        self._profile = profile
        self._parsed = parsed
        self._fatal = ""
        self._errors: deque[str] = deque(maxlen=5)
        self._other: deque[str] = deque(maxlen=15)  # lines that are not events
        self.status = 0

    def __enter__(self) -> "Invocation":
        calls = self._settings.workshop() / "calls"
        try:
            calls.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(dir=calls))
        except OSError as error:
            raise DbtError(
                f"Cannot write to {calls}: {error.strerror}. Set DBT_TARGET_PATH to a folder "
                "that can be written."
            ) from None
        with contextlib.suppress(OSError):
            shutil.copyfile(self._parsed, self.folder / PARTIAL_PARSE)
        for other in calls.iterdir():  # left by processes that were killed
            with contextlib.suppress(OSError):
                if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(other)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(
        self, arguments: Sequence[str], on_event: Callable[[Event], None], *, connects: bool = True
    ) -> None:
        """Run dbt to its end. If this is interrupted, dbt is first left to cancel its queries."""
        command = self._command(arguments)
        environment = {k: v for k, v in os.environ.items() if not _OVERRULED.fullmatch(k)}
        with self._profile.lock() if connects else contextlib.nullcontext(()) as lock:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self._settings.folder,
                    env=environment | {"PYTHONUNBUFFERED": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=lock,
                    process_group=0,  # so that a signal reaches dbt behind a wrapper too
                )
            except OSError as error:
                raise DbtError(
                    f"{command[0]} cannot be started: {error.strerror}. Install dbt again."
                ) from None
            try:
                for line in process.stdout or ():
                    self._take(line, on_event)
                self.status = process.wait()
            except BaseException as error:
                # A step that is stopped has its own grace, at whose end it is killed.
                _stop(process, None if isinstance(error, Stopped) else GRACE_SECONDS)
                raise
            finally:
                if process.stdout:
                    process.stdout.close()

    def clean(self, text: object) -> str:
        return self._profile.scrub(_COLOUR.sub("", str(text))).strip()

    @property
    def broke(self) -> bool:
        """Whether dbt itself failed, as opposed to some of its nodes."""
        return self.status not in (0, 1) or bool(self._fatal)

    def failure(self, fix: str = "") -> DbtError:
        """Return dbt's own words for what went wrong, with the fix: ours, or else this one."""
        words = self._fatal or "\n".join(self._errors or self._other)
        if self.status < 0 or not words:
            how = f"signal {-self.status}" if self.status < 0 else f"code {self.status}"
            words = f"{words}\nIt ended with {how}, and gave no reason."
        folder, location = self._settings.folder, str(self._settings.folder / PROJECT_FILE)
        if "profile" in words.lower():
            words = _QUOTED_LINE.sub("", words)  # the lines around a mistake may hold anything
            location = str(self._profile.path)
        if (blamed := _BLAMED.search(words)) and (folder / blamed[1]).exists():
            location = f"{folder / blamed[1]}:{blamed[2] or 1}"
            fix = f"Correct {blamed[1]}."
        else:
            usual = fix or "`dbt parse` in {folder} shows whether it is put right."
            fix = next((each for sign, each in _FIXES.items() if re.search(sign, words)), usual)
            fix = fix.format(folder=folder, profiles=self._profile.path)
        return DbtError(f"dbt says: {self.clean(words)}\n{fix}", location)

    def _command(self, arguments: Sequence[str]) -> list[str]:
        settings = self._settings
        return [
            settings.program(),
            *arguments,
            *("--project-dir", str(settings.folder), "--target-path", str(self.folder)),
            *("--profiles-dir", str(self._profile.path.parent)),
            *(("--target", settings.target) if settings.target else ()),
            *(("--vars", json.encode(settings.vars).decode()) if settings.vars else ()),
            # Only the debug level has each node's result.
            *("--log-format", "json", "--log-level", "debug", "--no-use-colors"),
            *("--log-level-file", "none", "--log-path", str(self.folder)),
            *("--no-fail-fast", "--no-quiet"),
        ]

    def _take(self, line: bytes, on_event: Callable[[Event], None]) -> None:
        try:
            event = _decode(line)
        except (msgspec.DecodeError, UnicodeError):
            if not (text := line.decode(errors="replace").rstrip()):
                return
            self._other.append(text)
            event = Event(_Info("Printed", "info", text))
        if event.info.name == "MainEncounteredError":
            self._fatal = str(event.data.get("exc") or event.info.msg)
        elif event.info.level == "error" and event.info.name != "MainStackTrace":
            self._errors.append(event.info.msg)
        on_event(event)


def _stop(process: "subprocess.Popen[bytes]", grace_seconds: float | None) -> None:
    """dbt cancels its queries on SIGINT. On SIGTERM it would die and leave them running."""
    try:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=grace_seconds)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
