"""Random projects with failing models and tests, judged by what is in the warehouse afterwards.

Every relation has one row with the generation of the source that it derives from. `raw.faults`
says which tests fail and which models break. SEEDS=20 tries more projects.
"""

import os
from random import Random

import pytest

import headwater as hw
from tests.dbt.shop import EPHEMERAL, TABLE, source

SOURCE = "raw.feed"


class Design:
    def __init__(self, random):
        self.parents, self.kinds = {SOURCE: []}, {SOURCE: "source"}
        for number in range(14):
            name, earlier = f"m{number}", list(self.parents)
            self.parents[name] = random.sample(earlier, min(random.choice([1, 1, 2]), len(earlier)))
            self.kinds[name] = random.choice(["table"] * 4 + ["view"] * 2 + ["ephemeral"])
        self.assets = [name for name, kind in self.kinds.items() if kind in ("table", "view")]
        self.tables = [name for name in self.assets if self.kinds[name] == "table"]
        self.tests = {f"t{n}": random.sample(self.assets, 1 + n % 2) for n in range(5)}
        self.tests["on_source"] = [SOURCE]
        inlined = [name for name, kind in self.kinds.items() if kind == "ephemeral"]
        self.tests |= {f"on_{name}": [name] for name in inlined}

    def above(self, name):
        return {each for parent in self.parents[name] for each in (parent, *self.above(parent))}

    def files(self):
        def read(name):
            return "{{ source('raw', 'feed') }}" if name == SOURCE else f"{{{{ ref('{name}') }}}}"

        def fault(name):
            return f"(select count(*) from raw.faults where name = '{name}') > 0"

        files = {"models/sources.yml": {"sources": [source("feed")]}}
        for name, parents in list(self.parents.items())[1:]:
            config = {"table": TABLE, "view": "", "ephemeral": EPHEMERAL}[self.kinds[name]]
            value = f"least({', '.join(f'(select g from {read(p)})' for p in parents)})"
            if name in self.tables:
                value = f"case when {fault(name)} then error('broken {name}') else {value} end"
            files[f"models/{name}.sql"] = f"{config} select {value} as g"
        for name, reads in self.tests.items():
            comment = " ".join(f"-- {read(each)}\n" for each in reads)
            files[f"tests/{name}.sql"] = f"{comment} select 1 where {fault(name)}"
        return files

    def judge(self, sim, shop, generation, faults):
        rows = shop.sql(*(f"select g from {name}" for name in self.tables))
        held = {name: g for name, ((g,),) in zip(self.tables, rows, strict=True)}
        tested = {
            name
            for test in faults & self.tests.keys()
            for name in self.tests[test]
            if not any(name in self.above(other) for other in self.tests[test])
        }
        bad = tested | (faults - self.tests.keys())
        for name in self.assets:
            state, clean = sim.status(name).state, not bad & {name, *self.above(name)}
            assert (state == "fresh") == clean, (name, state, faults, sim.status(name).why)
            if name in held and clean:
                assert held[name] == generation, name
            elif name in held and bad & self.above(name):
                assert held[name] < generation, f"{name} was built on bad data: {faults}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
def test_fresh_is_what_dbt_built_from_data_that_passed(shop, seed):
    design = Design(random := Random(seed))
    shop.write(design.files())
    tables = "create table raw.feed as select 0 as g", "create table raw.faults (name text)"
    shop.sql("create schema raw", *tables)
    with hw.Simulation([shop.project()]) as sim:
        sim.advance("10m")
        design.judge(sim, shop, 0, set())
        faults = {random.choice(["t1", "t3"]), random.choice(design.tables[2:])}
        faults.add(random.choice([t for t in design.tests if t != "on_source"]))
        for generation, faulty in enumerate([faults, {"on_source"}, set()], 1):
            noted = (f"insert into raw.faults values ('{name}')" for name in faulty)
            shop.sql(f"update raw.feed set g = {generation}", "delete from raw.faults", *noted)
            sim.update(SOURCE)
            sim.advance("10m")
            design.judge(sim, shop, generation, faulty)
