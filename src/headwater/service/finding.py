"""Finding assets and jobs by what people remember of them: a name, a URI, a tag or an owner."""

import heapq
from functools import lru_cache
from typing import NamedTuple

from headwater.model.errors import UsageError
from headwater.model.graph import Job
from headwater.model.names import canonical
from headwater.model.selection import MAX_TERM_LENGTH, Selection
from headwater.model.topology import AssetNode, Topology

MAX_WORDS = 20
_OWNER = "owner="  # begins the tag of an owner, from dbt and Dagster too
_FIELDS = ("tag:", "owner:", "project:", "watch:")


class Entry(NamedTuple):
    """What one asset or job can be found by."""

    uri: str
    tags: tuple[str, ...]
    projects: tuple[str, ...]
    terms: tuple[str, ...]  # such as "tag:core", in lower case
    text: str  # its name, URI and tags, in lower case


class Index:
    """Every word of a search has to match. Letter case does not count."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self.entries = {node.name: _entry(node.name, [node.job], None) for node in topology.order}
        for name, asset in topology.assets.items():
            self.entries[name] = _entry(name, [node.job for node in asset.writers], asset)
        self._terms = {term for entry in self.entries.values() for term in entry.terms}

    def matching(self, text: str, project: str = "") -> set[str]:
        words = _words(text)
        entries = self.entries
        names = [n for n, e in entries.items() if project in e.projects] if project else [*entries]
        for word in words:
            names = self._with_word(names, word)
        # A name may itself hold spaces, or look like a term.
        whole = " ".join(words).casefold()
        if len(words) > 1 or whole.startswith(_FIELDS):
            names += (
                name
                for name, entry in entries.items()
                if whole in name.casefold() and (not project or project in entry.projects)
            )
        return set(names)

    def best(self, text: str, count: int) -> tuple[list[str], int]:
        """The likeliest matches, those by name before others, and how many there are in all."""
        names, exact = self.matching(text), self._topology.find_asset(text)
        start = " ".join(_words(text)).casefold()

        def rank(name: str) -> tuple[bool, bool, int, int, str]:
            place = name.casefold().find(start)
            other = exact is None or name != exact.name
            return other, place < 0, place, len(name) if start else 0, name

        return heapq.nsmallest(count, names, key=rank), len(names)

    def besides_name(self, name: str, text: str) -> list[str]:
        """The URI and the tags by which a search has found something."""
        entry, words = self.entries[name], [word.casefold() for word in _words(text)]
        sought = [
            word.partition(":")[2] if word.startswith(_FIELDS) else word
            for word in words
            if word not in name.casefold()
        ]
        held = any(self._holding([name], word) for word in _words(text))
        return [
            each
            for each in filter(None, (entry.uri, *entry.tags))
            if (held and each == entry.uri) or any(word in each.casefold() for word in sought)
        ]

    def _with_word(self, names: list[str], word: str) -> list[str]:
        entries, folded = self.entries, word.casefold()
        if selected := self._selected(word):
            return [name for name in names if name in selected or folded in entries[name].text]
        if not folded.startswith(_FIELDS):
            found = [name for name in names if folded in entries[name].text]
            return found or self._holding(names, word)
        # A whole term means itself alone, and the start of one means all that it may become.
        terms = {folded} & self._terms or {t for t in self._terms if t.startswith(folded)}
        return [name for name in names if not terms.isdisjoint(entries[name].terms)]

    def _holding(self, names: list[str], place: str) -> list[str]:
        """An error names one file, and the asset is the folder or the table that holds it."""
        if "/" not in place:
            return []
        parts = place.removeprefix("file://").split("/")
        around = {"/".join(parts[:count]) for count in range(2, len(parts) + 1)}
        around |= {f"file://{each}" for each in around}
        return [name for name in names if name in around or self.entries[name].uri in around]

    def _selected(self, word: str) -> set[str]:
        """What `+name`, `name+` or a glob selects, as on the command line."""
        if not (word.startswith("+") or word.endswith("+") or "*" in word):
            return set()
        try:
            return Selection(self._topology, [word]).names
        except UsageError:
            return set()


@lru_cache(maxsize=1)
def index_of(topology: Topology) -> Index:
    return Index(topology)


def _entry(name: str, jobs: list[Job], node: AssetNode | None) -> Entry:
    tags = tuple({tag: None for job in jobs for tag in job.tags})
    projects, uri = [job.project for job in jobs], ""
    terms = [f"tag:{tag}" for tag in tags]
    terms += [f"owner:{tag.removeprefix(_OWNER)}" for tag in tags if tag.startswith(_OWNER)]
    if node is not None:
        asset, uri = node.asset, canonical(node.asset.uri or "")
        terms += [f"watch:{watch.kind}" for watch in asset.watches]
        projects = projects or [*asset.watched_by, *(check.project for check in asset.checks)]
    named = tuple(filter(None, projects))
    terms += [f"project:{project}" for project in named]
    text = "\n".join((name, uri, *tags)).casefold()
    return Entry(uri, tags, named, tuple(map(str.casefold, terms)), text)


def _words(text: str) -> list[str]:
    """A URI or a path may be pasted in any of its spellings."""
    if len(text) > MAX_TERM_LENGTH or len(text.split()) > MAX_WORDS:
        raise UsageError(
            f"A search has at most {MAX_WORDS} words and {MAX_TERM_LENGTH:,} characters.", "find"
        )
    return [
        word if word.endswith("://") else word.rstrip("/") or word
        for word in map(canonical, canonical(text.strip()).split())
    ]
