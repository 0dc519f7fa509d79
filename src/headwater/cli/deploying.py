"""`reload` and `projects`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
)
from headwater.cli.options import NO_ACT, NO_SOURCE, Act, Json, Source
from headwater.cli.origin import find_settings
from headwater.cli.output import Styled, emit_json, note, say, table, warn
from headwater.model.errors import UsageError
from headwater.project.workspace import find_workspace, read_workspace

if TYPE_CHECKING:
    from headwater.service.projects import ProjectView

_COLOURS = {"live": "green", "failed": "red", "down": "red", "loading": "yellow", "stopped": "dim"}


def reload(
    project: Annotated[str | None, Parameter(help="Else all, and the list of them.")] = None,
    /,
    *,
    timeout: Annotated[
        str | None, Parameter(help="Give up on a load after this long; else after 60s.")
    ] = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """Have the server load its definitions again, and return once they are live.

    Running steps finish on the old code. If a load fails this exits 2, and the old code goes on.
    """
    with client_for(source) as client:
        found = client.reload(project, timeout=timeout)
    _warn_of_standbys(found)
    if json:
        emit_json(found)
        return
    for each in found:
        say(f"{each.name} is live, as version {each.version}.")
    if not found:
        say(f"{project} has left the workspace.")


def projects(*, json: Json = False, source: Source = NO_SOURCE) -> None:
    """List the projects, with the version of each and the error of a load that failed."""
    with client_for(source) as client:
        found = client.projects()
        if client.health().scheduler is None and not find_settings(source).url:
            found = sorted(found + _never_loaded(source, found), key=lambda each: each.name)
    _warn_of_standbys(found)
    if json:
        emit_json(found)
    elif found:
        table(
            ("project", "state", "version", "loaded"),
            (
                (p.name, Styled(p.state, _COLOURS[p.state]), p.version or "", words.ago(p.loaded))
                for p in found
            ),
        )
        for each in found:
            if each.error:
                say(f"\n{each.name}: {each.error}")
    else:
        note("No project has been loaded here.")


def _warn_of_standbys(found: "list[ProjectView]") -> None:
    for each in found:
        for standby in each.standbys_behind:
            warn(
                f"The standby {standby} does not have this version of {each.name}, and could not "
                "run it after a takeover. Put the same code on that machine."
            )


def _never_loaded(source: Source, known: "list[ProjectView]") -> "list[ProjectView]":
    from headwater.service.projects import ProjectView

    listed: set[str] = set()
    with contextlib.suppress(UsageError):  # what the ledger knows is shown all the same
        if path := find_workspace(source.workspace):
            listed = set(read_workspace(path).entries) - {each.name for each in known}
    return [ProjectView(name, "stopped", None, None, None, None) for name in listed]
