"""The same seeds with the jobs dealt out to projects, which reload and lose workers one by one."""

import headwater as hw
from headwater.define.loading import collect
from headwater.model import commands
from headwater.model.facts import Worker, Workforce
from headwater.model.merging import admit
from headwater.model.recoding import new_versions
from tests.faults import designs as plans
from tests.faults.harness import Harness

NAMES = ("north", "south", "west")


def project_of(name):
    """External assets, and so their checks, are the first project's."""
    return NAMES[int(name[1]) % len(NAMES) if name.startswith("j") else 0]


def own_graph(designs, project, *extra):
    """Only the first project says how the external assets are partitioned."""
    externals = [hw.Asset(n, partitions=plans.SCHEMES[s]) for n, s in plans.EXTERNALS.items()]
    jobs = [plans.job_of(designs, d) for d in designs.values() if project_of(d.name) == project]
    return collect([*jobs, *extra, *(externals if project == NAMES[0] else ())], partial=True).graph


class Workspace(Harness):
    feature = "projects"

    def prepare(self):
        super().prepare()
        self.good, self.down = {}, set()
        self.limits = {name: self.random.choice([1, 2]) for name in self.random.sample(NAMES, 1)}

    def project_of(self, name):
        return project_of(name)

    def own_graph(self, designs, project, *extra):
        return self.shaped(own_graph(designs, project, *extra), project)

    def define(self):
        assert not self.offer({name: self.own_graph(self.model.designs, name) for name in NAMES})

    def workforce(self):
        up = tuple(name for name in NAMES if name not in self.down)
        broken = [Worker(name, projects=(name,), problem="no Python.") for name in self.down]
        return Workforce((Worker("w", self.workers, projects=up), *broken), limits=self.limits)

    def offer(self, graphs):
        admitted = admit(self.good, graphs)
        self.good, self.graph = admitted.graphs, admitted.topology.graph
        return admitted.refused

    def reload(self, job=None):
        before = self.model.designs
        designs = plans.edited(self.random, before, job)
        [project] = {project_of(name) for name in designs if designs[name] != before[name]}
        if self.random.random() < 0.3:
            taken = next(name for name in designs if project_of(name) != project)
            thief = hw.task(name=taken)
            graph = self.graph
            assert self.offer({project: self.own_graph(designs, project, thief(lambda: None))})
            assert self.graph == graph
            return
        self.model.designs = designs
        graph = self.own_graph(designs, project)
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
        elif roll < 0.26:
            self.backfill_across_projects()
        else:
            super().disturb()

    def backfill_across_projects(self):
        """One of the two often reloads while it is under way."""
        random, names = self.random, list(self.model.designs)
        first = random.choice(names)
        second = random.choice([name for name in names if project_of(name) != project_of(first)])
        force = random.random() < 0.5
        self.send(commands.Backfill((first, second), force=force, concurrency=2))
        if random.random() < 0.7:
            self.advance(random.choice([0, 15]))
            self.reload(random.choice([first, second]))

    def check_start(self, assignment):
        super().check_start(assignment)
        state, project = self.scheduler.planner.state, project_of(assignment.job)
        calls = {
            each.batch.id if each.batch else each.id
            for each in state.attempts.values()
            if project_of(state.runs[each.run].job) == project
        }
        assert project not in self.down, f"{project} has no workers"
        assert len(calls) <= self.limits.get(project, self.workers), f"{project} is over"

    def heal(self):
        self.down, self.limits = set(), {}
        self.faulty = False
        self.scheduler.post(self.workforce())
        super().heal()
