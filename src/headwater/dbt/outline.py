"""A project as Headwater needs it: small enough to cache, and with no credentials."""

from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["built", "ephemeral", "function", "source", "unselected"]


class Microbatch(Struct, frozen=True):
    begin: str
    size: str
    lookback: int


class Node(Struct, frozen=True, omit_defaults=True):
    """A model, seed, snapshot, function or source."""

    id: str
    name: str  # of its asset
    kind: Kind
    selector: str
    location: str
    inputs: tuple[str, ...] = ()  # what dbt knows that it reads
    parents: tuple[str, ...] = ()  # the assets behind those, looking through ephemeral models
    functions: tuple[str, ...] = ()  # which are built with it
    relation: str = ""
    table: tuple[str, str, str] = ("", "", "")  # its name, schema and database
    materialized: str = ""
    version: str = ""
    asks_at_build: bool = False
    microbatch: Microbatch | None = None
    options: Any = None  # as the user wrote them
    tags: tuple[str, ...] = ()
    description: str = ""
    sql: str = ""  # of a source: a query for a text that changes when it has new rows
    file: str = ""  # its package and its path there, which is where dbt puts its compiled code


class Test(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    selector: str
    location: str
    version: str
    blocks: bool
    inputs: tuple[str, ...]
    parents: tuple[str, ...]
    owners: tuple[str, ...]  # the nodes of which it is a check, run once they are built
    #: The models that are not built until it passes: that of a unit test, and the readers of an
    #: ephemeral model or a source.
    guards: tuple[str, ...] = ()
    unit: bool = False


class Outline(Struct, dict=True):
    name: str
    nodes: dict[str, Node]  # by id, each after its inputs and parents
    tests: dict[str, Test]

    def is_above(self, upper: str, lower: str) -> bool:
        """Whether dbt knows that `lower` derives from `upper`."""
        bits, above = self._ancestry
        return bool(above[lower] & bits[upper])

    @cached_property
    def _ancestry(self) -> tuple[dict[str, int], dict[str, int]]:
        """Sets of ancestors are bits of a number, which keeps a deep project cheap."""
        bits = {id: 1 << place for place, id in enumerate(self.nodes)}
        above = dict.fromkeys(self.nodes, 0)
        for id, node in self.nodes.items():
            for each in node.inputs:
                above[id] |= above[each] | bits[each]
        return bits, above
