"""Which database a URL names."""

from headwater.ledger.database import Database
from headwater.ledger.errors import LedgerError
from headwater.model.errors import import_extra
from headwater.model.names import redact


def open_database(url: str) -> Database:
    """Return the database at a URL, without connecting. Only its own driver is imported."""
    scheme, separator, rest = url.partition("://")
    kind = scheme.lower().partition("+")[0] if separator else ""
    if kind == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        from headwater.ledger.sqlite import SQLiteFile

        return SQLiteFile(rest[1:])
    if kind in ("postgres", "postgresql"):
        import_extra("psycopg", "postgres", "A ledger on PostgreSQL")
        from headwater.ledger.postgres import PostgreSQL

        return PostgreSQL(f"postgresql://{rest}")
    # Without a scheme it may be libpq's "password=..." form, which `redact` does not know.
    shown = f" {redact(url)!r}" if "=" not in scheme else ""
    raise LedgerError(
        f"The database URL{shown} is not one that Headwater can use. Write "
        "sqlite:///relative/ledger.db, sqlite:////absolute/ledger.db or postgresql://user@host/name."
    )
