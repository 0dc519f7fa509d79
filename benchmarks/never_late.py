"""The guarantee on random shapes, and what it costs where pools and workers are short."""

from statistics import mean

from benchmarks.figures import Figure
from benchmarks.layered import Node, lower_bound
from tests.timetable.driver import play
from tests.timetable.judge import unexcused
from tests.timetable.shapes import scenario

SEEDS = 5000
SHAPES = 40  # for each of the other figures
RUNS = 1500  # in each of those, so that the first build and the last pull weigh little
WARM_UP_SHARE = 0.2  # the first build puts every target in step, which flatters sharing


def late_seconds(made, variation: float = 0.0) -> list[float]:
    """For each target, leaving out the first build, failures, pauses and outages."""
    runs = play(made, variation=variation, ask=False).runs
    return [sum(end - start for start, end in spans) for spans in unexcused(made, runs).values()]


def work_over_bound(seed: int, feature: str) -> float:
    """The bound knows nothing of limits, so under them no schedule may be able to reach it."""
    made = scenario(seed, [feature], RUNS)
    nodes = {name: Node(list(job.reads), job.seconds, job.lag) for name, job in made.jobs.items()}
    start = made.seconds * WARM_UP_SHARE
    attempts = play(made, ask=False).attempts
    work = sum(max(min(each.end, made.seconds) - max(each.start, start), 0) for each in attempts)
    return work / (made.seconds - start) / lower_bound(nodes)


def time_on_target(seed: int) -> float:
    made = scenario(seed, ["pool", "few_workers"] if seed % 4 < 2 else ["pool"], RUNS)
    return 1 - mean(late_seconds(made, variation=0.3)) / made.seconds


def measure(seeds: int = SEEDS, shapes: int = SHAPES) -> list[Figure]:
    late = [sum(late_seconds(scenario(seed))) for seed in range(seeds)]
    figures = [
        Figure(f"Of {seeds:,} that can be met, ever late", sum(map(bool, late)), "shapes", 0),
        Figure("Their late time", sum(late), "s", 0),
    ]
    for feature, words in (("pool", "pools"), ("few_workers", "few workers")):
        ratios = [work_over_bound(seed, feature) for seed in range(shapes)]
        figures += [
            Figure(f"Work over the lower bound with {words}, mean", mean(ratios), "x"),
            Figure("The same, worst shape", max(ratios), "x"),
        ]
    held = 100 * mean(map(time_on_target, range(shapes)))
    return [
        *figures,
        Figure("Pools, durations varying by 30%: time on target", held, "%", 99.9, True),
    ]
