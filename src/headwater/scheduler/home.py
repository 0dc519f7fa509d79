"""Find the state that belongs to the working directory."""

import os
import re
from dataclasses import replace
from pathlib import Path

from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin
from headwater.project import environment, pyproject
from headwater.project.workspace import find_workspace
from headwater.scheduler.settings import DEFAULT_HOME, Settings

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)(://?)")


def settings_here() -> Settings:
    """Return the settings that a command with no options would have."""
    if not find_workspace(None) and (env_file := env_file_of(None)):
        environment.take_up(env_file)
    return settings_in_force()


def env_file_of(origin: Origin | None) -> Path | None:
    """Return the env file of some definitions' project, or of the working directory's."""
    try:
        section = pyproject.section_for(origin or Origin("module", "", os.getcwd()))
    except UsageError:
        return None  # reported by a command that needs the definitions
    return section.env_path if section else None


def settings_in_force() -> Settings:
    """Return the environment's settings. In a project's subfolder, state is the project's."""
    settings = Settings.from_environment()
    _check_store(os.environ.get("HEADWATER_STORE", "").strip())
    if os.environ.get("HEADWATER_HOME", "").strip() or settings.home.exists():
        return settings
    if find_workspace(None):
        return settings
    try:
        path = pyproject.nearest(Path.cwd())
        if path is None or pyproject.raw_section(path) is None:
            return settings
    except UsageError:
        return settings  # reported by a command that needs the file
    here, there = Settings.at(settings.home), Settings.at(path.parent / DEFAULT_HOME)
    return replace(
        settings,
        home=there.home,
        db_url=there.db_url if settings.db_url == here.db_url else settings.db_url,
        store_url=there.store_url if settings.store_url == here.store_url else settings.store_url,
    )


def _check_store(url: str) -> None:
    """Refuse a mistyped URL, which would fail every run, or be taken for a folder."""
    if (found := _SCHEME.match(url)) is None:
        return
    from fsspec.registry import known_implementations, registry

    scheme, known = found[1].lower(), {*known_implementations, *registry, "s3n"}
    if scheme not in known:
        raise UsageError(
            f"HEADWATER_STORE starts with {found[0]!r}, which is no known kind of store."
            f"{suggest(scheme, sorted(known))} Give a folder, or a URL such as s3://bucket/folder."
        )
    if found[2] != "://":
        raise UsageError(f"HEADWATER_STORE starts with {found[0]!r}. Write {scheme}:// instead.")
