"""Batches under random faults: a call may die after any member, and so may the scheduler."""

import heapq
from collections import Counter
from random import Random

from msgspec.structs import replace

from headwater.model.graph import Group
from headwater.model.records import Failure, Outcome
from headwater.model.work import Input, Result
from tests.faults.harness import Harness
from tests.faults.model import Model

GROUPS = (Group("one", exclusive=True), Group("two"))
MIXES = (["one"], ["two"], ["one", "one", "two", ""], ["one", ""], [""])  # of the jobs of a seed
seen = Counter()  # how often the seeds came to each case that they are for


class BatchedModel(Model):
    def _check_reason(self, run):
        if not run.after:  # a member that waits for its parents starts before it can gain
            super()._check_reason(run)


class Batching(Harness):
    """Gives jobs of one step a `batch` or a group, and plays the worker that calls them."""

    feature = "batches"
    judge = BatchedModel

    def prepare(self):
        super().prepare()
        self.salt, self.calls = self.random.random(), {}

    def shaped(self, graph, project=""):
        graph = super().shaped(graph, project)

        def batched(job):
            random = Random(f"{self.salt}{job.name}")
            if len(job.steps) > 1 or job.per_update:
                return job
            group = random.choice(Random(self.salt).choice(MIXES))
            step = replace(job.steps[0], exclusive=group if group == "one" else "")
            batch = random.choice([0, 2, 3, 3, 9]) if job.partitions else 0
            return replace(job, steps=(step,), group=group, batch=batch)

        assets = tuple(
            replace(asset, checks=tuple(replace(each, by_group=True) for each in asset.checks))
            for asset in graph.assets
        )
        return replace(graph, jobs=tuple(map(batched, graph.jobs)), assets=assets, groups=GROUPS)

    def start(self, call):
        if not call.members:
            return super().start(call)
        self.check_limits(call)
        for member in call.members:
            self.check_start(member)
        size, made, passed, results = len(call.members), {}, set(), []
        reported = self.random.randrange(size) if self.happens(0.2) else size
        seen["died in mid-call"] += 0 < reported < size
        for member in call.members[:reported]:
            if not passed.issuperset(member.after):
                seen["released"] += 1
                results.append(Result(member.attempt, Outcome.CANCELLED, released=True))
            elif self.happens(0.1):
                results.append(Result(member.attempt, Outcome.FAILED, failure=Failure("error", "")))
            else:
                seen["fed"] += bool(member.after)
                results.append(self.answer(self.as_read(call, member, made)))
                made |= {(each.asset, each.key): each.value for each in results[-1].outputs}
                if not any(v.blocks for each in results[-1].outputs for v in each.verdicts):
                    passed.add(member.run)
        end = Result(call.attempt, Outcome.SUCCEEDED, members=tuple(results[size - 1 :]))
        if reported < size:
            crash = Result(call.attempt, Outcome.FAILED, failure=Failure("crash", "gone"))
            end = self.random.choice([crash, Result(call.attempt, Outcome.LOST)])
        gap = (self.random.uniform(1, 40) if self.faulty else 10.0) / size
        for number, member in enumerate(call.members, 1):
            slot = member.job, member.partition or ""
            for other, until in self.executing.values():
                assert not (other == slot and until > self.now), f"{slot} has two live attempts"
            self.executing[member.attempt] = slot, self.now + gap * min(number, reported + 1)
        for number, result in enumerate(results[: size - 1], 1):
            self.deliver(replace(end, members=(result,), partial=True), gap * number)
        self.deliver(end, gap * min(size, reported + 1))
        for member in (each for each in call.members if each.after and self.happens(0.5)):
            for name in sorted({"x", "y"} & {*self.model.designs[member.job].reads}):
                self.update(name, "")  # news while it waits, which it cannot have read
        self.calls[call.attempt] = call
        return None

    def step(self):
        """A slot that has nothing to absorb must have read its parents' newest versions."""
        super().step()
        planner, heads = self.scheduler.planner, self.model.heads
        for (name, key), head in heads.items():
            design, node = self.model.designs.get(name), planner.topology.jobs.get(name)
            if not (design and node.job.group and design.mode in ("eager", "target")):
                continue
            if self.model.may_be_frozen(name, key) or self.model.is_retired(name, key):
                continue
            if key in planner.state.reviews.all.of(node.outputs[0]):
                continue  # what it made may have yet to be checked and published
            if (slot := planner.state.slot(node, key)).outcome == "succeeded" and not slot.pending:
                # Old periods keep their old unpartitioned inputs.
                parents = (p for p in self.model.parents(design, key) if p in heads)
                reaching = [p for p in parents if p[1] or design.scheme != "daily"]
                self.model.recompute(design, key, head, reaching, whole=False)

    def check_limits(self, call):
        state, jobs = self.scheduler.planner.state, self.scheduler.planner.topology.jobs
        groups = {
            attempt.batch.id if attempt.batch else attempt.id: state.runs[attempt.run].job
            for attempt in state.attempts.values()
        }
        assert len(groups) <= self.workers, "more calls than workers"
        calls = Counter(jobs[name].job.group for name in groups.values())
        assert all(n == 1 for group, n in calls.items() if group.endswith("one")), "not exclusive"
        ranges = {}
        for member in (each for each in call.members if each.partition):
            ranges.setdefault(member.job, []).append(member.partition)
        for name, keys in ranges.items():
            assert keys == sorted(keys) == next(iter(ranges.values()))
            assert len(keys) <= max(jobs[name].job.batch, 1)
            if keys[0][0].isdigit():
                assert int(keys[-1][-2:]) - int(keys[0][-2:]) == len(keys) - 1, f"a gap in {keys}"

    def as_read(self, call, member, made):
        """A member with what the model says that it reads, of the call's inputs and results."""
        design, key = self.model.designs[member.job], member.partition or ""
        needed = set(self.model.parents(design, key))
        needed |= {place for place in made if place[0] in design.reads and not design.scheme}
        state, inputs = self.scheduler.planner.state, {}
        before = {(state.runs[run].job, state.runs[run].key) for run in member.after}
        whole = bool(member.inputs)  # they are its own, and not those of a range
        for given in (member.inputs or call.inputs).values():
            name = given.asset
            parts = {k: v for k, v in given.parts.items() if (name, k) in needed or whole}
            parts |= {k: v for (a, k), v in made.items() if a == name and (a, k) in before & needed}
            inputs[name] = Input(name, parts)
        return replace(member, inputs=inputs)

    def stop(self, attempt):
        if attempt not in self.calls:
            super().stop(attempt)
        elif not self.happens(0.3):
            for member in self.calls[attempt].members:
                self.executing.pop(member.attempt, None)
            self.coming = [each for each in self.coming if each[2].attempt != attempt]
            heapq.heapify(self.coming)
            self.deliver(Result(attempt, Outcome.CANCELLED), 0)
