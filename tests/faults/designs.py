"""Random graphs, described in plain terms that the model can follow without Headwater's help."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import headwater as hw
from headwater.define.loading import collect

FIRST = datetime(2026, 3, 5, tzinfo=UTC)
START = datetime(2026, 3, 8, 23, 20, tzinfo=UTC).timestamp()  # a day falls due during each seed
KEYS = ("eu", "us")
LONGEST_LAG_SECONDS = 1200
SCHEMES = {"": None, "daily": hw.Daily("2026-03-05"), "keys": hw.Keys(KEYS)}
EXTERNALS = {"x": "", "y": "", "xd": "daily", "xk": "keys"}


@dataclass(frozen=True)
class Design:
    name: str
    scheme: str
    mode: str  # eager, target, downstream, cron, all, any, each or manual
    reads: tuple[str, ...]
    window: int  # days before its own that it reads of daily inputs
    lag_seconds: int
    retries: int
    steps: int
    past: bool
    code: int = 0
    shared: bool = False  # a manual task writes its asset too
    previous: bool = False  # it reads `Previous()`
    freezes: bool = False  # a day after a period falls due
    consistent: bool = False


def random_designs(random):
    designs, schemes = {}, dict(EXTERNALS)
    for number in range(random.randint(3, 9)):
        scheme = random.choice(["", "", "", "daily", "daily", "keys"])
        fitting = [n for n, s in schemes.items() if not (s and scheme) or s == scheme]
        reads = tuple(random.sample(fitting, min(random.choice([0, 1, 1, 2, 2, 3]), len(fitting))))
        modes = ["eager"] * 6 + ["target"] * 3 + ["downstream", "cron", "manual"]
        mode = random.choice(modes + (["all", "any", "each"] if reads and not scheme else []))
        design = Design(
            f"j{number}", scheme, mode, reads,
            window=random.choice([0, 0, 2]) if scheme == "daily" else 0,
            lag_seconds=random.choice([600, 900, LONGEST_LAG_SECONDS]),
            retries=random.choice([0, 1]),
            steps=random.choice([1, 1, 2]),
            past=scheme == "daily" and random.random() < 0.15,
        )  # fmt: skip
        designs[design.name], schemes[design.name] = design, scheme
    return designs


def edited(random, designs, name=None):
    """New code for one job, and sometimes another way of running it."""
    design = designs[name] if name else random.choice(list(designs.values()))
    mode = design.mode
    if mode in ("eager", "target", "cron") and random.random() < 0.4:
        mode = random.choice(["eager", "target", "cron"])
    return designs | {design.name: replace(design, code=design.code + 1, mode=mode)}


def fit(designs):
    """Whether all that each job reads is there, with partitions that map to its own."""
    for design in designs.values():
        if not all(name in designs or name in EXTERNALS for name in design.reads):
            return False
        theirs = {scheme_of(designs, name) for name in design.reads}
        if design.scheme and not theirs <= {"", design.scheme}:
            return False
        if design.scheme != "daily" and (design.past or design.window or design.previous):
            return False
    return True


def second_writer(name):
    return f"{name}_too"


def scheme_of(designs, name):
    return designs[name].scheme if name in designs else EXTERNALS[name]


def due_keys(scheme, now):
    if scheme != "daily":
        return list(KEYS) if scheme else [""]
    return [day(n) for n in range(int((now - FIRST.timestamp()) // 86400))]


def day(number):
    return (FIRST + timedelta(days=number)).date().isoformat()


def day_number(key):
    return (date.fromisoformat(key) - FIRST.date()).days


def graph_of(designs):
    externals = [hw.Asset(name, partitions=SCHEMES[scheme]) for name, scheme in EXTERNALS.items()]
    jobs = [job_of(designs, design) for design in designs.values()]
    for design in (each for each in designs.values() if each.shared):
        options = {"writes": [design.name], "partitions": SCHEMES[design.scheme]}
        jobs.append(hw.task(name=second_writer(design.name), schedule="manual", **options)(_idle))
    return collect([*externals, *jobs]).graph


def job_of(designs, design):
    inputs = [hw.Asset(name) for name in design.reads]
    options = {
        "eager": dict,
        "target": lambda: {"max_lag": timedelta(seconds=design.lag_seconds)},
        "downstream": lambda: {"max_lag": "downstream"},
        "cron": lambda: {"schedule": "*/15 * * * *"},
        "manual": lambda: {"schedule": "manual"},
        "all": lambda: {"schedule": hw.AssetAll(*inputs)},
        "any": lambda: {"schedule": hw.AssetAny(*inputs)},
        "each": lambda: {"schedule": hw.AssetAny(*inputs), "per_update": True},
    }[design.mode]()
    options |= {"partitions": SCHEMES[design.scheme], "code_version": str(design.code)}
    options |= {"consistent": design.consistent, "freeze_after": "1d" if design.freezes else None}
    reads = {
        name: hw.Window(name, -design.window, 0)
        if design.window and scheme_of(designs, name) == "daily"
        else name
        for name in design.reads
    }
    if design.previous:
        reads["before"] = hw.Previous()
    step = {"reads": reads, "retries": design.retries, "expected_duration": "10s"}
    if design.steps == 1:
        return hw.asset(name=design.name, depends_on_past=design.past, **options, **step)(_body)
    with hw.DAG(design.name, depends_on_past=design.past, **options) as dag:
        last = hw.task(name="last", writes=[design.name], **step)(_body)
        hw.task(name="first", retries=design.retries)(lambda: None)() >> last()
    return dag


def _idle():
    raise AssertionError("the harness stands in for every step")


def _body(context, **inputs):
    raise AssertionError("the harness stands in for every step")
