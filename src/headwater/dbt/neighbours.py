"""What the other definitions say of a dbt project's sources."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from headwater.dbt.outline import Node
from headwater.define.assets import Asset, Named
from headwater.define.checks import Check
from headwater.define.compiler import mentioned_by, written_by
from headwater.define.dag import DAG, Task
from headwater.define.decorators import AssetFunction
from headwater.lineage.catalog import Catalog, Table
from headwater.model import graph
from headwater.model.errors import UsageError
from headwater.model.names import canonical
from headwater.model.topology import Topology


class Neighbours:
    def __init__(self, others: Iterable[object], models: Iterable[Node]) -> None:
        #: The assets that they write or declare, and so announce the changes of.
        self.known: dict[str, graph.Asset] = {}
        self.named: dict[str, str] = {}  # every name that they use, and where
        self.checked: set[str] = set()
        self._models = {_folded(node): node.name for node in models}
        self._model_names = set(self._models.values())
        for each in others:
            used: list[Any] = [each]
            if isinstance(each, Check):
                self.checked.add(_name(each._asset))
                used = list(each._declares())
            elif isinstance(each, AssetFunction | Task | DAG):
                used += mentioned_by(each)
                for name in (canonical(w) for w in written_by(each) if isinstance(w, str)):
                    self.known.setdefault(name, graph.Asset(name))
            for asset in used:
                if isinstance(asset, str | Named):
                    self.named[_name(asset)] = getattr(each, "location", "")
                if isinstance(asset, Named) and (asset.uri or asset.name not in self.known):
                    self.known[asset.name] = graph.Asset(asset.name, asset.uri)
                if isinstance(asset, Asset) and asset._watchers:
                    watches = tuple(spec.describe() for spec in asset._watchers)
                    self.known[asset.name] = graph.Asset(asset.name, asset.uri, watches=watches)

    def find(self, node: Node) -> str | None:
        """Return the asset that has a source's name, or else its relation."""
        if node.name in self.known or node.name in self._model_names:
            return node.name
        found = set(self._tables.called(Table(*node.table))) - self._model_names
        # With a URI and a name of its own, an asset may be known by both.
        found -= {canonical(a.uri) for a in self.known.values() if a.uri and a.uri != a.name}
        if len(found) > 1:
            raise UsageError(
                f"{' and '.join(map(repr, sorted(found)))} each name its table. "
                "Say which it is with asset:."
            )
        return next(iter(found), None)

    def model_at(self, node: Node) -> str | None:
        return self._models.get(_folded(node))

    @cached_property
    def _tables(self) -> Catalog:
        """Lineage already knows the ways to spell a table."""
        return Catalog(Topology(graph.Graph(assets=tuple(self.known.values()))), ())


def _name(asset: str | Named) -> str:
    return canonical(asset) if isinstance(asset, str) else asset.name


def _folded(node: Node) -> tuple[str, ...]:
    return tuple(part.casefold() for part in node.table)
