"""What a loader has to say of a project that it has translated."""

from headwater.define.registry import Definition
from headwater.model import graph
from headwater.model.names import redact


class Remark(Definition):
    """Kept with the graph, and printed by `check`, `dev` and `serve`."""

    def __init__(self, kind: graph.RemarkKind, message: str, location: str = "") -> None:
        super().__init__(location)
        self.compiled = graph.Remark(kind, redact(message), location)
