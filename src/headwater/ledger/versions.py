"""Create a ledger, recognise one, and bring an old one up to date."""

from pathlib import Path

from headwater.ledger import schema
from headwater.ledger.database import Connection, Database
from headwater.ledger.errors import LedgerError
from headwater.ledger.statements import Statement, insertion
from headwater.ledger.tables import Column, Kind, Table

MIGRATIONS = Path(__file__).parent / "migrations"

_version = Table("alembic_version", Column("version_num", Kind("VARCHAR(32)", "VARCHAR(32)"), True))
_READ_VERSION = Statement("SELECT version_num FROM alembic_version")
_STAMP = Statement(insertion(_version))
_FIRST_ROWS = (
    "INSERT INTO ledger_state (id, epoch, revision, graph_revision) VALUES (1, 0, 0, 0)",
    "INSERT INTO lease (id, epoch) VALUES (1, 0)",
)
_ENGINES = {"sqlite": "sqlite://", "postgresql": "postgresql+psycopg://"}


def stored_revision(database: Database, connection: Connection) -> str | None:
    """Return the ledger's revision, or None if one may be created. This changes nothing."""
    tables = database.tables(connection)
    if not {schema.state.name, _version.name} <= tables:
        # A file is ours alone. A server's database may hold other things, but none by our names.
        foreign = tables & {*schema.TABLES, _version.name} if database.shared else tables
        if foreign:
            raise LedgerError(
                f"{database.name} is not a Headwater ledger: it holds other tables, such as "
                f"{min(foreign)!r}. Point HEADWATER_DB at a new database."
            )
        return None
    revision = ", ".join(row[0] for row in connection.query(_READ_VERSION))
    if revision not in schema.REVISIONS:
        raise LedgerError(
            f"The ledger at {database.name} was written by a newer release of Headwater (its "
            f"schema is {revision!r}, and this release knows up to {schema.REVISIONS[-1]!r}). "
            "It was left untouched. Upgrade Headwater to use it."
        )
    return revision


def prepare(database: Database) -> None:
    """Make the database a ledger of this release's schema."""
    with database.connection() as connection:
        revision = stored_revision(database, connection)
        if revision is None:
            with database.changing_schema(connection):
                if stored_revision(database, connection) is None:  # or another process was first
                    _create(connection)
            return
    if revision != schema.REVISIONS[-1]:
        migrate(database)


def _create(connection: Connection) -> None:
    for table in (_version, *schema.TABLES.values()):
        for definition in table.creation(connection.dialect):
            connection.sql(definition)
    for row in _FIRST_ROWS:
        connection.sql(row)
    connection.query(_STAMP, version_num=schema.REVISIONS[-1])


def migrate(database: Database) -> str | None:
    """Apply every migration that is missing, in one transaction. Return the revision before."""
    with database.connection() as connection:
        before = stored_revision(database, connection)
        if before == schema.REVISIONS[-1]:
            return before
        if before is not None and (holder := database.holder()):
            raise LedgerError(
                f"The ledger at {database.name} needs an upgrade, and {holder} is using it with "
                "an older release. Stop that first, then run `headwater db upgrade`."
            )
        from alembic import command
        from alembic.config import Config
        from sqlalchemy import StaticPool, create_engine

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        url = _ENGINES[connection.dialect]
        engine = create_engine(url, creator=lambda: connection.driver, poolclass=StaticPool)
        with engine.connect() as wrapped, database.changing_schema(connection):
            wrapped.begin()  # so that Alembic leaves the commit to us
            config.attributes["connection"] = wrapped
            command.upgrade(config, "head")
    return before
