"""One model's part in a call: whether it needs building, and what has become of it."""

from typing import Any

from headwater.dbt.loaded import Loaded
from headwater.dbt.outline import Node, Test
from headwater.dbt.results import Ending
from headwater.define.examining import CheckResult
from headwater.define.groups import Member
from headwater.define.outputs import Output

_KEPT_IN_PLACE = ("incremental", "snapshot")


class Work:
    def __init__(
        self, project: Loaded, node: Node, members: list[Member], parents: list["Work"]
    ) -> None:
        self.node = node
        self.members = members
        self.parents = parents
        self.tests = project.checks.get(node.id, {})
        self.unbuilt = list(members)
        self.built: dict[Member, Ending | None] = {}  # and not yet reported
        #: By id, the tests that need not run for it.
        self.waived: dict[str, CheckResult] = {}
        events = [event for member in members for event in member.context.events]
        updated = {event.asset for event in events}
        for test in self.tests.values():
            if test.unit and project.has_passed(test):
                self.waived[test.id] = CheckResult(True, "This code has passed it before.")
            elif self.is_guard(test) and any(project.assets[id] in updated for id in test.owners):
                self.waived[test.id] = CheckResult(True, "It was run on the source's update.")
        news = [event.extra for event in events] + [parent.news() for parent in parents]
        only_data = all(member.only_data for member in members)
        #: Its columns may have changed, which the views below must take up.
        self.redefined = any(m.new_code for m in members) or any(n.get("redefined") for n in news)
        self.passes_through = (
            node.materialized == "view"
            and only_data
            and not (self.redefined or node.asks_at_build or node.id in project.always_rebuilt)
            and not (project.drops_views and any(each.get("replaced") for each in news))
            and all(test.id in self.waived for test in self.tests.values() if test.unit)
        )
        in_place = only_data and node.materialized in _KEPT_IN_PLACE
        self.replaces = project.drops_views and not (self.passes_through or in_place)

    def is_guard(self, test: Test) -> bool:
        return self.node.id in test.guards

    def news(self) -> dict[str, Any]:
        """What a view below must know, in this call or a later one."""
        facts = {"redefined": self.redefined, "replaced": self.replaces}
        return {name: True for name, holds in facts.items() if holds}

    def output(self, ending: Ending | None) -> Output:
        extra: dict[str, Any] = {"built": ending is not None, **self.news()}
        if ending is not None and ending.rows is not None:
            extra["rows"] = ending.rows
        return Output(self.node.relation, extra=extra)
