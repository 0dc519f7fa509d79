"""Names in groups within groups: by project, then by tag, then by the words that they start with.

A group is divided only when someone looks inside it, so a large graph costs what is in view.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from os.path import commonprefix

from headwater.web.graphs.links import Links

FLAT_NAMES = 40  # a graph of no more is drawn whole
_UNDIVIDED_NAMES = 30
_SMALLEST_GROUP = 4
MAX_MEMBERS = 150  # of one group. More are cut into stretches
_STRETCH = 50
_MOST_STRETCHES = 30
_MOST_HOISTED = 8
_MARKS = "._/:- "
_WORD = re.compile(f"[^{re.escape(_MARKS)}]*[{re.escape(_MARKS)}]+")
_STEM = re.compile(f".*[{re.escape(_MARKS)}]", re.DOTALL)
_PART = re.compile(r".*?(?:[./]|__)")
_DIGITS = re.compile(r"\d+")


class Group:
    """Its `id` stands for it in a URL, and stays the same while other names come and go."""

    def __init__(
        self,
        id: str,
        label: str,
        names: list[str],
        divide: "Callable[[], Sequence[Member]]",
        *,
        wide: bool = False,
    ) -> None:
        self.wide = wide  # it may well hold whole pipelines, from sources to reports
        self.id = id
        self.label = label
        self.names = names
        self._divide = divide

    @cached_property
    def members(self) -> "list[Member]":
        return _in_stretches(self.id, self._divide())


Member = Group | str
Sorter = Callable[[str], tuple[str, str]]  # from a name to the id and the label of its group


def grouped(links: Links, names: list[str], by: str) -> list[Member]:
    """`names` are sorted. `by` is prefix, project, tag, tag:KEY or none."""
    sorters: list[Sorter] = []
    if by != "none" and len(links.projects) > 1:
        sorters.append(partial(_project, links))
    if by.startswith("tag"):
        sorters.append(partial(_tags, links, by[4:]))
    by_prefix = by not in ("none", "project") and len(names) > FLAT_NAMES

    def divide(scope: str, names: list[str], sorters: list[Sorter]) -> Sequence[Member]:
        if not sorters:
            return _by_prefix(scope, "", names) if by_prefix else names
        parts = defaultdict(list)
        for name in names:
            parts[sorters[0](name)].append(name)
        loose, rest = parts.pop(("", ""), []), sorters[1:]
        groups = (
            Group(scope + id, label, part, partial(divide, f"{scope}{id}/", part, rest), wide=True)
            for (id, label), part in sorted(parts.items())
        )
        return [*groups, *divide(scope, loose, rest)]

    return _in_stretches("", divide("", names, sorters))


def fan(id: str, label: str, names: list[str]) -> Group:
    """The many neighbours of one box, each in sight if that can be."""
    few = len(names) <= MAX_MEMBERS
    return Group(id, label, names, lambda: names if few else _by_prefix(f"{id}/", "", names))


def _project(links: Links, name: str) -> tuple[str, str]:
    project = links.subject(name).project
    return (f"project:{project}", project) if project else ("", "")


def _tags(links: Links, key: str, name: str) -> tuple[str, str]:
    """A box can be in one group only, so several tags together make a group of their own."""
    node = links.subject(name).job
    own = node.job.tags if node else ()
    tags = sorted(tag for tag in own if (tag.startswith(f"{key}=") if key else "=" not in tag))
    if not tags:
        return f"untagged:{key}", f"No {key or 'tag'}"
    return f"tag:{'+'.join(tags)}", ", ".join(tag.split("=", 1)[-1] for tag in tags)


def _by_prefix(scope: str, known: str, names: list[str]) -> Sequence[Member]:
    """Divide sorted names at the first word in which they differ. Labels leave out the `known`."""
    if len(names) <= _UNDIVIDED_NAMES:
        return names
    stem = _STEM.match(_shared_start(names))
    members: list[Member] = []
    start = 0
    while start < len(names):
        word = _WORD.match(names[start], stem.end() if stem else 0)
        prefix = names[start][: word.end()] if word else ""
        stop = bisect_right(names, f"{prefix}\U0010ffff", start) if word else start + 1
        part, start = names[start:stop], stop
        if len(part) < _SMALLEST_GROUP:
            members += part
            continue
        # A word that most names start with, such as a database's, tells little.
        if 2 * len(part) > len(names) and len(part) > _UNDIVIDED_NAMES:
            inner = _by_prefix(scope, known, part)
            if len(inner) <= _MOST_HOISTED:
                members += inner
                continue
        # Where all go on alike to the end of a dotted part, the label does too: `google_ads`.
        whole = _PART.match(_shared_start(part), word.start() if word else 0)
        shared = part[0][: whole.end()] if whole else prefix
        label = shared.removeprefix(known).strip(_MARKS) or shared
        members.append(Group(scope + prefix, label, part, partial(_by_prefix, scope, shared, part)))
    return members


def _shared_start(names: list[str]) -> str:
    return commonprefix([names[0], names[-1]])  # noqa: RUF071 (sorted names, and no paths)


def _in_stretches(scope: str, members: Sequence[Member]) -> list[Member]:
    """Cut a long list as an encyclopedia is cut into volumes, with `table_9` before `table_10`."""
    ordered = sorted(members, key=lambda each: _DIGITS.sub(_padded, _label(each)))
    if len(ordered) <= MAX_MEMBERS:
        return ordered
    size = _STRETCH
    while len(ordered) > size * _MOST_STRETCHES:
        size *= 20
    stretches: list[Member] = []
    for start in range(0, len(ordered), size):
        part = ordered[start : start + size]
        names = [n for each in part for n in (each.names if isinstance(each, Group) else [each])]
        label = f"{_label(part[0])} to {_label(part[-1])}"
        stretches.append(Group(f"{scope}~{start // size + 1}", label, names, part.copy))
    return stretches


def _label(member: Member) -> str:
    return member.label if isinstance(member, Group) else member


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)
