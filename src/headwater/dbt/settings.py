"""Where a project is and how dbt is to be called, with what its YAML files say of that."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2.sandbox import SandboxedEnvironment
from msgspec import Struct

from headwater.define.importing import DBT_PROJECT
from headwater.model.errors import HeadwaterError

PROJECT_FILE = DBT_PROJECT

_JINJA = SandboxedEnvironment()
_JINJA.filters.update(dict.fromkeys(("as_bool", "as_native", "as_number", "as_text"), str))
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class DbtError(HeadwaterError):
    """dbt could not do what was asked. `location` is the file that it blames, if any."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location


class Settings(Struct, frozen=True):
    folder: Path
    target: str | None
    profiles_dir: Path | None
    select: tuple[str, ...]
    vars: dict[str, Any]
    executable: str

    def program(self) -> str:
        """Return the executable's path. It is also looked for beside Headwater's own."""
        search = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
        if found := shutil.which(self.executable, path=search):
            return os.path.abspath(found)
        raise DbtError(
            f"dbt was not found: there is no program {self.executable!r}. Install it with your "
            "adapter, as in `pip install dbt-duckdb`. If it has an environment of its own, put "
            'that on PATH, or pass executable="that/bin/dbt" to hw.dbt.Project.'
        )

    def profiles_file(self) -> Path:
        """Return the profiles.yml that dbt would take, which may not exist."""
        if folder := self.profiles_dir or variable("PROFILES_DIR"):
            return Path(folder).expanduser().absolute() / "profiles.yml"
        own = self.folder / "profiles.yml"
        return own if own.exists() else Path.home() / ".dbt" / "profiles.yml"

    def workshop(self) -> Path:
        """Return our own folder inside dbt's, for parses and each invocation's files."""
        return self.folder / (variable("TARGET_PATH") or "target") / "headwater"

    def rendered(self, value: object) -> str:
        """Return a YAML value with its Jinja filled in, or as it is if that fails."""
        if "{" not in (text := str(value)):
            return text
        try:
            return _JINJA.from_string(text).render(env_var=os.environ.get, var=self.vars.get)
        except Exception:  # dbt meets the same mistake, and explains it
            return text


def variable(name: str) -> str | None:
    """Return one of dbt's environment variables, under either of its prefixes."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}") or None


def read_yaml(path: Path) -> Mapping[str, Any]:
    """A file that is missing or broken counts as empty here. It is for dbt to complain of."""
    try:
        return mapping(yaml.load(path.read_bytes(), _LOADER))
    except (OSError, ValueError, yaml.YAMLError):
        return {}


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
