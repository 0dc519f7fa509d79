"""The OpenAPI description, derived from the endpoints' own annotations."""

import re
from functools import cache
from typing import Any

import msgspec

from headwater.model.release import RELEASE
from headwater.service.views.assets import Download
from headwater.web.api import ENDPOINTS, PREFIX, Endpoint
from headwater.web.door import SESSION_COOKIE
from headwater.web.wire import Problem

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
# What is not JSON from an endpoint: path, id, summary and media type.
_OTHERS = (
    (f"{PREFIX}/events", "follow_changes", "A `change` event per change.", "text/event-stream"),
    (f"{PREFIX}/openapi.json", "describe", "This description.", "application/json"),
    ("/health", "health", "200 once scheduling, else 503. Needs no token.", "application/json"),
    ("/metrics", "metrics", "Metrics for Prometheus.", "text/plain"),
)


@cache
def description() -> Json:
    bodies = [endpoint.shape for endpoint in ENDPOINTS if _has_body(endpoint)]
    answers = [endpoint.answer for endpoint in ENDPOINTS]
    types = [Problem, *bodies, *answers]
    found, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for endpoint in ENDPOINTS:
        path = PREFIX + endpoint.path.replace(":path", "")
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    for path, name, summary, media_type in _OTHERS:
        responses = {"200": {"description": summary, "content": {media_type: {}}}}
        paths[path] = {"get": {"operationId": name, "summary": summary, "responses": responses}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headwater", "version": RELEASE},
        "paths": paths,
        "security": [{}, {"token": []}, {"session": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
            },
        },
    }


def _has_body(endpoint: Endpoint) -> bool:
    """A command with a name or an id in its path is described as taking the rest in its query."""
    return endpoint.method == "POST" and "{" not in endpoint.path


def _operation(endpoint: Endpoint, schemas: dict[Any, Json]) -> Json:
    def content(shape: object) -> Json:
        return {"content": {"application/json": {"schema": schemas[shape]}}}

    handler = endpoint.handler
    file: Json = {"content": {"application/octet-stream": {}}}
    done = file if endpoint.answer is Download else content(endpoint.answer)
    operation: Json = {
        "operationId": handler.__name__,
        "summary": handler.__doc__,
        "x-role": endpoint.role,
        "responses": {
            "200": {"description": "Done.", **done},
            "default": {"description": "Refused.", **content(Problem)},
        },
    }
    if _has_body(endpoint):
        return operation | {"requestBody": content(endpoint.shape)}
    in_path = re.findall(r"\{(\w+)", endpoint.path)
    parameters = [
        {
            "name": field.encode_name,
            "in": "path" if field.encode_name in in_path else "query",
            "required": field.required,
            "schema": msgspec.json.schema(field.type)
            | ({} if field.default in (msgspec.NODEFAULT, None) else {"default": field.default}),
        }
        for field in msgspec.structs.fields(endpoint.shape)
    ]
    return operation | {"parameters": parameters}
