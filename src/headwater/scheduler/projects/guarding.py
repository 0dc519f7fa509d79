"""Keeps a command from somebody's checkout from replacing the graph of a server that is stopped."""

import os
from pathlib import Path

from headwater.ledger import Ledger
from headwater.model.deployments import Served
from headwater.model.errors import UsageError
from headwater.model.graph import Origin
from headwater.scheduler.settings import Settings


def intrusion(
    settings: Settings, ledger: Ledger, origin: Origin, *, serving: bool = False
) -> str | None:
    """Say whose graph these definitions would replace, if that is likely to be an accident.

    To start `serve` is to deploy, so it may replace anything but a workspace by one project.
    """
    stored = ledger.origin()
    if stored and stored.kind == "workspace" != origin.kind:
        return f"This ledger has the projects of {stored.target}"
    served = _served(ledger)
    if serving or served is None or _is_at_home(settings, origin, served):
        return None
    return f"This ledger has the definitions in {served.origin.target}, served on {served.host}"


def is_servers_path(ledger: Ledger, origin: Origin) -> bool:
    """As in another container of the server's image."""
    served = _served(ledger)
    return served is not None and served.origin.target == origin.target


def refusal(whose: str, origin: Origin) -> UsageError:
    return UsageError(
        f"{whose}, and this command would put {origin.target} in their place. Start the server "
        "and run it again, or see what would change with `headwater diff`. To replace them, add "
        "--replace."
    )


def _served(ledger: Ledger) -> Served | None:
    return next((each.served for each in ledger.deployments().values() if each.served), None)


def _is_at_home(settings: Settings, origin: Origin, served: Served) -> bool:
    ours, theirs = _folder(origin), _folder(served.origin)
    if ours == theirs and served.host == os.uname().nodename:
        return True
    # A project's folder may have been moved or copied, with its state inside.
    around, inside = settings.home.parent, settings.db_url == Settings.at(settings.home).db_url
    return inside and ours.is_relative_to(around) and not theirs.is_relative_to(around)


def _folder(origin: Origin) -> Path:
    if origin.kind == "module":
        return Path(origin.directory)
    path = Path(origin.target)
    return path.parent if path.suffix in (".py", ".toml") else path
