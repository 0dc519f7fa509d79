"""From a project's outline to assets, checks and watchers."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from headwater.dbt.building import build
from headwater.dbt.command import GRACE_SECONDS
from headwater.dbt.loaded import Loaded
from headwater.dbt.neighbours import Neighbours
from headwater.dbt.options import model_options, source_options
from headwater.dbt.outline import Node, Test
from headwater.dbt.polling import DbtSource, Poller
from headwater.define import arguments
from headwater.define.assets import Asset
from headwater.define.checks import check
from headwater.define.context import Context
from headwater.define.decorators import asset
from headwater.define.groups import Group
from headwater.define.location import located
from headwater.define.registry import Definition
from headwater.model.errors import DefinitionError, UsageError

STARTUP = "5s"  # until one has been measured

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_OF_A_CHECK = inspect.signature(lambda context, **compared: None)


class Translation:
    def __init__(self, project: Loaded, name: str, poll: str | None, around: Neighbours) -> None:
        self._project = project
        self._nodes = project.outline.nodes
        self._poll = poll
        self._around = around
        self._pollers: dict[str, Poller] = {}
        self._unannounced: set[str] = set()
        # Two builds could not share a DuckDB file, and one would drop views that the other reads.
        exclusive = project.profile.file is not None or project.drops_views
        self._group = Group(name, partial(build, project), exclusive=exclusive, startup=STARTUP)

    def definitions(self) -> Iterator[Definition]:
        project, tests = self._project, self._project.outline.tests.values()
        read = {id for node in project.by_name.values() for id in node.parents}
        read.update(id for test in tests for id in (*test.owners, *test.parents))
        for node in self._nodes.values():
            if node.kind == "built":
                project.assets[node.id] = node.name
            elif node.id in read or (node.kind == "source" and not node.parents):
                with _blaming(node):
                    yield from self._external(node, self._poll if node.id in read else None)
        for node in project.by_name.values():
            with _blaming(node):
                yield self._model(node)
        owned: dict[str, list[Test]] = {}
        for test in tests:
            for id in test.owners:
                owned.setdefault(id, []).append(test)
            # An update to a source is checked as it comes. Without any, its readers must ask.
            inlined = any(self._nodes[id].kind == "ephemeral" for id in test.inputs)
            if inlined or not test.owners or self._unannounced.intersection(test.owners):
                for id in test.guards:
                    owned.setdefault(id, []).append(test)
        for id, its in owned.items():
            uses = Counter(test.name for test in its)
            names = [t.name if uses[t.name] == 1 else t.id.split(".", 1)[1] for t in its]
            project.checks[id] = dict(zip(names, its, strict=True))
            yield from (self._check(id, name) for name in names)

    def _external(self, node: Node, poll: str | None) -> Iterator[Asset]:
        project, around = self._project, self._around
        options = source_options(node) if node.kind == "source" else {}
        elsewhere = around.model_at(node)
        found = options.pop("asset", None) or around.find(node)
        if found is None and elsewhere not in project.by_name:
            found = elsewhere
        name = project.assets[node.id] = node.name if found is None else arguments.name(found)
        if name != node.name and node.name in around.named:
            raise DefinitionError(
                f"The dbt source {node.name!r} is the asset {name!r}, which has its table. "
                "Use that name here.",
                around.named[node.name],
            )
        every = options.pop("poll", poll if node.sql and found is None else None)
        if every:
            if not node.sql:
                raise UsageError("poll needs the source to have a loaded_at_field or query.")
            poller = self._pollers.setdefault(str(every), Poller(project))
            poller.sources.append(node)
            options["watch"] = DbtSource(poller, node, every)
        elif found is None:
            self._unannounced.add(node.id)
        if found is None or options or node.description or node.tags:
            # Readers wait for a first poll, or its update would have them built a second time.
            made = Asset(name, present=found is None and not every, **options)
            made._description, made._details, made._tags = _summary(node), _details(node), node.tags
            yield made

    def _model(self, node: Node) -> Definition:
        project, options = self._project, model_options(node)
        if not options.pop("pass_through"):
            project.always_rebuilt.add(node.id)
        options.setdefault("grace", f"{GRACE_SECONDS:g}s")
        reads = [project.assets[id] for id in node.parents]
        reads += arguments.several(options.pop("reads", None))
        made = asset(
            _bound,
            name=node.name,
            reads=list(dict.fromkeys(map(arguments.name, reads))),
            tags=[*node.tags, *arguments.several(options.pop("tags", None))],
            description=_summary(node),
            code_version=f"{node.version}{options.pop('code_version', '')}",
            **options,
        )
        fields = made._options.job
        fields["sql"], fields["details"] = node.sql, _details(node)
        fields["news_looks_back"] = "partitions" in fields
        if reads or node.materialized == "seed":
            fields["outside"] = tuple(
                project.assets[id] for id in node.parents if id in self._unannounced
            )
        return self._group.add(made)

    def _check(self, id: str, name: str) -> Definition:
        project, test = self._project, self._project.checks[id][name]
        # A closure's bytecode would go into the check's version, and a new Python rerun them all.
        function = partial(project.check, id, name)
        vars(function)["__signature__"] = _OF_A_CHECK  # working it out is a third of a load
        # If it fails, it runs again when another table that it compares with has changed.
        above = project.outline.is_above
        others = [project.assets[o] for o in test.parents if o != id and not above(o, id)]
        with located(test.location):
            made = check(
                project.assets[id],
                name=name,
                severity="error" if test.blocks else "warn",
                reads={f"other_{place}": other for place, other in enumerate(others)},
                code_version=test.version,
            )(function)
        return self._group.add(made)


def _summary(node: Node) -> str:
    return " ".join(_PARAGRAPH_BREAK.split(node.description)[0].split())


def _details(node: Node) -> str:
    return "".join(_PARAGRAPH_BREAK.split(node.description, maxsplit=1)[1:])


def _bound(context: Context) -> None:
    """The group builds a model. This only asks that each has a context, with its events."""


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        with located(node.location):
            yield
    except (UsageError, DefinitionError) as error:
        if isinstance(error, DefinitionError) and error.location not in ("", node.location):
            raise
        problem = re.sub(r"^[@\w.]+: ", "", getattr(error, "message", str(error)))
        raise DefinitionError(
            f"In meta.headwater of {node.name}: {problem}", node.location
        ) from None
