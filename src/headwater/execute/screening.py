"""Take the secrets out of a graph, before it leaves the process that holds the user's code."""

import msgspec
from msgspec.structs import replace

from headwater.execute.redaction import environment_secrets, masked_params, printable, scrub
from headwater.model.graph import Graph
from headwater.model.params import Param, Shape


def without_secrets(graph: Graph) -> Graph:
    """A remark may quote an error of the user's code, and a param's default may be a password."""
    if not (graph.remarks or any(job.params for job in graph.jobs)):
        return graph
    secrets = environment_secrets()
    return replace(
        graph,
        remarks=tuple(
            replace(each, message=scrub(printable(each.message), secrets)) for each in graph.remarks
        ),
        jobs=tuple(
            replace(job, params=tuple(_param(each, secrets) for each in job.params))
            if job.params
            else job
            for job in graph.jobs
        ),
    )


def _param(param: Param, secrets: list[str]) -> Param:
    """A masked default is left out, so that no form can send the mask back as the value."""
    default = param.default
    if default is not msgspec.UNSET:
        named, text = {param.name: default}, msgspec.json.encode(default).decode()
        if masked_params(named) != named or scrub(text, secrets) != text:
            default = msgspec.UNSET
    return replace(param, default=default, shape=_shape(param.shape, secrets))


def _shape(shape: Shape, secrets: list[str]) -> Shape:
    return replace(
        shape,
        parts=tuple(_shape(each, secrets) for each in shape.parts),
        fields=tuple(_param(each, secrets) for each in shape.fields),
    )
