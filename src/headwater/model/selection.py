"""Selections: `name`, `+name`, `name+`, a glob, `tag:x`, `project:x` or a URI, or several."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.names import canonical
from headwater.model.topology import AssetNode, JobNode, Mode, Topology

MAX_TERMS = 10_000
MAX_TERM_LENGTH = 4096

Node = AssetNode | JobNode


class Selection:
    """The union of what each term selects. A term that selects nothing is an error."""

    def __init__(self, topology: Topology, terms: Sequence[str]) -> None:
        self._topology = topology
        self._nodes: set[Node] = set()
        self._matched: set[Node] = set()  # by a term itself, and not by its `+`
        words = [word for term in terms for word in self._words(term)]
        if not words:
            raise UsageError(
                "The selection is empty. Give a name, +name, name+, a glob or tag:x.", "selection"
            )
        if len(words) > MAX_TERMS:
            raise UsageError(
                f"A selection has at most {MAX_TERMS:,} terms. Use a glob or a tag.", "selection"
            )
        self.words = list(dict.fromkeys(words))
        for word in self.words:
            self._nodes |= self._resolve(word)

    @property
    def names(self) -> set[str]:
        """The assets and jobs selected, with what those jobs write."""
        jobs = (node for node in self._nodes if isinstance(node, JobNode))
        written = {asset.name for job in jobs for asset in job.outputs}
        return written | {node.name for node in self._nodes}

    @property
    def jobs(self) -> tuple[str, ...]:
        """The jobs that build the selection, upstream first."""
        found: set[JobNode] = set()
        for node in self._nodes:
            found.update([node] if isinstance(node, JobNode) else node.writers)
        if not found:
            # All are external, and looking one up as a job says what to do instead.
            self._topology.job(min(self.names))
        return tuple(job.name for job in sorted(found, key=lambda job: (job.level, job.name)))

    @property
    def backfilled(self) -> tuple[str, ...]:
        """The same, less each manual job that is not named and whose assets another can make."""
        nodes = [self._topology.jobs[name] for name in self.jobs]
        able = {node for node in nodes if node.mode is not Mode.MANUAL or node in self._matched}

        def is_covered(asset: AssetNode) -> bool:
            return any(each in able and each.scheme == asset.scheme for each in asset.writers)

        return tuple(
            node.name
            for node in nodes
            if node in able or not (node.outputs and all(map(is_covered, node.outputs)))
        )

    def _words(self, term: str) -> list[str]:
        if len(term) > MAX_TERM_LENGTH:
            raise UsageError(
                f"A selection's term has at most {MAX_TERM_LENGTH:,} characters.", "selection"
            )
        # A name may itself hold a comma or a space.
        if self._named(term.strip().strip("+")) or self._named(term):
            return [term.strip()]
        return [word for word in re.split(r"[,\s]+", term) if word]

    def _resolve(self, word: str) -> set[Node]:
        if named := self._named(word):
            self._matched |= named
            return named
        core = word.removeprefix("+").removesuffix("+")
        found = self._named(core) or self._matching(core)
        self._matched |= found
        return (
            found
            | (_reach(found, upstream=True) if word.startswith("+") else set())
            | (_reach(found, upstream=False) if word.endswith("+") else set())
        )

    def _named(self, name: str) -> set[Node]:
        nodes = (self._topology.find_asset(name), self._topology.jobs.get(name.strip()))
        return {node for node in nodes if node is not None}

    def _matching(self, text: str) -> set[Node]:
        assets, jobs = self._topology.assets, self._topology.jobs
        found: set[Node]
        if text.lower().startswith("tag:"):
            tag = text[4:]
            found = {node for node in jobs.values() if tag in node.job.tags}
            if found:
                return found
            tags = {tag for node in jobs.values() for tag in node.job.tags}
            raise NotFoundError(f"No job has the tag {tag!r}.{suggest(tag, tags)}", "selection")
        if text.lower().startswith("project:"):
            return self._of_project(text[8:])
        if not any(mark in text for mark in "*?["):
            hint = suggest(text, [*assets, *jobs])
            raise NotFoundError(f"There is no asset or job {text!r}.{hint}", "selection")
        matches = re.compile(fnmatch.translate(canonical(text))).match
        found = {node for name, node in jobs.items() if matches(name)}
        found |= {
            node
            for name, node in assets.items()
            if matches(name) or ("://" in text and matches(canonical(node.asset.uri or "")))
        }
        if not found:
            raise NotFoundError(f"No asset or job matches {text!r}.", "selection")
        return found

    def _of_project(self, name: str) -> set[Node]:
        """Its jobs, and the external assets that it watches or checks."""
        topology = self._topology
        found: set[Node] = {node for node in topology.order if node.job.project == name}
        for node in (node for node in topology.assets.values() if not node.writers):
            if name in node.asset.watched_by or any(c.project == name for c in node.asset.checks):
                found.add(node)
        if name and found:
            return found
        if projects := sorted({node.job.project for node in topology.order} - {""}):
            hint = suggest(name, projects) or f" The projects are {', '.join(projects)}."
        else:
            hint = " These definitions are a single project, which has no name."
        raise NotFoundError(f"No job is in the project {name!r}.{hint}", "selection")


def _reach(start: Iterable[Node], *, upstream: bool) -> set[Node]:
    found = set(start)
    frontier = list(found)
    while frontier:
        for other in _neighbours(frontier.pop(), upstream):
            if other not in found:
                found.add(other)
                frontier.append(other)
    return found


def _neighbours(node: Node, upstream: bool) -> Sequence[Node]:
    if isinstance(node, JobNode):
        return [arrow.asset for arrow in node.inputs] if upstream else node.outputs
    return node.writers if upstream else [arrow.reader for arrow in node.readers]
