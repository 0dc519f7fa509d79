"""Give a command its client: of the server at HEADWATER_URL, or of the ledger here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from headwater.cli.interrupts import Interrupts
from headwater.cli.options import Source
from headwater.cli.origin import check_env_file_beside_server, find_settings, named_origin
from headwater.cli.output import warn
from headwater.cli.project import acting, history, looking

if TYPE_CHECKING:
    from headwater.client import Client
    from headwater.service import Service


class Session(NamedTuple):
    """A command's way to a scheduler: one that runs, or its own stand-in."""

    client: "Client"
    attended: bool  # a `serve` or `dev` was running
    interrupts: Interrupts


@contextmanager
def client_for(source: Source, *, definitions: bool = False) -> "Iterator[Client]":
    """For a command that needs no scheduler. With no `definitions`, they may be broken."""
    if remote := server_for(source):
        yield remote
        return
    with (looking if definitions else history)(source) as service:
        yield local_client(service, source)


@contextmanager
def client_of_files(source: Source) -> "Iterator[Client]":
    """For a question about the definitions on disk. Only with none named is a server asked."""
    if find_settings(source).url and named_origin(source) is None:
        with client_for(source) as client:
            yield client
        return
    with looking(source, on_disk=True) as service:
        yield local_client(service, source)


@contextmanager
def client_of_new_ledger(source: Source) -> "Iterator[Client]":
    """For a command that stores something without a scheduler, perhaps before anything has run."""
    if not (settings := find_settings(source)).url:
        from headwater.ledger import Ledger

        Ledger.open(settings.db_url).close()
    with client_for(source) as client:
        yield client


@contextmanager
def session_for(
    source: Source,
    command: str,
    *,
    works: bool = False,
    stored: bool = False,
    workers: int | None = None,
    executor: str | None = None,
) -> Iterator[Session]:
    """For a command that a scheduler applies. The options are those of `acting`."""
    if remote := server_for(source):
        check_env_file_beside_server(source, None)
        if workers or executor:
            warn("The server does the work, so --workers and --executor do not apply.")
        with Interrupts(None).caught() as interrupts:
            yield Session(remote, True, interrupts)
        return
    local = acting(source, command, works=works, stored=stored, workers=workers, executor=executor)
    # Signals are caught from here, since a step may start before the command knows its request.
    with local as (service, standin, attended), Interrupts(standin).caught() as interrupts:
        if attended:
            check_env_file_beside_server(source, service.ledger.origin())
        yield Session(local_client(service, source), attended, interrupts)


def server_for(source: Source, *, reads_files: bool = False) -> "Client | None":
    if not (settings := find_settings(source)).url:
        return None
    from headwater.client import Client
    from headwater.client.remote import HttpSide

    side = HttpSide(settings.url, settings.token)
    if source.names_definitions and not reads_files:
        warn(f"HEADWATER_URL is set, so this command uses what {side.url} has loaded.")
    return Client._on(side, getattr(source, "reason", None))


def local_client(service: "Service", source: Source) -> "Client":
    from headwater.client import Client
    from headwater.client.sides import LocalSide

    return Client._on(LocalSide(service), getattr(source, "reason", None))
