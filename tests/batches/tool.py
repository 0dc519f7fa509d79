"""A group whose function stands in for a tool such as dbt."""

import headwater as hw
from headwater.define.groups import Group
from tests.support.simulated import job


class Tool:
    """Each member succeeds, unless `acts` has another function for its job."""

    def __init__(self, name="tool", startup="5s", **options):
        self.calls = []
        self.acts = {}
        self.group = Group(name, self.run, startup=startup, **options)

    def job(self, name, *reads, seconds=1, **options):
        return self.group.add(job(name, *reads, seconds=seconds, **options))

    def check(self, asset, name, **options):
        return self.group.add(hw.check(asset, name=name, **options)(lambda: True))

    def run(self, call):
        self.calls.append(
            [f"{m.job}[{m.partition}]" if m.partition else m.job for m in call.members]
        )
        for member in call.members:
            if member.open:
                self.acts.get(member.job, lambda each: each.succeed())(member)

    def take(self):
        calls, self.calls = self.calls, []
        return calls
