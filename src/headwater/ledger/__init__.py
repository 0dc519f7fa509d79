"""The durable record of everything that happened, on SQLite or PostgreSQL. All SQL is here.

One `Writer` at a time orders the ledger. Each of its commits is one transaction, on disk before it
returns, so a crash leaves the whole of it or none. Everyone else reads, or adds to the inbox.
"""

from headwater.ledger.docket import Docket
from headwater.ledger.errors import LedgerError, LedgerUnavailable, LockHeld, LockLost
from headwater.ledger.holder import Holder
from headwater.ledger.ledger import Ledger
from headwater.ledger.writer import Writer

__all__ = [
    "Docket",
    "Holder",
    "Ledger",
    "LedgerError",
    "LedgerUnavailable",
    "LockHeld",
    "LockLost",
    "Writer",
]
