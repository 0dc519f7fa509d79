"""Running totals and frozen periods under random faults."""

from dataclasses import replace

from headwater.model import commands
from tests.faults import designs as plans
from tests.faults.harness import Harness
from tests.faults.model import Model

DAY_SECONDS = 86400


def with_more_days(random, designs):
    """Give periods to about half of the jobs that could have them."""
    for design in designs.values():
        new = designs | {design.name: replace(design, scheme="daily")}
        plain = not design.scheme and design.mode not in ("all", "any", "each")
        if plain and random.random() < 0.4 and plans.fit(new):
            designs = new
    return designs


class Cascading(Harness):
    """The model takes the period before as one more parent, and that is all the judge it needs."""

    feature = "cascades"

    def prepare(self):
        super().prepare()
        self.model.designs = {
            name: replace(design, previous=True, past=True)
            if design.scheme == "daily" and self.random.random() < 0.6
            else design
            for name, design in with_more_days(self.random, self.model.designs).items()
        }

    def disturb(self):
        totals = [design for design in self.model.designs.values() if design.previous]
        if totals and self.random.random() < 0.1:
            self.world += 1
            self.update("x", "")  # so that the period comes out changed
            self.send(commands.Trigger(self.random.choice(totals).name, plans.day(0)))
        else:
            super().disturb()


class FrozenModel(Model):
    """While the clock jumps about, a period near its `freeze_after` may be frozen or not."""

    def __init__(self, *given):
        super().__init__(*given)
        self.by_hand = {}  # by slot. None: it was thawed when it may or may not have aged
        self.empty = set()  # the slots that have been complete with no data, which takes no run

    def committed(self, changes):
        self.empty.update((s.job, s.key) for s in changes.slots if s.empty)
        super().committed(changes)

    def is_aged(self, name, key, now):
        design = self.designs.get(name)
        if not (design and design.freezes):
            return False
        return now >= plans.FIRST.timestamp() + (plans.day_number(key) + 2) * DAY_SECONDS

    def is_frozen(self, name, key):
        aged = self.is_aged(name, key, self.clock()) and (name, key) in self.last_success
        return bool(self.by_hand.get((name, key), aged))

    def may_be_frozen(self, name, key):
        self.latest = max(self.latest, self.clock())
        built = any((name, key) in each for each in (self.heads, self.last_success, self.empty))
        aged = self.is_aged(name, key, self.latest) and built
        by_hand = self.by_hand.get((name, key))
        return aged if by_hand is None else by_hand

    def obeyed(self, command):
        super().obeyed(command)
        if isinstance(command, commands.SetFrozen):
            design = self.designs[command.job]
            for key in plans.due_keys(design.scheme, plans.START + DAY_SECONDS):
                if command.first <= key <= command.last:
                    self._decide((command.job, key), command.frozen)

    def _decide(self, slot, frozen):
        """A period that is thawed before its `freeze_after` still freezes then."""
        if frozen or self.is_aged(*slot, self.clock()):
            self.by_hand[slot] = frozen
        elif self.is_aged(*slot, self.latest):
            self.by_hand[slot] = None
        else:
            self.by_hand.pop(slot, None)

    def _check_reason(self, run):
        assert not self.is_frozen(run.job, run.key), f"run {run.id} began in a frozen slot: {run}"
        super()._check_reason(run)


class Freezing(Harness):
    feature = "frozen"
    judge = FrozenModel

    def prepare(self):
        super().prepare()
        self.model.designs = {
            name: replace(design, freezes=design.scheme == "daily" and self.random.random() < 0.3)
            for name, design in with_more_days(self.random, self.model.designs).items()
        }

    def disturb(self):
        random = self.random
        designs = [design for design in self.model.designs.values() if design.scheme]
        if not designs or random.random() > 0.15:
            return super().disturb()
        design = random.choice(designs)
        keys = plans.due_keys(design.scheme, min(self.now, plans.START))
        ends = sorted(random.choices(keys, k=2))
        return self.send(commands.SetFrozen(design.name, random.random() < 0.65, *ends))

    def check_shown(self, outlook):
        """A frozen slot that lacks a correction must say so."""
        super().check_shown(outlook)
        model = self.model
        for design in (each for each in model.designs.values() if each.scheme):
            keys = model.keys(design)
            frozen = outlook.frozen(design.name, keys)
            for key in keys:
                slot = design.name, key
                assert model.is_frozen(*slot) <= (key in frozen), f"{slot} is not shown as frozen"
                assert (key in frozen) <= model.may_be_frozen(*slot), f"{slot} is shown as frozen"
                if frozen.get(key) is False and outlook.status(*slot).state == "fresh":
                    parents = [p for p in model.parents(design, key) if p[1] and p in model.heads]
                    model.recompute(design, key, model.heads[slot], parents, whole=False)

    def heal(self):
        self.faulty = False
        self.advance(max(plans.START + 2500 - self.now, 70))  # the day that freezes has done so
        for design in (each for each in self.model.designs.values() if each.scheme):
            keys = plans.due_keys(design.scheme, self.now)
            self.send(commands.SetFrozen(design.name, False, keys[0], keys[-1]))
        super().heal()
