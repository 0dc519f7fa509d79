"""Open the ledger and the definitions that a command works on.

Heavy modules are imported inside the functions, so that help and usage errors come at once.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from headwater.cli.options import Source
from headwater.cli.origin import find_settings, named_origin
from headwater.cli.output import warn
from headwater.model.errors import UsageError
from headwater.model.graph import Graph, Origin
from headwater.scheduler.settings import Settings

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.projects.lineup import Lineup
    from headwater.scheduler.standin import StandIn
    from headwater.service import Service

_STARTING_SECONDS = 60.0


@contextmanager
def history(source: Source) -> "Iterator[Service]":
    """For what the ledger alone can show. It works while the definitions are broken."""
    from headwater.service import Service

    settings = find_settings(source)
    with to_read(settings) as ledger:
        if source.names_definitions:
            _scheduler_runs(ledger, source)
        yield Service(ledger, settings.store_url)


@contextmanager
def looking(source: Source, *, on_disk: bool = False) -> "Iterator[Service]":
    """For what depends on the definitions: a running scheduler's, or else those on disk.

    `on_disk` loads them even while a scheduler runs. Nothing is written either way.
    """
    from headwater.service import Service

    settings, origin = find_settings(source), named_origin(source)
    with to_read(settings) as ledger:
        graph: Graph | None = None
        if on_disk or not _scheduler_runs(ledger, source):
            known = known_origin(origin, ledger)
            if origin or on_disk:
                with _lineup(known) as lineup:
                    graph = _graph(lineup, ledger, strict=on_disk)
        yield Service(ledger, settings.store_url, graph=graph)


@contextmanager
def acting(
    source: Source,
    command: str,
    *,
    works: bool = False,
    stored: bool = False,
    workers: int | None = None,
    executor: str | None = None,
) -> "Iterator[tuple[Service, StandIn, bool]]":
    """For a command that changes something. The last of the three says if a scheduler runs.

    With no scheduler it starts workers if it `works`. `stored` needs no user code at all.
    """
    from headwater.ledger import Ledger
    from headwater.scheduler.projects.guarding import intrusion, refusal
    from headwater.scheduler.standin import StandIn
    from headwater.service import Service

    settings, origin = find_settings(source), named_origin(source)
    with ExitStack() as stack:
        ledger = stack.enter_context(to_read(settings))
        attended = _scheduler_runs(ledger, source, acts=True)
        lineup = None
        if attended:
            origin = None
            if workers or executor:
                warn(f"{ledger.holder()} does the work, so --workers and --executor do not apply.")
        elif stored and ledger.origin():
            origin = None
        elif works or origin or not ledger.origin():
            origin = known_origin(origin, ledger)
            lineup = stack.enter_context(_lineup(origin))
            if not source.replace and (whose := intrusion(settings, ledger, lineup)):
                if works:
                    raise refusal(whose, origin)
                warn(f"{whose}. This command uses those, and not {origin.target}.")
                origin = lineup = None
        graph = _graph(lineup, ledger) if lineup else None
        if not ledger.revision():
            # Only now, so that a command that fails to load leaves no state behind.
            ledger = stack.enter_context(Ledger.open(settings.db_url))
        standin = stack.enter_context(
            StandIn(
                settings,
                ledger,
                origin,
                command=command,
                work=works,
                workers=workers,
                executor=executor,
                lineup=lineup,
            )
        )
        service = Service(ledger, settings.store_url, graph=graph, deliver=standin.ask)
        yield service, standin, attended


def to_read(settings: Settings) -> "Ledger":
    from headwater.ledger import Ledger

    return Ledger.open(settings.db_url) if Ledger.exists(settings.db_url) else Ledger.throwaway()


def _lineup(origin: Origin) -> "Lineup":
    from headwater.scheduler.projects.lineup import Lineup

    return Lineup(origin)


def _graph(lineup: "Lineup", ledger: "Ledger", *, strict: bool = False) -> Graph:
    """Unless `strict`, a project that does not load is named, and the others are used."""
    graph = lineup.graph(ledger.project_graphs, strict=strict)
    for name, error in lineup.errors.items():
        warn(f"Project {name} did not load, so none of its steps can run. {error}")
    return graph


def known_origin(named: Origin | None, ledger: "Ledger") -> Origin:
    if origin := named or ledger.origin():
        return origin
    raise UsageError(
        "No definitions are named, and none have been loaded here. Pass -f FILE or -m MODULE, "
        "set `file` under [tool.headwater] in pyproject.toml, or start with `headwater init`."
    )


def _scheduler_runs(ledger: "Ledger", source: Source, *, acts: bool = False) -> bool:
    """Whether `serve` or `dev` is running. If it has other definitions, say so."""
    deadline = time.monotonic() + _STARTING_SECONDS
    while (holder := ledger.holder()) and holder.role == "scheduler":
        if holder.scheduling or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    else:
        return False
    named, loaded = named_origin(source), ledger.origin()
    if named and loaded and (named.kind, named.target) != (loaded.kind, loaded.target):
        if any(each.tried == named for each in ledger.deployments().values()):
            return True  # the server's own link leads there, to a release that it has refused
        message = f"{holder} is running the definitions in {loaded.target}, not {named.target}."
        # Elsewhere, or under another kind of name, they may still be the same definitions.
        surely_other = named.kind == loaded.kind and holder.host == os.uname().nodename
        if acts and surely_other and source.names_definitions:
            raise UsageError(f"{message} Stop it, or set HEADWATER_HOME to another folder.")
        warn(f"{message} This command uses what it has loaded.")
    return True
