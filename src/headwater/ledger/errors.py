"""What can go wrong with a ledger."""

from headwater.ledger.holder import Holder
from headwater.model.errors import HeadwaterError


class LedgerError(HeadwaterError):
    """The database is not a ledger that this release can use, or it refused a change."""


class LedgerUnavailable(LedgerError):
    """The database is down, full or busy. A commit that raises this may or may not be stored."""


class LockHeld(LedgerError):
    def __init__(self, holder: Holder | None) -> None:
        super().__init__(
            f"{holder or 'Another process'} is already scheduling from this ledger. "
            "Stop it first, or set HEADWATER_HOME to keep separate state."
        )
        self.holder = holder


class LockLost(LedgerError):
    def __init__(self) -> None:
        super().__init__("This process no longer holds the ledger's lock, so it stored nothing.")
