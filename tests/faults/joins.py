"""Consistent joins under random faults: no run mixes two versions of an ancestor."""

from dataclasses import replace
from itertools import combinations

from tests.faults import designs as plans
from tests.faults.harness import Harness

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


class Joining(Harness):
    feature = "joins"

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
        """What a value derives from. The periods before a running total do not count."""
        found, frontier = set(), [(place, version)]
        while frontier:
            if (entry := frontier.pop()) not in found:
                found.add(entry)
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
            assert len(versions) == len(shared), f"run {assignment.run} mixes {sorted(versions)}"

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
