"""Where state is kept, as the environment says. This module loads nothing heavy."""

import os
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_HOME = ".headwater"


@dataclass(frozen=True)
class Settings:
    """Paths are absolute, so that processes in other working directories agree on them."""

    home: Path
    db_url: str = field(repr=False)  # each of these three may hold a secret
    store_url: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    url: str | None = None  # of a server, which commands then talk to

    @classmethod
    def at(cls, home: Path) -> "Settings":
        """Keep everything in one folder."""
        return cls(home, f"sqlite:///{home / 'ledger.db'}", str(home / "store"))

    @classmethod
    def from_environment(cls) -> "Settings":
        default = cls.at(_absolute(_variable("HOME") or DEFAULT_HOME))
        db_url = _variable("DB") or default.db_url
        if path := db_url.partition("sqlite:///")[2]:
            db_url = f"sqlite:///{_absolute(path)}"
        store_url = _variable("STORE") or default.store_url
        if "://" not in store_url:
            store_url = str(_absolute(store_url))
        return cls(
            default.home, db_url, store_url, _variable("TOKEN") or None, _variable("URL") or None
        )


def default_workers() -> int:
    """One for each core, but at least four, because most steps wait on something else."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(4, cores or 1), 16)


def _variable(name: str) -> str:
    return os.environ.get(f"HEADWATER_{name}", "").strip()


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
