"""Where the loop hands what its watchers find."""

from typing import Protocol

from headwater.model.commands import RecordUpdates
from headwater.model.facts import WatcherHealth


class Sink(Protocol):
    """Called from many threads at once, and for any one watcher from one at a time."""

    def cursor(self, watcher: str) -> dict[str, str]:
        """Return a watcher's stored cursor."""

    def store(self, command: RecordUpdates) -> None:
        """Return once the updates and the cursor are committed together, or raise."""

    def report(self, health: WatcherHealth) -> None: ...
