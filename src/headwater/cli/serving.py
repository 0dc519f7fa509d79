"""`serve` and `dev`: the scheduler, workers, watchers and web in one command."""

import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from headwater.cli.journal import log_commit, printing
from headwater.cli.options import NO_SOURCE, ExecutorUrl, Source, Workers
from headwater.cli.origin import find_settings, named_origin
from headwater.cli.output import Styled, say
from headwater.model.errors import UsageError
from headwater.model.graph import Origin
from headwater.scheduler.settings import Settings
from headwater.web.process import WebProcess

DEFAULT_PORT = 3400

Port = Annotated[int, Parameter(help="Of the web interface and the API; 0 picks a free one.")]
Host = Annotated[str, Parameter(help="To listen on. Any but loopback needs a token.")]
Paused = Annotated[bool, Parameter(help="Start with everything paused, until `headwater resume`.")]


def serve(
    *,
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    workers: Workers = None,
    executor: ExecutorUrl = None,
    paused: Paused = False,
    source: Source = NO_SOURCE,
) -> None:
    """Keep assets fresh: scheduler, workers, watchers and web in one command.

    The first Ctrl-C or SIGTERM lets running steps finish, and the second stops them.
    SIGHUP, like `headwater reload`, loads the definitions again.
    """
    _serve(source, port, host, workers, executor, paused=paused, reload=False)


def dev(
    *,
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    workers: Workers = None,
    executor: ExecutorUrl = None,
    paused: Paused = False,
    source: Source = NO_SOURCE,
) -> None:
    """Keep assets fresh as `serve` does, and reload the definitions on each edit.

    A broken edit leaves the last good definitions running, and shows its error.
    """
    _serve(source, port, host, workers, executor, paused=paused, reload=True)


def _serve(
    source: Source,
    port: int,
    host: str,
    workers: int | None,
    executor: str | None,
    *,
    paused: bool,
    reload: bool,
) -> None:
    settings, origin = find_settings(source), named_origin(source)
    with closing(_bind(settings, host, port)) as web:
        from headwater.scheduler.daemon import Daemon

        daemon = Daemon(
            settings,
            origin,
            replace=source.replace,
            origin_now=_finder(source),
            workers=workers,
            executor=executor,
            reload=reload,
            paused=paused,
            url=web.url,
            on_start=lambda: _announce(web.url, web.public_url),
            on_commit=partial(log_commit, each_run=reload),
        )
        daemon.begin_loading()
        # Imported before the fork, so that both processes share the time and the memory.
        import headwater.plan
        import headwater.scheduler.upkeep  # noqa: F401  and with it the ledger and the store

        web.start(partial(daemon.report, "web"))
        with printing():
            daemon.serve()


def _finder(source: Source) -> Callable[[], Origin | None]:
    """The shell may have come here by a link, which a deploy points at the next release."""
    entered, linked = os.environ.get("PWD", ""), False
    with suppress(OSError):
        linked = (
            os.path.isabs(entered) and entered != os.getcwd() and os.path.samefile(entered, ".")
        )

    def find() -> Origin | None:
        try:
            if linked:
                os.chdir(entered)
            return named_origin(source)
        except OSError as error:
            raise UsageError(f"The server's working directory is gone ({error}).") from None

    return find


def _bind(settings: Settings, host: str, port: int) -> WebProcess:
    try:
        return WebProcess(settings, host, port)
    except UsageError as error:
        from headwater.ledger import Ledger, LockHeld

        # If this project's own scheduler has the port, another port would not help.
        if error.field == "port" and Ledger.exists(settings.db_url):
            with Ledger.open(settings.db_url) as ledger:
                holder = None if ledger.shared else ledger.holder()
            if holder and holder.role == "scheduler":
                raise LockHeld(holder) from None
        raise


def _announce(url: str, public_url: str) -> None:
    behind = f", and listens on {url}" if public_url else ""
    say("Headwater is at ", Styled(public_url or url, "bold"), behind)
    sys.stdout.flush()
