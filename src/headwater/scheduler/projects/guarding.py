"""Keeps a command from somebody's checkout from replacing the graph of a server that is stopped."""

import os
from pathlib import Path

from headwater.ledger import Ledger
from headwater.model.deployments import Served
from headwater.model.errors import UsageError
from headwater.model.graph import Origin
from headwater.scheduler.projects.lineup import Lineup
from headwater.scheduler.settings import Settings


def intrusion(
    settings: Settings, ledger: Ledger, lineup: Lineup, *, serving: bool = False
) -> str | None:
    """Say whose graph these definitions would replace, if that is likely to be an accident.

    To start `serve` is to deploy, so it may replace anything but a workspace by one project.
    """
    origin, stored, served = lineup.paths.origin, ledger.origin(), _served(ledger)
    if stored and stored.kind == "workspace" != origin.kind:
        return f"This ledger has the projects of {stored.target}"
    if serving or stored is None or served is None:
        return None
    if _share_folder(origin, served.origin):
        # A container gets a new host name at each start, but SQLite is on one machine only.
        if served.host == os.uname().nodename or not ledger.shared or _is_stored(ledger, lineup):
            return None
    elif _share_folder(origin, stored) or _has_moved(settings, origin, stored, served.host):
        return None  # the server's graph has been replaced from here before, or it lives here now
    return f"This ledger has the definitions in {stored.target}, and was served on {served.host}"


def refusal(whose: str, origin: Origin) -> UsageError:
    return UsageError(
        f"{whose}, and this command would put {origin.target} in their place. Start the server "
        "and run it again, or see what would change with `headwater diff`. To replace them, add "
        "--replace."
    )


def _served(ledger: Ledger) -> Served | None:
    return next((each.served for each in ledger.deployments().values() if each.served), None)


def _is_stored(ledger: Ledger, lineup: Lineup) -> bool:
    """As in another container of the server's image. A project that fails replaces nothing."""
    stored = ledger.project_graphs()
    return stored.keys() <= lineup.loads.keys() and all(
        graph == stored.get(name) for name, graph in lineup.offers().items()
    )


def _has_moved(settings: Settings, origin: Origin, stored: Origin, host: str) -> bool:
    """The stored definitions are gone from their host, or the state has come along with a copy."""
    if host == os.uname().nodename and not os.path.exists(_path(stored)):
        return True
    around, inside = settings.home.parent, settings.db_url == Settings.at(settings.home).db_url
    ours, theirs = _path(origin), _path(stored)
    return inside and ours.is_relative_to(around) and not theirs.is_relative_to(around)


def _share_folder(one: Origin, other: Origin) -> bool:
    return not _folders(one).isdisjoint(_folders(other))


def _folders(origin: Origin) -> set[Path]:
    """A module is also in each of its packages, where `-f` would find the same definitions."""
    path = _path(origin)
    if origin.kind == "module":
        parts = origin.target.split(".")
        return {path.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)}
    return {path.parent if path.suffix in (".py", ".toml") else path}


def _path(origin: Origin) -> Path:
    return Path(origin.directory if origin.kind == "module" else origin.target)
