"""Whether someone may use a route, asked before a page shows the button for it.

It has no rule of its own: the route declares the role, and the planner judges the project.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace
from starlette.routing import compile_path

from headwater.model import commands
from headwater.model.access import Actor, Signature
from headwater.model.commands import Command
from headwater.model.errors import HeadwaterError
from headwater.service import Service
from headwater.web import api
from headwater.web.shapes import terms


def may(service: Service, actor: Actor, url: str, fields: Mapping[str, Any]) -> bool:
    """Whether a POST of these fields would get past the actor's role and project."""
    endpoint, named = _endpoint(url)
    if not actor.has(endpoint.role):
        return False
    if not actor.project or endpoint.role == "viewer":
        return True
    given = {**fields, **named}
    if endpoint.handler is api.reload:  # the one command that the planner does not judge
        return given.get("project") == actor.project
    try:
        command = _command(service, endpoint, given, Signature(actor))
        with service.read() as reading:
            reading.outlook.authorise(command)
    except HeadwaterError:
        return False
    return True


@cache
def _patterns() -> list[tuple[re.Pattern[str], api.Endpoint]]:
    posts = (each for each in api.ENDPOINTS if each.method == "POST")
    return [(compile_path(api.PREFIX + each.path)[0], each) for each in posts]


def _endpoint(url: str) -> tuple[api.Endpoint, dict[str, str]]:
    for pattern, endpoint in _patterns():
        if found := pattern.match(url):
            return endpoint, found.groupdict()
    raise LookupError(f"No route takes a POST to {url}")


def _command(
    service: Service, endpoint: api.Endpoint, given: Mapping[str, Any], by: Signature
) -> Command:
    """Return a command that concerns the same work as the one that the route would send."""
    if "id" in given and endpoint.path.startswith("/runs/"):
        return commands.RetryRun(int(given["id"]), signature=by)
    if endpoint.handler is api.rerun_failed:
        return replace(service.requests.rerun_command(int(given["id"])), signature=by)
    if "id" in given and endpoint.path.startswith("/requests/"):
        return commands.SteerRequest(int(given["id"]), "cancel", signature=by)
    if "selection" in endpoint.shape.__struct_fields__ and given.get("selection"):
        chosen = service.select(terms(given["selection"]))
        jobs = chosen.backfilled if endpoint.handler is api.start_backfill else chosen.jobs
        return commands.Build(jobs, signature=by)
    name = given.get("job") or given.get("asset") or given.get("name")
    if not name or endpoint.handler in (api.forget_name, api.create_token, api.revoke_token):
        return commands.Build(signature=by)  # which concerns every project
    if endpoint.handler in (api.retire_key, api.reinstate_key):
        return commands.SetRetired(name, "", True, signature=by)
    return commands.Mark(name, signature=by)
