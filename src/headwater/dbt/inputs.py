"""All that a parse depends on: files, variables, arguments and dbt itself."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import json

from headwater.dbt.settings import PROJECT_FILE, DbtError, Settings, read_yaml

MAX_FILES = 200_000

_ROOT_FILES = (
    PROJECT_FILE, "packages.yml", "dependencies.yml", "package-lock.yml", "selectors.yml",
    "catalogs.yml", "vars.yml", ".dbtignore", ".env",
)  # fmt: skip
_FOLDERS = {
    "model-paths": "models", "seed-paths": "seeds", "snapshot-paths": "snapshots",
    "macro-paths": "macros", "test-paths": "tests", "analysis-paths": "analyses",
    "function-paths": "functions", "docs-paths": None, "source-paths": None, "data-paths": None,
}  # fmt: skip
_SUFFIXES = (".sql", ".yml", ".yaml", ".csv", ".py", ".md", ".jinja", ".j2", ".jinja2")
# The group is empty where the name is worked out, and so could be any.
_ENV_VAR = re.compile(rb"""\benv_var\s*\(\s*(?:\\?['"]+(\w+)\\?['"]+\s*[,)])?""")
_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES")


def digest(*parts: object) -> str:
    data = json.encode(parts, enc_hook=str, order="deterministic")
    return hashlib.sha256(data).hexdigest()[:16]


class Inputs:
    """One look at a project. Contents are compared, and never sizes or times."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        #: Files, and the folders in which a new one would matter. Some may not exist.
        self.watched: list[Path] = [settings.profiles_file()]
        self.contents: dict[Path, str] = {}  # a digest of each file
        self.projects: list[Path] = []  # the folder of the project, then those of its packages
        self._variables: set[str] = set()
        self._seen: set[str] = set()
        self._read(self.watched[0])
        self._scan(settings.folder)
        #: Changes when a file does.
        self.of_files = digest({str(path): each for path, each in self.contents.items()})

    def of_setting(self) -> str:
        """Return a digest of all but the project's files. dbt parses afresh when it changes."""
        names = {name for name in os.environ if name.startswith("DBT_")} | self._variables
        if "" in names:
            names.update(name for name in os.environ if name not in _OF_THE_SHELL)
        settings = self._settings
        return digest(
            settings,
            {name: os.environ.get(name) for name in names},
            self.contents.get(self.watched[0]),
            list(_installation(Path(settings.program()))),
        )

    def _scan(self, root: Path) -> None:
        self.projects.append(root)
        for name in _ROOT_FILES:
            self.watched.append(root / name)
            self._read(root / name)
        config, rendered = read_yaml(root / PROJECT_FILE), self._settings.rendered
        for key, usual in _FOLDERS.items():
            listed = config.get(key, [usual] if usual else [])
            for folder in listed if isinstance(listed, list) else [listed]:
                self._walk(root / rendered(folder))
        if len(self.projects) == 1:
            packages = root / rendered(config.get("packages-install-path", "dbt_packages"))
            self.watched.append(packages)
            for file in sorted(packages.glob(f"*/{PROJECT_FILE}")):
                self._scan(file.parent)

    def _walk(self, top: Path) -> None:
        if not top.is_dir():
            self.watched.append(top)
        ours = self._settings.workshop().parent
        for folder, folders, files in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in self._seen or Path(folder) == ours:
                folders.clear()
                continue
            self._seen.add(real)
            self.watched.append(Path(folder))
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            for name in files:
                if name.lower().endswith(_SUFFIXES) and not name.startswith((".", "#", "~")):
                    self.watched.append(Path(folder, name))
                    self._read(self.watched[-1])
            if len(self.watched) > MAX_FILES:
                raise DbtError(
                    f"The dbt project has over {MAX_FILES:,} files. Check the paths in its "
                    f"{PROJECT_FILE}, which include {top}."
                )

    def _read(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            self.contents[path] = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
            if b"env_var" in data:
                self._variables.update(name.decode() for name in _ENV_VAR.findall(data))


def _installation(program: Path) -> Iterator[object]:
    """Tell one dbt from another without starting it. An upgrade may leave the script as it was."""
    real = program.resolve()
    yield str(real), real.stat().st_mtime_ns
    yield sorted(each.name for each in real.parent.parent.glob("lib/*/*-packages/dbt*-info"))
