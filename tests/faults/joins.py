"""Consistent joins under random faults: no run mixes two versions of an ancestor."""

from dataclasses import replace
from itertools import combinations

from headwater.model.reasons import Why
from headwater.model.records import Outcome, RunState
from tests.faults import designs as plans
from tests.faults.harness import Harness
from tests.faults.model import Model

PULLED = ("eager", "target", "downstream")  # the modes of jobs that a join may have rebuilt


def ancestors(designs, name):
    """With the name itself."""
    reads = designs[name].reads if name in designs else ()
    return {name}.union(*(ancestors(designs, each) for each in reads))


def sides(designs, design):
    """The jobs that lie between a join and an ancestor that its inputs share."""
    above = [ancestors(designs, name) for name in design.reads]
    forks = set().union(*(one & other for one, other in combinations(above, 2)))
    between = (name for name in set().union(*above) if name in designs)
    return [designs[name] for name in between if forks & (ancestors(designs, name) - {name})]


class JoinedModel(Model):
    """It knows the two reasons for which a join has a slot run whose inputs are as they were."""

    def __init__(self, *given):
        super().__init__(*given)
        self.under_way = {}  # the slot of each run that has started
        self.written = set()  # the runs whose writing step has succeeded
        self.broken = set()  # the slots whose last run began and did not succeed
        self.overlapped = set()  # the runs beside which a parent may have been half written
        self.torn = set()  # the slots that such a run built

    def committed(self, changes):
        for attempt in changes.attempts:
            if attempt.outcome is Outcome.SUCCEEDED and self.succeeded[attempt.id].outputs:
                self.written.add(attempt.run)
        for run in (each for each in changes.runs if each.started is not None):
            slot = run.job, run.key
            if run.live:
                self.under_way[run.id] = slot
                continue
            self.under_way.pop(run.id, None)
            if run.state is RunState.SUCCEEDED:
                self.broken.discard(slot)
                (self.torn.add if run.id in self.overlapped else self.torn.discard)(slot)
            else:
                self.broken.add(slot)
        writing = self.broken | {s for id, s in self.under_way.items() if id not in self.written}
        for id, slot in self.under_way.items():
            if any(self.reads(slot, other) for other in writing):
                self.overlapped.add(id)
        super().committed(changes)

    def reads(self, slot, other):
        design = self.designs.get(slot[0])
        if design is None or other[0] not in design.reads:
            return False
        whole = not (design.scheme and self.designs[other[0]].scheme)
        return whole or other in self.parents(design, slot[1])

    def _check_reason(self, run):
        if run.cause.kind is Why.ALIGNED:
            design, side = self.designs[run.job], self.designs[run.cause.name]
            with_a_side = design.consistent and side.mode not in PULLED
            if with_a_side and side in sides(self.designs, design):
                return
            if (run.job, run.key) in self.torn:
                return
        super()._check_reason(run)


class Joining(Harness):
    feature = "joins"
    judge = JoinedModel

    def prepare(self):
        super().prepare()
        random, designs = self.random, self.model.designs
        for name in list(designs)[1:]:
            design, earlier = designs[name], [each for each in designs if each < name]
            if not sides(designs, design) and design.mode in PULLED:
                reads = tuple(dict.fromkeys((*design.reads, random.choice(earlier))))
                new = designs | {name: replace(design, reads=reads)}
                designs = new if plans.fit(new) else designs
            if sides(designs, designs[name]) and random.random() < 0.7 and design.mode != "each":
                designs = designs | {name: replace(designs[name], consistent=True)}
        self.model.designs = designs

    def versions_in(self, place, version):
        """What a value derives from, but for a running total's past and a `per_update` job's."""
        found, frontier = set(), [(place, version)]
        while frontier:
            if (entry := frontier.pop()) not in found:
                found.add(entry)
                if (design := self.model.designs.get(entry[0][0])) and design.mode == "each":
                    continue
                read = self.model.contents[entry[1]][1] if entry[1] in self.model.contents else {}
                frontier += [each for each in read.items() if each[0][0] != entry[0][0]]
        return found

    def check_read(self, assignment, read):
        super().check_read(assignment, read)
        design = self.model.designs[assignment.job]
        if not design.consistent:
            return
        through = {name: set() for name in design.reads}
        for place, version in read.items():
            if place[0] in through:
                through[place[0]] |= self.versions_in(place, version)
        for one, other in combinations(through.values(), 2):
            shared = {place for place, _ in one} & {place for place, _ in other}
            versions = {entry for entry in one | other if entry[0] in shared}
            assert len(versions) == len(shared), (
                f"run {assignment.run} mixes {sorted(versions, key=str)}"
            )

    def heal(self):
        """A side with a schedule is never run for a join, so the two may never agree."""
        designs = self.model.designs
        self.model.redefine({
            name: replace(design, consistent=False)
            if any(side.mode not in PULLED for side in sides(designs, design)) else design
            for name, design in designs.items()
        })  # fmt: skip
        self.load()
        super().heal()
