"""The projects that a server runs, and loading them again."""

import time
from datetime import datetime
from typing import Literal

from msgspec import Struct

from headwater.ledger import Ledger
from headwater.model.access import Signature
from headwater.model.commands import Reload
from headwater.model.deployments import SHOWN_SINGLE, SINGLE, Deployment
from headwater.model.errors import UsageError
from headwater.model.times import parse_duration
from headwater.scheduler.sending import ask
from headwater.service.sending import PATIENCE_SECONDS, accepted
from headwater.service.views.common import moment

_POLL_SECONDS = 0.1

ProjectState = Literal["live", "loading", "failed", "down", "stopped"]


class ProjectView(Struct, frozen=True):
    """`version` and `loaded` are of its last good load, and `error` of a later one that failed.

    If it is `failed`, that version still runs. If it is `down`, none of its steps can.
    """

    name: str
    state: ProjectState
    version: str | None
    loaded: datetime | None
    error: str | None
    path: str | None
    standbys_behind: list[str] = []  # those that do not have this version


def projects(ledger: Ledger) -> list[ProjectView]:
    stored, serving = ledger.deployments(), ledger.activity() is not None
    standbys = ledger.standbys() if ledger.shared else []
    if not stored and (origin := ledger.origin()):  # an earlier release loaded it
        stored = {SINGLE: Deployment(origin)}
    return [
        ProjectView(
            name or SHOWN_SINGLE,
            _state(each) if serving else "stopped",
            each.version or None,
            moment(each.loaded),
            each.error,
            each.origin.target if each.origin else None,
            [f"process {x.pid} on {x.host}" for x in standbys if name in x.lacking],
        )
        for name, each in sorted(stored.items())
    ]


def reload(
    ledger: Ledger, by: Signature, project: str | None = None, timeout: str | None = None
) -> list[ProjectView]:
    """Return the projects concerned once their new code is live, or raise why it is not."""
    name = None if project is None else project.strip()
    if name != by.actor.project:
        by.actor.require_all_projects("admin", "a reload of anything else")
    try:
        timeout_seconds = None if timeout is None else parse_duration(timeout)
    except UsageError as error:
        raise UsageError(str(error), "timeout") from None
    if timeout_seconds == 0:
        raise UsageError("No load takes no time. Give a timeout such as 5m.", "timeout")
    if ledger.activity() is None:
        raise UsageError(
            "No server is running, so there is nothing to reload. `headwater serve` loads the "
            "definitions as it starts."
        )
    command = Reload(name, timeout_seconds, signature=by)
    accepted(
        ask(ledger, command, PATIENCE_SECONDS, lambda: ledger.activity() not in (None, "stuck"))
    )
    if ledger.shared:
        _await_standbys(ledger, timeout_seconds or PATIENCE_SECONDS)
    return [each for each in projects(ledger) if name in (None, "", each.name)]


def _await_standbys(ledger: Ledger, seconds: float) -> None:
    """Until they have read the files too, a deploy must not go on to change or remove them."""
    goal = {name: each.reloads for name, each in ledger.deployments().items() if each.reloads}
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(
        standby.reloads.get(name, 0) < reloads
        for standby in ledger.standbys()
        for name, reloads in goal.items()
    ):
        time.sleep(_POLL_SECONDS)


def _state(deployment: Deployment) -> ProjectState:
    if deployment.loading:
        return "loading"
    if deployment.down:
        return "down"
    return "failed" if deployment.error else "live"
