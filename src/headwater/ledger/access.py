"""Tokens, sessions and the audit trail.

Any process may write these, so that a token can be revoked while no scheduler runs.
"""

import contextlib
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from headwater.ledger import codec, schema
from headwater.ledger.database import Connection, Database
from headwater.ledger.statements import (
    Statement,
    Values,
    bodies,
    drop,
    insertion,
    upsert,
)
from headwater.model.access import Action, Credential, Token

_CREDENTIAL = codec.Decoder[Credential](Credential)

ADD_ACTION = Statement(insertion(schema.audit))
_ALL = bodies(schema.credentials)
_ADD = Statement(insertion(schema.credentials))
_REMOVE = drop(schema.credentials)
_READ_NOTE = bodies(schema.definitions, "name")
_NOTE = upsert(schema.definitions, "body")
_OLD = Statement("SELECT id FROM audit WHERE time < :time")
_ANY = Statement("SELECT max(id) FROM audit")


class Keys(NamedTuple):
    stamp: str  # another after each change
    credentials: list[Credential]
    had_token: bool  # ever. Revoking the last must not open the server to everyone


class Edit:
    """A change to the credentials, in one transaction with its entry in the audit trail."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # First, because the lock on this row makes edits take turns.
        connection.query(_NOTE, name="credentials", body=f'"{secrets.token_hex(8)}"')
        self.credentials = _CREDENTIAL.all(connection.query(_ALL))

    def add(self, credential: Credential) -> None:
        self._connection.query(_ADD, digest=credential.digest, body=codec.encode(credential))
        if isinstance(credential, Token):
            self._connection.query(_NOTE, name="had_token", body="true")

    def remove(self, credentials: Iterable[Credential]) -> None:
        if rows := [{"digest": each.digest} for each in credentials]:
            self._connection.many(_REMOVE, rows)

    def record(self, action: Action) -> None:
        self._connection.query(ADD_ACTION, **action_row(action))


class Access:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stamp(self) -> str:
        rows = self._database.query(_READ_NOTE, name="credentials")
        return rows[0][0] if rows else ""

    def keys(self) -> Keys:
        stamp = self.stamp()  # first, so that what follows is at least as new
        with self._database.transaction(write=False) as connection:
            credentials = _CREDENTIAL.all(connection.query(_ALL))
            return Keys(stamp, credentials, bool(connection.query(_READ_NOTE, name="had_token")))

    @contextlib.contextmanager
    def editing(self) -> Iterator[Edit]:
        with self._database.transaction(write=True) as connection:
            yield Edit(connection)

    def record(self, action: Action) -> None:
        self._database.query(ADD_ACTION, **action_row(action))

    def actions_before(self, time: float) -> list[int]:
        return [id for (id,) in self._database.query(_OLD, time=time)]

    def is_empty(self) -> bool:
        return self._database.query(_ANY)[0][0] is None and not self.stamp()


def action_row(action: Action) -> Values:
    return {"time": action.time, "actor": codec.column(action.actor), "body": codec.encode(action)}
