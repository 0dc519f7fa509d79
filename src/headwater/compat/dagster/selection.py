"""Dagster's selections of assets."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from headwater.compat.dagster.advice import unsupported
from headwater.compat.dagster.assets import Keyed, SourceAsset, key_of
from headwater.define.location import mistake
from headwater.model.errors import suggest

_QUERY = re.compile(r"(\*|\+*)([^*+:\s]+)(\*|\+*)")
_NATIVE = "Use AssetSelection.all, keys, assets, groups, tag or key_prefixes."


@dataclass(frozen=True)
class AssetGraph:
    assets: dict[str, Keyed]
    parents: dict[str, set[str]]
    children: dict[str, set[str]]


class _OtherSelections(type):
    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"AssetSelection.{name} is not supported. {_NATIVE}")


class AssetSelection(metaclass=_OtherSelections):
    def __init__(self, resolve: Callable[[AssetGraph], set[str]]) -> None:
        self.resolve = resolve

    @staticmethod
    def all(include_sources: bool = False) -> "AssetSelection":
        return _where(lambda each: include_sources or not isinstance(each, SourceAsset))

    @staticmethod
    def assets(*assets: object) -> "AssetSelection":
        keys = [key_of(each) for each in assets]

        def resolve(graph: AssetGraph) -> set[str]:
            moved = {each.original.key: n for n, each in graph.assets.items() if each.original}
            names = {k.name if k.name in graph.parents else moved.get(k, k.name) for k in keys}
            for name in sorted(names - graph.parents.keys()):
                raise mistake(
                    f"The selection names {name!r}, which is not an asset."
                    + suggest(name, graph.parents)
                )
            return names

        return AssetSelection(resolve)

    keys = assets

    @staticmethod
    def groups(*names: str, include_sources: bool = False) -> "AssetSelection":
        def resolve(graph: AssetGraph) -> set[str]:
            groups = {name: each.group_name or "default" for name, each in graph.assets.items()}
            for group in sorted(set(names) - set(groups.values())):
                raise mistake(
                    f"No asset is in the group {group!r}.{suggest(group, groups.values())}"
                )
            return {name for name, group in groups.items() if group in names}

        return AssetSelection(resolve)

    @staticmethod
    def tag(key: str, value: str) -> "AssetSelection":
        return _where(lambda each: each.tags.get(key) == value)

    @staticmethod
    def key_prefixes(*prefixes: object) -> "AssetSelection":
        paths = [key_of(each).path for each in prefixes]
        return _where(lambda each: any(each.key.path[: len(path)] == path for path in paths))

    def upstream(self, depth: int | None = None, include_self: bool = True) -> "AssetSelection":
        return AssetSelection(lambda g: _reach(self.resolve(g), g.parents, depth, include_self))

    def downstream(self, depth: int | None = None, include_self: bool = True) -> "AssetSelection":
        return AssetSelection(lambda g: _reach(self.resolve(g), g.children, depth, include_self))

    def roots(self) -> "AssetSelection":
        return AssetSelection(lambda graph: _ends(self.resolve(graph), graph.children))

    sources = roots

    def sinks(self) -> "AssetSelection":
        return AssetSelection(lambda graph: _ends(self.resolve(graph), graph.parents))

    def __getattr__(self, name: str) -> NoReturn:
        _OtherSelections.__getattr__(AssetSelection, name)

    def required_multi_asset_neighbors(self) -> "AssetSelection":
        return self

    without_checks = required_multi_asset_neighbors

    def __or__(self, other: object) -> "AssetSelection":
        return AssetSelection(lambda graph: self.resolve(graph) | selection(other).resolve(graph))

    def __and__(self, other: object) -> "AssetSelection":
        return AssetSelection(lambda graph: self.resolve(graph) & selection(other).resolve(graph))

    def __sub__(self, other: object) -> "AssetSelection":
        return AssetSelection(lambda graph: self.resolve(graph) - selection(other).resolve(graph))


def selection(given: Any) -> AssetSelection:
    """Read whatever Dagster takes as a selection: one, a query, an asset or a list of those."""
    if isinstance(given, AssetSelection):
        return given
    if given is None or given == "*":
        return AssetSelection.all()
    if isinstance(given, str):
        return _query(given.strip())
    if not isinstance(given, Iterable):
        return AssetSelection.assets(given)
    items = list(given)
    queries = [selection(each) for each in items if isinstance(each, str | AssetSelection)]
    named = AssetSelection.assets(*(e for e in items if not isinstance(e, str | AssetSelection)))
    return AssetSelection(lambda g: named.resolve(g).union(*(q.resolve(g) for q in queries)))


def _query(text: str) -> AssetSelection:
    if group := re.fullmatch(r'group:"?(\w+)"?', text):
        return AssetSelection.groups(group[1])
    if not (query := _QUERY.fullmatch(text)):
        raise unsupported(f"The selection {text!r} is not supported. {_NATIVE}")
    named = AssetSelection.assets(query[2])
    up, down = (None if marks == "*" else len(marks) for marks in (query[1], query[3]))
    return named.upstream(up) | named.downstream(down)


def _where(test: Callable[[Keyed], bool]) -> AssetSelection:
    return AssetSelection(lambda graph: {name for name, each in graph.assets.items() if test(each)})


def _ends(chosen: set[str], arrows: dict[str, set[str]]) -> set[str]:
    """Return those that no other of the chosen leads to."""
    return chosen - _reach({to for name in chosen for to in arrows[name]}, arrows, None, True)


def _reach(
    start: set[str], arrows: dict[str, set[str]], depth: int | None, include_self: bool
) -> set[str]:
    found, frontier = set(start), start
    for _ in range(len(arrows) if depth is None else depth):
        if not (frontier := {other for name in frontier for other in arrows[name]} - found):
            break
        found |= frontier
    return found if include_self else found - start
