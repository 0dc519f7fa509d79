"""Seeds in which the graph itself changes, and some partitions fail whenever they are tried.

Schemes change and change back, inputs and windows are edited, a second writer comes and goes, and
jobs leave and return. After each disturbance, whatever is shown as fresh is judged.
"""

from dataclasses import replace

from headwater.model import commands
from headwater.model.records import Failure, Outcome
from headwater.model.work import Result
from tests.faults import designs as plans
from tests.faults.harness import Harness

CONDITIONS = ("all", "any", "each")  # they promise to lose no update, which an edit could


class Reshaping(Harness):
    feature = "reshaping"
    looks_every = 1

    def prepare(self):
        super().prepare()
        self.original = dict(self.model.designs)
        self.away = {}
        self.broken = {
            (design.name, self.random.choice(plans.due_keys(design.scheme, self.now)))
            for design in self.original.values()
            if design.scheme and self.random.random() < 0.5
        }

    def answer(self, assignment):
        if (assignment.job, assignment.partition) in self.broken:
            return Result(assignment.attempt, Outcome.FAILED, failure=Failure("error", "broken"))
        return super().answer(assignment)

    def disturb(self):
        random, designs = self.random, self.model.designs
        design = random.choice(list(designs.values()))
        key = random.choice(plans.due_keys(design.scheme, self.now))
        roll = random.random()
        if roll < 0.3:
            self.redefine(self.edited(design))
        elif roll < 0.4 and key:
            self.broken ^= {(design.name, key)}
            self.send(commands.Backfill((design.name,)))
        elif roll < 0.6 and design.shared:
            self.send(commands.Trigger(plans.second_writer(design.name), key or None))
        else:
            super().disturb()

    def edited(self, design):
        random, designs, name = self.random, self.model.designs, design.name
        if self.away and random.random() < 0.5:
            return self.with_absent_jobs()
        readers = [each for each in (designs | self.away).values() if name in each.reads]
        if any(each.mode in CONDITIONS for each in (design, *readers)):
            return designs
        above = [*plans.EXTERNALS, *(each for each in designs if each < name)]
        for _ in range(20):
            first = self.original[name]
            edit = random.choice([
                {"scheme": random.choice(list(plans.SCHEMES))},
                {"scheme": first.scheme, "reads": first.reads, "window": first.window},
                {"window": random.choice([0, 1, 2])},
                {"reads": design.reads[1:]},
                {"reads": tuple(dict.fromkeys((*design.reads[1:], random.choice(above))))},
                {"shared": not design.shared},
                None,
            ])  # fmt: skip
            if edit is None and not readers and len(designs) > 1:
                self.away[name] = design
                return {each: designs[each] for each in designs if each != name}
            new = designs | {name: replace(design, **edit or {})}
            if new != designs and plans.fit(new) and plans.fit(new | self.away):
                return new
        return designs

    def with_absent_jobs(self):
        away, self.away = self.away, {}
        return dict(sorted((self.model.designs | away).items()))

    def redefine(self, designs):
        self.model.redefine(designs)
        self.load()

    def heal(self):
        self.faulty, self.broken = False, set()
        designs = self.with_absent_jobs()
        self.redefine({name: replace(each, shared=False) for name, each in designs.items()})
        super().heal()
        self.check_shown(self.outlook())
        # History that an edit has made stale waits for a person.
        for design in self.model.designs.values():
            if design.scheme:
                self.send(commands.Backfill((design.name,)))
            elif design.mode in ("manual", "all", "any"):
                self.send(commands.Build((design.name,)))
            self.advance(300)
        self.settle()
