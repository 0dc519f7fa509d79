"""A project as it was loaded, which is what its jobs and checks run against."""

import contextlib
import math
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from headwater.dbt.command import Invocation
from headwater.dbt.inputs import digest
from headwater.dbt.outline import Node, Test
from headwater.dbt.parsing import Parsed
from headwater.dbt.results import Ending, Listener
from headwater.dbt.settings import DbtError
from headwater.define.context import Context
from headwater.define.examining import CheckResult

# On these, replacing a relation drops the views that read it.
_CASCADING = ("postgres", "redshift", "greenplum", "alloydb")
_SELECT = ("--no-write-json", "--indirect-selection", "empty", "--select")
_ALL_BUT = (*_SELECT, "fqn:*", "--exclude", "config.materialized:ephemeral")


def edited_since(each: Node | Test) -> DbtError:
    return DbtError(
        f"{each.name} has changed since the project was loaded, so dbt would run other code than "
        "Headwater knows. Load the definitions again; `headwater dev` does so by itself."
    )


class Loaded:
    def __init__(self, parsed: Parsed) -> None:
        self.outline = parsed.outline
        self.profile = parsed.profile
        self.drops_views = parsed.profile.adapter in _CASCADING
        self.by_name = {n.name: n for n in self.outline.nodes.values() if n.kind == "built"}
        #: By a node's id: the name of its asset, and its tests by their names as checks.
        self.assets: dict[str, str] = {}
        self.checks: dict[str, dict[str, Test]] = {}
        self.always_rebuilt: set[str] = set()  # views that do not pass a change through
        self.examined: set[str] = set()  # assets with checks that the build does not run
        self._latest = parsed
        self._passes = parsed.settings.workshop() / "passed"
        self._attempt: object = None
        self._verdicts: dict[str, CheckResult] = {}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.by_name.values():
            for parent in node.parents:
                found.setdefault(parent, []).append(node)
        return found

    def on_disk(self) -> Parsed:
        """Return the project as dbt would find it now."""
        self._latest = self._latest.now()
        return self._latest

    def invocation(self) -> Invocation:
        return self._latest.invocation()

    def selecting(self, chosen: Iterable[Node | Test]) -> list[str]:
        """dbt tries each selector on every node, so name what is left out if that is less."""
        outline, wanted = self._latest.outline, {each.id: each.selector for each in chosen}
        nodes = (n for n in outline.nodes.values() if n.kind not in ("source", "ephemeral"))
        everything: list[Node | Test] = [*nodes, *outline.tests.values()]
        rest = {each.selector: None for each in everything if each.id not in wanted}
        if len(rest) < len(wanted) and rest.keys().isdisjoint(wanted.values()):
            return [*_ALL_BUT, *rest]
        return [*_SELECT, *dict.fromkeys(wanted.values())]

    def is_edited(self, each: Node | Test) -> bool:
        """Whether it differed at the last look, from what was loaded."""
        outline = self._latest.outline
        now = outline.tests.get(each.id) or outline.nodes.get(each.id)
        return now is None or (now.version, now.selector) != (each.version, each.selector)

    def note(self, test: Test, ending: Ending) -> None:
        """Keep when a test last passed, for every process of this machine."""
        mark = self._mark(test)
        with contextlib.suppress(OSError):
            if ending.status != "pass":
                mark.unlink()
            else:
                self._passes.mkdir(exist_ok=True)
                mark.touch()

    def has_passed(self, test: Test, after: float = 0.0) -> bool:
        with contextlib.suppress(OSError):
            return os.path.getmtime(self._mark(test)) > after
        return False

    def check(self, id: str, name: str, context: Context, **compared: object) -> CheckResult:
        """Run a test outside a build. The first of an attempt runs all that its node has."""
        test = self.checks[id][name]
        # A test reads the whole table, so one pass serves each partition written before it.
        written = max((event.time.timestamp() for event in context.events), default=math.inf)
        sliced = context.partition and self.outline.nodes[id].kind == "built"
        if sliced and self.has_passed(test, written):
            return CheckResult(True)
        attempt = id, context.run_id, context.attempt, context.now, context.partition
        if attempt != self._attempt or name not in self._verdicts:
            self._attempt, self._verdicts = attempt, self._test(self.checks[id])
        return self._verdicts.pop(name)

    def _mark(self, test: Test) -> Path:
        models = [self.outline.nodes[id].version for id in test.guards if test.unit]
        return self._passes / digest(test.id, test.version, models)

    def _test(self, tests: dict[str, Test]) -> dict[str, CheckResult]:
        endings: dict[str, Ending] = {}
        try:
            with self.on_disk().invocation() as invocation:
                listener = Listener(invocation.clean, lambda _, t: print(t), endings.__setitem__)
                if same := [test for test in tests.values() if not self.is_edited(test)]:
                    invocation.run(["test", *self.selecting(same)], listener)
            problem = invocation.failure()
        except DbtError as error:
            problem = error
        verdicts = {}
        for name, test in tests.items():
            if (ending := endings.get(test.id)) and ending.status != "skipped":
                self.note(test, ending)
                verdicts[name] = ending.verdict(test)
            else:
                why = edited_since(test) if self.is_edited(test) else problem
                verdicts[name] = CheckResult(False, f"It did not run. {why}")
        return verdicts
