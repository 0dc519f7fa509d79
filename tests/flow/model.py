"""Random DAGs in plain terms, and what each run of one must do, worked out without Headwater."""

from dataclasses import dataclass, field

RULES = ("all_succeeded", "all_done", "none_failed", "any_succeeded", "any_failed", "all_failed")
OK, SKIP, FAIL, BLOCK = "succeeded", "skipped", "failed", "not_run"


@dataclass
class Act:
    """What the function of a step or an item does."""

    mended_in: int = 1  # it fails in every run before this one
    flaky: bool = False  # its first call in each run fails, and a retry mends that
    skips: bool = False
    waits: int = 0
    hangs: bool = False  # it fails by waiting past its timeout, and not by raising


@dataclass
class Plan:
    name: str
    after: list[str]
    given: list[str]  # those of `after` whose values it takes
    when: str
    seconds: int
    act: Act
    chosen: list[str] | None = None
    items: list[Act] | None = None
    limit: int | None = None


def random_act(random):
    return Act(
        mended_in=random.choice([1] * 10 + [2, 2, 3]),
        flaky=random.random() < 0.1,
        skips=random.random() < 0.08,
        waits=random.choice([0, 0, 0, 1, 3]),
        hangs=random.random() < 0.3,
    )


def random_plans(random):
    plans = []
    for number in range(random.randint(2, 9)):
        after = [p.name for p in random.sample(plans, min(random.choice([0, 1, 1, 2, 3]), number))]
        given = [name for name in after if random.random() < 0.5]
        when = random.choice(RULES) if random.random() < 0.5 else RULES[0]
        plan = Plan(f"s{number}", after, given, when, random.randint(1, 30), random_act(random))
        if random.random() < 0.25:
            plan.items = [random_act(random) for _ in range(random.choice([0, 1, 3, 6]))]
            plan.limit = random.choice([None, 1, 2])
        plans.append(plan)
    plans[-1].when = random.choice(RULES[1:])  # a DAG with no rule at all is as it was released
    for plan in plans:
        followers = [each.name for each in plans if plan.name in each.after]
        if followers and plan.items is None and random.random() < 0.25:
            plan.chosen = random.sample(followers, random.randint(0, len(followers) - 1))
    return plans


def by_rule(when, ends):
    """None means that it runs."""
    good, skipped = ends.count(OK), ends.count(SKIP)
    bad = len(ends) - good - skipped
    if not ends or when == "all_done":
        return None
    if when == "all_succeeded":
        return None if good == len(ends) else BLOCK if bad else SKIP
    if when == "none_failed":
        return BLOCK if bad else None
    if when == "any_succeeded":
        return None if good else SKIP if skipped == len(ends) else BLOCK
    if when == "any_failed":
        return None if bad else SKIP
    return None if bad == len(ends) else SKIP


@dataclass
class Expected:
    states: dict = field(default_factory=dict)  # by step or item
    values: dict = field(default_factory=dict)
    called: dict = field(default_factory=dict)  # with the values that each was given
    settled: set = field(default_factory=set)  # a retry leaves these alone


def is_passed_over(plans, plan, states):
    def below(name, chosen, passed_over):
        """Whether work that was chosen leads here."""
        after = next(each.after for each in plans if each.name == name)
        if name in chosen:
            return True
        return not passed_over(name) and any(below(each, chosen, passed_over) for each in after)

    for branch in plans:
        if branch.name in plan.after and branch.chosen is not None and states[branch.name] == OK:
            plain = {p.name for p in plans if branch.name in p.after and p.when == RULES[0]}
            if not below(plan.name, branch.chosen, plain.__contains__):
                return True
    return False


def expect(plans, number, before):
    """The run with this number, which retries the one `before` unless it is the first."""
    now = Expected()
    ends = {}  # by step: how it counts for later ones

    def play(name, act, given, may_keep, value):
        if may_keep and before.states.get(name) in (OK, SKIP):
            now.states[name], now.values[name] = before.states[name], before.values.get(name)
            return
        now.called[name] = given
        now.states[name] = FAIL if number < act.mended_in else SKIP if act.skips else OK
        now.values[name] = value if now.states[name] == OK else None

    for plan in plans:
        name, same = plan.name, now.settled.issuperset(plan.after)
        stopped = by_rule(plan.when, [end for each in plan.after for end in ends[each]])
        stopped = SKIP if is_passed_over(plans, plan, now.states) else stopped
        given = {each: now.values.get(each) for each in plan.given}
        ends[name] = []
        if stopped:
            now.states[name] = stopped
        elif plan.items is None:
            play(name, plan.act, given, same, None if plan.chosen is not None else (name, number))
        else:
            items = [f"{name}[{index}]" for index in range(len(plan.items))]
            for item, act in zip(items, plan.items, strict=True):
                play(item, act, given, same, (item, number))
            ends[name] = [now.states[item] for item in items]
            whole = FAIL if FAIL in ends[name] else SKIP if set(ends[name]) == {SKIP} else OK
            now.states[name], now.values[name] = whole, [now.values[item] for item in items]
        ends[name] = ends[name] or [now.states[name]]
        if same and before.states.get(name) in (OK, SKIP):
            now.settled.add(name)
    return now
