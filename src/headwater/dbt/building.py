"""One call of a project's group: `dbt build` for its members, each reported as it ends."""

import contextlib
from collections.abc import Iterator
from datetime import UTC
from typing import Any

from headwater.dbt.command import Invocation
from headwater.dbt.loaded import Loaded, edited_since
from headwater.dbt.outline import Node, Test
from headwater.dbt.portions import Portion, next_portion
from headwater.dbt.results import MAX_SQL_LENGTH, Ending, Listener
from headwater.dbt.settings import DbtError
from headwater.dbt.work import Work
from headwater.define.examining import CheckResult
from headwater.define.groups import Call, Member
from headwater.model import compiled
from headwater.model.errors import suggest
from headwater.model.printing import cut

_PARAMS = ("full_refresh",)
_VIEWS = ("view", "materialized_view")
_REFRESHED = ("seed", "incremental")


def build(project: Loaded, call: Call) -> None:
    _Build(project, call).run()


class _Build:
    def __init__(self, project: Loaded, call: Call) -> None:
        self._project = project
        self._full_refresh = _full_refresh(call)
        self._works: dict[str, Work] = {}
        self._users: dict[str, list[Work]] = {}  # by test
        self._endings: dict[str, Ending] = {}  # of tests
        self._lost: set[Member] = set()  # failed, or below one that has
        self._portion = Portion({}, [], [])
        self._running = False
        self._moved = False
        self._failed_hooks: list[str] = []
        by_job: dict[str, Work] = {}
        for job in dict.fromkeys(member.job for member in call.members):
            node, members = project.by_name[job], call.of(job)
            above = dict.fromkeys(parent.job for member in members for parent in member.parents)
            parents = [by_job[name] for name in above if name != job]
            work = by_job[job] = self._works[node.id] = Work(project, node, members, parents)
            work.replaces |= project.drops_views and self._full_refresh
            work.redefined |= self._full_refresh
            for test in work.tests.values():
                self._users.setdefault(test.id, []).append(work)

    def run(self) -> None:
        self._pass_through()
        while self._is_open():
            parsed = self._project.on_disk()
            self._refuse_edited()
            if not self._is_open():
                break
            self._portion = next_portion(self._project, self._works, self._untried)
            with parsed.invocation() as invocation:
                self._invoke(invocation)
        if self._failed_hooks:  # raised last, since dbt builds the models all the same
            raise DbtError(f"dbt says: {self._failed_hooks[0]}")

    def _pass_through(self) -> None:
        """Views with nothing to test are done, once their parents are."""
        for work in self._works.values():
            settled = not any(parent.unbuilt for parent in work.parents)
            if work.passes_through and settled and not self._untried(work):
                self._built(work, dict.fromkeys(work.members))

    def _is_open(self) -> bool:
        for work in self._works.values():
            for member in work.members:
                if not self._lost.isdisjoint(member.parents):
                    self._lost.add(member)
            work.unbuilt = [each for each in work.unbuilt if each not in self._lost]
            work.built = {m: ending for m, ending in work.built.items() if m not in self._lost}
        return any(work.unbuilt or work.built for work in self._works.values())

    def _untried(self, work: Work) -> list[Test]:
        tests = work.tests.values() if work.unbuilt or work.built else ()
        return [t for t in tests if t.id not in self._endings and t.id not in work.waived]

    def _refuse_edited(self) -> None:
        for work in self._works.values():
            code: list[Node | Test] = [work.node] if work.unbuilt else []
            for each in filter(self._project.is_edited, [*code, *self._untried(work)]):
                self._fail(work, [*work.unbuilt, *work.built], str(edited_since(each)), final=True)

    def _invoke(self, invocation: Invocation) -> None:
        works, self._moved = [self._works[id] for id in self._portion.members], False
        models = [work.node for work in works if not work.passes_through]

        def ended(id: str, ending: Ending) -> None:
            if id in self._portion.members and ending.status != "skipped":
                self._log_compiled(invocation, self._works[id].node)
            self._ended(id, ending)

        listener = Listener(invocation.clean, self._log, ended, self._started)
        self._running = True
        for work in works:
            if work.passes_through:
                self._built(work, dict.fromkeys(work.members))
        if models or self._portion.tests:
            selection = self._project.selecting(
                [*models, *self._beside(works), *self._portion.tests]
            )
            invocation.run(["build", *self._flags(), *selection], listener)
        self._running = False
        self._failed_hooks += listener.failed_hooks
        for id, error in listener.unfinished.items():
            self._ended(id, Ending("error", error, 0.0))
        for work in self._works.values():
            self._report(work)
        if invocation.broke:
            raise invocation.failure()
        if not self._moved:
            raise invocation.failure() if invocation.status else DbtError("dbt did not run it.")
        self._hold_below_failures()

    def _flags(self) -> list[str]:
        if self._full_refresh:  # with a range, dbt would drop every period outside it
            return ["--full-refresh"]
        if not (periods := self._portion.periods):
            return []
        start, end = periods[0].start, periods[-1].end
        assert start is not None and end is not None
        times = [f"{each.astimezone(UTC):%Y-%m-%d %H:%M:%S}" for each in (start, end)]
        return ["--event-time-start", times[0], "--event-time-end", times[1]]

    def _beside(self, works: list[Work]) -> Iterator[Node]:
        """Yield the functions that the models call, and the views that would go with them."""
        project, seen = self._project, set()
        for work in works:
            for id in () if work.passes_through else work.node.functions:
                yield project.outline.nodes[id]
        dropping = [work.node for work in works if work.replaces]
        while dropping:
            for view in project.readers.get(dropping.pop().id, ()):
                if view.materialized in _VIEWS and view.id not in seen:
                    seen.add(view.id)
                    dropping.append(view)
                    own = self._works.get(view.id)
                    to_be_built = own and own.unbuilt and not own.passes_through
                    if not (to_be_built or project.is_edited(view)):
                        yield view

    def _started(self, id: str) -> None:
        for member in self._portion.members.get(id, ())[:1]:
            member.start()

    def _log(self, id: str, text: str) -> None:
        works = [self._works[id]] if id in self._works else self._users.get(id, [])
        # A range's lines go to its first period alone, or they would be kept a thousand times.
        firsts = [next((m for m in work.members if m.open), None) for work in works]
        for member in filter(None, firsts):
            member.log(text)
        if not any(firsts):
            print(text)

    def _log_compiled(self, invocation: Invocation, node: Node) -> None:
        # There is no such file for a seed, or for a model whose template failed.
        with contextlib.suppress(OSError):
            sql = (invocation.folder / "compiled" / node.file).read_text("utf-8", "replace")
            self._log(node.id, compiled.logged(cut(invocation.clean(sql), MAX_SQL_LENGTH)))

    def _ended(self, id: str, ending: Ending) -> None:
        if ending.status == "skipped":  # it goes again, unless a parent of its own has failed
            return
        if id in self._users:
            self._endings[id], self._moved = ending, True
            self._project.note(self._project.outline.tests[id], ending)
            for work in self._users[id]:
                self._report(work)
        elif members := self._portion.members.get(id):
            work = self._works[id]
            by_period = members[0].partition and len(ending.periods) == len(members)
            parts = ending.periods if by_period and not self._full_refresh else {}
            endings = {member: parts.get(place, ending) for place, member in enumerate(members)}
            for member, each in endings.items():
                if not each.succeeded:
                    words = each.message if each.status == "error" else ending.message
                    self._fail(work, [member], words + _remedy(work), seconds=each.seconds)
            self._built(work, {m: each for m, each in endings.items() if each.succeeded})

    def _built(self, work: Work, endings: dict[Member, Ending | None]) -> None:
        """A view that passes a change through has no ending."""
        work.built.update({m: each for m, each in endings.items() if m not in self._lost})
        work.unbuilt = [each for each in work.unbuilt if each not in endings]
        self._moved = True
        for member in endings if work.passes_through else ():
            member.log("It is a view and only its data has changed, so it is not rebuilt.")
        self._report(work)

    def _report(self, work: Work) -> None:
        verdicts: dict[str, CheckResult] = {}
        for name, test in work.tests.items():
            if (ending := self._endings.get(test.id)) and test.id not in work.waived:
                verdicts[name] = ending.verdict(test)
                if test.blocks and ending.status in ("fail", "error") and work.is_guard(test):
                    words = f"It was not built, as the test {name} failed: {ending.message}"
                    failed = {name: verdicts[name]}
                    self._fail(work, [*work.unbuilt, *work.built], words, final=True, checks=failed)
            elif test.id in work.waived:
                verdicts[name] = work.waived[test.id]
        # A check in Python runs as part of the report, and may need the file that dbt has open.
        blocked = self._running and work.node.name in self._project.examined
        if not work.built or len(verdicts) < len(work.tests) or blocked:
            return
        if self._is_refused(work):
            self._lost.update(work.built)
        endings = (self._endings.get(test.id) for test in work.tests.values())
        testing = sum(each.seconds for each in endings if each) / len(work.built)
        built, work.built = work.built, {}
        for member, ending in built.items():
            seconds = testing + (ending.seconds if ending else 0.0)
            member.succeed(work.output(ending), checks=verdicts, seconds=seconds)

    def _is_refused(self, work: Work) -> bool:
        blocking = (t for t in work.tests.values() if t.blocks and t.id not in work.waived)
        endings = filter(None, (self._endings.get(test.id) for test in blocking))
        return any(each.status in ("fail", "error") for each in endings)

    def _hold_below_failures(self) -> None:
        """Stop what derives from a failed test by way of models that are not in this call."""
        self._is_open()
        refused = [work.node for work in self._works.values() if self._is_refused(work)]
        for work in self._works.values():
            for node in refused if work.unbuilt else ():
                if self._project.outline.is_above(node.id, work.node.id):
                    words = f"It was not built, as a test of {node.name} failed."
                    self._fail(work, list(work.unbuilt), words, final=True)

    def _fail(self, work: Work, members: list[Member], words: str, **how: Any) -> None:
        self._lost.update(members)
        self._moved |= bool(members)
        work.unbuilt = [each for each in work.unbuilt if each not in self._lost]
        for member in members:
            work.built.pop(member, None)
            member.fail(words, **how)


def _full_refresh(call: Call) -> bool:
    """Other params may be meant for other jobs of the same request."""
    for name, value in call.params.items():
        if name not in _PARAMS and (hint := suggest(name, _PARAMS)):
            raise DbtError(f"A dbt model takes no param {name!r}.{hint}")
        if name in _PARAMS and not isinstance(value, bool):
            raise DbtError(f"{name} must be true or false, not {value!r}.")
    return bool(call.params.get("full_refresh"))


def _remedy(work: Work) -> str:
    if work.node.materialized not in _REFRESHED or not work.redefined:
        return ""
    params = """'{"full_refresh": true}'"""
    return f"\nIf its columns have changed: headwater trigger {work.node.name} --params {params}"
