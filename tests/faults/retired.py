"""Keys that are retired and reinstated under random faults, at any depth."""

from dataclasses import replace

from headwater.model import commands
from tests.faults import designs as plans
from tests.faults.harness import Harness
from tests.faults.model import Model


class RetiredModel(Model):
    def __init__(self, *given):
        super().__init__(*given)
        self.retired = set()  # names with keys, as people gave them
        self.ever_retired = set()  # the same, with those below

    def is_retired(self, name, key):
        if key not in plans.KEYS:
            return False
        above = self.designs[name].reads if name in self.designs else ()
        return (name, key) in self.retired or any(
            plans.scheme_of(self.designs, each) and self.is_retired(each, key) for each in above
        )

    def obeyed(self, command):
        super().obeyed(command)
        if not isinstance(command, commands.SetRetired):
            return
        place = command.name, command.key
        if not command.retired:
            self.retired.discard(place)
        elif not self.is_retired(*place):
            self.retired.add(place)
        for design in self.designs.values():
            # A roll-up is rebuilt without the key, or with it again.
            self.excused[design.name] += any(
                plans.scheme_of(self.designs, name) == "keys" for name in design.reads
            )
        places = ((name, command.key) for name in self.keyed())
        self.ever_retired.update(each for each in places if self.is_retired(*each))

    def keyed(self):
        names = (*plans.EXTERNALS, *self.designs)
        return [name for name in names if plans.scheme_of(self.designs, name) == "keys"]

    def may_be_dropped(self):
        return {each.id for each in self.updates if (each.asset, each.key) in self.ever_retired}


class Retiring(Harness):
    feature = "retired"
    judge = RetiredModel

    def prepare(self):
        super().prepare()
        designs = self.model.designs
        for design in designs.values():
            new = designs | {design.name: replace(design, scheme="keys")}
            plain = not design.scheme and design.mode not in ("all", "any", "each")
            if plain and self.random.random() < 0.3 and plans.fit(new):
                designs = new
        self.model.designs, self.leaver = designs, self.random.choice(plans.KEYS)

    def disturb(self):
        random, retired = self.random, sorted(self.model.retired)
        roll = random.random()
        if roll < 0.07:
            self.send(commands.SetRetired(random.choice(self.model.keyed()), self.leaver, True))
        elif roll < 0.14 and retired:
            self.send(commands.SetRetired(*random.choice(retired), False))
        else:
            super().disturb()

    def was_edited(self, design):
        """A boundary takes up other keys as it does new code: at its next run."""
        lost_a_key = any(name in design.reads for name, _ in self.model.ever_retired)
        return super().was_edited(design) or (
            lost_a_key and design.mode in ("all", "any", "manual")
        )

    def check_start(self, assignment):
        super().check_start(assignment)
        slot = assignment.job, assignment.partition
        assert not self.model.is_retired(*slot), f"{slot} runs though it is retired"

    def check_shown(self, outlook):
        super().check_shown(outlook)
        for design in (each for each in self.model.designs.values() if each.scheme == "keys"):
            shown = [key for key, _ in outlook.grid(design.name)]
            assert shown == self.model.keys(design), f"the grid of {design.name} has {shown}"
