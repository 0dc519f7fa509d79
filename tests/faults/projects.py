"""The same seeds with the jobs dealt out to projects, which reload and lose workers one by one."""

from collections import Counter

import headwater as hw
from headwater.define.loading import collect
from headwater.model.facts import Worker, Workforce
from headwater.model.merging import admit
from headwater.model.recoding import new_versions
from tests.faults import designs as plans
from tests.faults.harness import Harness

NAMES = ("north", "south", "west")


def project_of(job):
    return NAMES[int(job[1:]) % len(NAMES)]


def own_graph(designs, project, *extra):
    """Only the first project says how the external assets are partitioned."""
    externals = [hw.Asset(n, partitions=plans.SCHEMES[s]) for n, s in plans.EXTERNALS.items()]
    jobs = [plans.job_of(designs, d) for d in designs.values() if project_of(d.name) == project]
    return collect([*jobs, *extra, *(externals if project == NAMES[0] else ())], partial=True).graph


class Workspace(Harness):
    soak_as = "projects"

    def boot(self):
        if self.writer is None:
            self.good = {}
            self.down = set()
            self.limits = {
                name: self.random.choice([1, 2]) for name in self.random.sample(NAMES, 1)
            }
            assert not self.offer({name: own_graph(self.model.designs, name) for name in NAMES})
        super().boot()

    def workforce(self):
        up = tuple(name for name in NAMES if name not in self.down)
        broken = [Worker(name, projects=(name,), problem="no Python.") for name in self.down]
        return Workforce((Worker("w", self.workers, projects=up), *broken), limits=self.limits)

    def offer(self, graphs):
        admitted = admit(self.good, graphs)
        self.good, self.graph = admitted.graphs, admitted.topology.graph
        return admitted.refused

    def reload(self):
        before = self.model.designs
        designs = plans.edited(self.random, before)
        [project] = {project_of(name) for name in designs if designs[name] != before[name]}
        if self.random.random() < 0.3:
            taken = next(name for name in designs if project_of(name) != project)
            thief = hw.task(name=taken)
            graph = self.graph
            assert self.offer({project: own_graph(designs, project, thief(lambda: None))})
            assert self.graph == graph
            return
        self.model.designs = designs
        graph = own_graph(designs, project)
        versions = new_versions(self.good[project], graph)
        assert not self.offer({project: graph})
        if versions is None:
            self.scheduler.load(self.graph, None, self)
        else:
            self.scheduler.planner.recode(versions)

    def disturb(self):
        roll = self.random.random()
        if roll < 0.1:
            self.reload()
        elif roll < 0.2:
            self.down = set(self.random.sample(NAMES, self.random.choice([0, 1, 1, 2])))
            self.scheduler.post(self.workforce())
        else:
            super().disturb()

    def start(self, assignment):
        state, project = self.scheduler.planner.state, project_of(assignment.job)
        busy = Counter(project_of(state.runs[each.run].job) for each in state.attempts.values())
        assert project not in self.down, f"{project} has no workers"
        assert busy[project] <= self.limits.get(project, self.workers), f"{project} is over"
        super().start(assignment)

    def heal(self):
        self.down, self.limits = set(), {}
        self.faulty = False
        self.scheduler.post(self.workforce())
        super().heal()
