"""What Headwater must know of a profile: which warehouse it is, and what to keep secret."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from headwater.dbt.database import identity
from headwater.dbt.settings import PROJECT_FILE, Settings, mapping, read_yaml, variable
from headwater.model.names import SECRET_WORD, redact, redact_prose

_SECRET_KEY = re.compile(rf"(?i)(?:{SECRET_WORD}|\bpass|\bkey|key_id|connection_string)$")
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/\s]+)@|(?:token|password)=([^&;\s]+)")
_NAMED_IN_LINE = re.compile(r"""([\w-]+)["']?\s*:\s*("[^"]+"|'[^']+'|[^\s,{}"']+)""")
_VARIABLE = re.compile(r"""env_var\(\s*['"]([^'"]+)""")
_PLACE_KEYS = ("type", "host", "account", "path", "dbname", "database", "project", "catalog")
_SHORT = 6  # a shorter secret is hidden only where it stands as a word


class Profile:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.path = settings.profiles_file()
        profiles = read_yaml(self.path)
        named = variable("PROFILE") or read_yaml(settings.folder / PROJECT_FILE).get("profile")
        profile = mapping(profiles.get(settings.rendered(named)))
        target = settings.target or variable("TARGET") or profile.get("target", "default")
        self.target = settings.rendered(target)
        output = mapping(mapping(profile.get("outputs")).get(self.target))
        place = {key: settings.rendered(output[key]) for key in _PLACE_KEYS if key in output}
        self._place = place
        self.adapter = place.get("type", "")
        #: The DuckDB file, which only one process can have open.
        self.file: Path | None = None
        path = os.path.expanduser(place.get("path", ":memory:"))
        self._is_relative = not os.path.isabs(path)
        if self.adapter == "duckdb" and ":" not in path:
            self.file = Path(os.path.realpath(settings.folder / path))
        secrets = set(self._secrets(profiles, False) if profiles else self._secrets_by_line())
        # A password that is also the user's name, as "postgres" often is, is an ordinary word.
        secrets -= {"", "None", settings.rendered(output.get("user", ""))}
        self._hidden = re.compile(
            "|".join(
                re.escape(each) if len(each) >= _SHORT else rf"(?<!\w){re.escape(each)}(?!\w)"
                for each in sorted(secrets, key=len, reverse=True)
            )
            or r"(?!)"
        )

    def place(self) -> str:
        """Return what tells one warehouse from another, so that a change rebuilds everything."""
        place = dict(self._place)
        if self.file is not None:
            place["path"] = identity(self.file) if self._is_relative else str(self.file)
        return redact(" ".join([self.target, *place.values()]))

    def scrub(self, text: str) -> str:
        return redact_prose(self._hidden.sub("***", text))

    @contextlib.contextmanager
    def lock(self) -> Iterator[tuple[int, ...]]:
        """Wait for the DuckDB file. A process that inherits the descriptor keeps the lock."""
        if self.file is None or not self.file.parent.is_dir():
            yield ()
            return
        with self.file.with_name(f".{self.file.name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.place()  # notes that the file has gone, before it is made anew
            try:
                yield (lock.fileno(),)
            finally:
                self.place()  # and that it has been made

    def _secrets(self, value: object, is_secret: bool) -> Iterator[str]:
        if isinstance(value, Mapping):
            for key, each in value.items():
                yield from self._secrets(each, bool(_SECRET_KEY.search(str(key))))
        elif isinstance(value, list):
            for each in value:
                yield from self._secrets(each, is_secret)
        elif not isinstance(value, bool):
            text = self._settings.rendered(value)
            if is_secret:
                held = (os.environ.get(name, "") for name in _VARIABLE.findall(str(value)))
                for each in (text, *held):
                    yield from map(str.strip, each.splitlines())
            for found in _URL_PASSWORD.findall(text):
                yield from found

    def _secrets_by_line(self) -> Iterator[str]:
        """For a file that is not valid YAML, parts of which dbt may quote."""
        with contextlib.suppress(OSError):
            for key, value in _NAMED_IN_LINE.findall(self.path.read_text(errors="replace")):
                if _SECRET_KEY.search(key):
                    yield value.strip("'\"")
