"""The cost of starting, and of one decision, as the graph grows."""

import time
from random import Random
from statistics import median

from benchmarks.figures import Figure
from benchmarks.rig import memory_megabytes, project
from benchmarks.served import get, served
from headwater.define.loading import load
from headwater.model.commands import NewUpdate, RecordUpdates
from headwater.model.graph import Origin
from headwater.model.records import Outcome
from headwater.model.work import Result
from headwater.simulate.pretending import pretend
from headwater.simulate.scratch import Scratch
from headwater.simulate.world import World

LAYERS = 20
UPDATES = 200
# The first layer is external. Each other asset is eager and reads three of the layer above.
DEFINITIONS = """
from random import Random

random, width = Random(1), {size} // {layers}
feeds = [hw.Asset(f"a0_{{n}}") for n in range(width)]
assets = [
    hw.asset(name=f"a{{layer}}_{{n}}", reads=[f"a{{layer - 1}}_{{p}}" for p in above])(lambda: None)
    for layer in range(1, {layers})
    for n in range(width)
    for above in [random.sample(range(width), 3)]
]
"""


def decision_milliseconds(size: int) -> float:
    """Build the graph, then time the planner from an update to the attempts that it starts."""
    with project(DEFINITIONS.format(size=size, layers=LAYERS)) as folder:
        definitions = load(Origin("file", str(folder / "definitions.py"), str(folder)))
    topology, feeds = definitions.topology, [f"a0_{n}" for n in range(size // LAYERS)]
    world = World(Scratch(), definitions.graph, 0.0, size, lambda a: (pretend(topology, a), 1.0))
    world.apply(RecordUpdates(tuple(map(NewUpdate, feeds))))
    world.run_until(1000.0)
    planner, times = world.scheduler.planner, []
    assert planner.state.counters.run == len(topology.jobs)
    read = [name for name in feeds if topology.assets[name].readers]
    for name in Random(2).choices(read, k=UPDATES):
        began = time.perf_counter()
        planner.apply(RecordUpdates((NewUpdate(name),)))
        starts, _ = planner.decide(0.0)
        planner.state.take_changes()
        times.append(time.perf_counter() - began)
        assert starts
        for run, attempt in starts:  # they skip, so that the next update meets a graph at rest
            planner.finish(Result(attempt.id, Outcome.SKIPPED))
            assert not run.live
        planner.decide(0.0)
    return 1000 * median(times)


def measure() -> list[Figure]:
    with project(DEFINITIONS.format(size=100_000, layers=LAYERS)) as folder:
        began = time.perf_counter()
        with served(folder) as port:
            seconds = time.perf_counter() - began
            assert get(port, "/")[0] == 200  # or the web server may not hold the graph yet
            first_page, memory = time.perf_counter() - began, memory_megabytes()
    small, large = decision_milliseconds(1000), decision_milliseconds(100_000)
    return [
        Figure("100,000 assets: load and start", seconds, "s", 10),
        Figure("The same, to the first page", first_page, "s"),
        Figure("Summed PSS after that page", memory, "MB", 1000),
        Figure("Decision for one update among 1,000 assets", small, "ms"),
        Figure("Decision for one update among 100,000 assets", large, "ms", min(1, 2 * small)),
    ]
