"""The graph as names and the arrows between them. An `@asset` and its job are one name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal

from headwater.model.topology import Topology
from headwater.service.declared import Subject
from headwater.service.lineage import UndeclaredArrow

Side = Literal["up", "down"]
SIDES: tuple[Side, Side] = ("up", "down")


class Links:
    def __init__(self, topology: Topology, undeclared: Iterable[UndeclaredArrow]) -> None:
        self.topology = topology
        self.names = sorted({*topology.assets, *(node.name for node in topology.order)})
        #: By side and name, the names at the other end of each arrow, with the arrow's style.
        self._ends: dict[Side, dict[str, dict[str, str]]] = {s: defaultdict(dict) for s in SIDES}
        up, down = self._ends["up"], self._ends["down"]
        arrows = [
            (each.asset, each.job, "undeclared")
            if each.kind == "undeclared_read"
            else (each.job, each.asset, "undeclared")
            for each in undeclared
            if each.asset in topology.assets
        ]
        for node in topology.order:
            arrows += [(arrow.asset.name, node.name, "latest") for arrow in node.latest]
        for node in topology.order:
            arrows += [(arrow.asset.name, node.name, "") for arrow in node.inputs]
            arrows += [(node.name, asset.name, "") for asset in node.outputs]
        for source, target, style in arrows:
            if source != target:
                down[source][target] = up[target][source] = style

    def of(self, name: str, side: Side) -> dict[str, str]:
        return self._ends[side].get(name, {})

    def find(self, text: str) -> str | None:
        """The name that a text stands for, which may be an asset's URI."""
        if asset := self.topology.find_asset(text):
            return asset.name
        node = self.topology.jobs.get(text.strip())
        return node.name if node and node.checks is None else None

    def matching(self, text: str) -> list[str]:
        """The names that hold every word of a text, in any letter case. The closest come first."""
        words, found = text.casefold().split(), self._searchable
        for word in words:
            found = [(name, folded) for name, folded in found if word in folded]
        return sorted((name for name, _ in found), key=len) if words else []

    def subject(self, name: str) -> Subject:
        return Subject.find(self.topology, name)

    @cached_property
    def projects(self) -> list[str]:
        return sorted({node.job.project for node in self.topology.order} - {""})

    @cached_property
    def tag_keys(self) -> list[str]:
        """The keys of tags such as `owner=finance`, and "" if some tags have no key."""
        tags = {tag for node in self.topology.order for tag in node.job.tags}
        return sorted({tag.partition("=")[0] if "=" in tag else "" for tag in tags})

    @cached_property
    def _searchable(self) -> list[tuple[str, str]]:
        uris = {name: node.asset.uri or "" for name, node in self.topology.assets.items()}
        return [(name, f"{name} {uris.get(name, '')}".casefold()) for name in self.names]


@lru_cache(1)
def links_of(topology: Topology, undeclared: tuple[UndeclaredArrow, ...]) -> Links:
    return Links(topology, undeclared)
