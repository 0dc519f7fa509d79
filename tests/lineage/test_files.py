"""Paths and URLs, and the findings that follow from them."""

import inspect
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import headwater as hw
from headwater.model.records import Value
from headwater.model.work import Input
from tests.lineage.worker import Worker, both_ways, found


def put(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("x")
    return Path(path)


@pytest.mark.parametrize(
    "uri",
    ["data/a b.csv", "./data/", "{cwd}/data", "file://{cwd}/data/a%20b.csv", "data/*.csv", "link"],
)
def test_a_file_is_matched_however_its_asset_is_spelt(uri):
    put("data/a b.csv")
    os.symlink("data", "link")
    asset = hw.Asset("orders", uri=uri.format(cwd=os.getcwd()))
    both_ways("read", lambda: Path("data/../data/a b.csv").read_text(), asset)


@pytest.mark.parametrize(
    "write",
    [
        lambda: Path("data/out").write_text("x"),
        lambda: open("data/out", "a").close(),
        lambda: open(b"data/out", "w+b").close(),
        lambda: os.close(os.open("data/out", os.O_WRONLY | os.O_CREAT)),
        lambda: os.replace(put("elsewhere"), "data/out"),
        lambda: shutil.copy(put("elsewhere"), "data/out"),
    ],
)
def test_writes(write):
    put("data/out")
    both_ways("write", write, hw.Asset("orders", uri="data/out"))


def test_a_read_through_a_link_is_matched():
    os.symlink(put("data/a.csv"), "shortcut.csv")
    both_ways("read", lambda: Path("shortcut.csv").read_text(), hw.Asset("orders", uri="data"))


def test_an_asset_named_by_its_uri_or_by_its_watcher_is_matched():
    file = put("drop/a.csv").absolute()
    both_ways("read", lambda: file.read_text(), hw.Asset(file.as_uri()))
    both_ways("read", lambda: file.read_text(), hw.Asset("drop", watch=hw.watch.Files("drop")))


def test_a_finding_gives_the_line_and_the_declaration():
    file = put("orders.csv")
    with Worker(hw.Asset("orders", uri="orders.csv")).watch() as watching:
        _, line = file.read_text(), inspect.currentframe().f_lineno
    (finding,) = watching.observation(True).findings
    assert finding.location == f"{__file__}:{line}"
    assert finding.fix == 'Add reads=["orders"] to job.'


def test_a_fix_never_gives_an_argument_twice():
    files = [put(f"{name}.csv") for name in "abc"]
    assets = [hw.Asset(name, uri=f"{name}.csv") for name in "abc"]

    def fixes(touch, **declared):
        seen = Worker(*assets, **declared).run(lambda: list(map(touch, files)))
        return {finding.fix for finding in seen.findings}

    assert fixes(Path.read_text) == {'Add reads=["a", "b", "c"] to job.'}
    assert fixes(Path.read_text, reads=["a"]) == {'Add "b", "c" to the reads= list of job.'}
    written = fixes(lambda file: file.write_text(""), writes=["a", "b"])
    assert written == {'Add "c" to the writes= list of job.'}


def test_a_neighbour_with_a_longer_name_is_not_the_asset():
    observation = Worker(hw.Asset("orders", uri="orders")).run(put("orders_old/a.csv").read_text)
    assert found(observation) == []
    assert observation.unnamed_reads == (os.path.abspath("orders_old/a.csv"),)


def test_the_innermost_asset_is_charged_unless_an_outer_one_is_declared():
    read = put("lake/orders/a.csv").read_text
    assets = hw.Asset("lake", uri="lake"), hw.Asset("orders", uri="lake/orders")
    assert found(Worker(*assets).run(read)) == [("undeclared_read", "orders")]
    assert found(Worker(*assets, reads=["lake"]).run(read)) == []


def test_code_configuration_and_the_store_are_ignored_even_inside_an_asset():
    files = [put(name) for name in ("helper.py", "settings.yaml", "q.sql", ".headwater/store/1")]
    observation = Worker(hw.Asset("all", uri=".")).run(lambda: [f.read_text() for f in files])
    assert (observation.reads, observation.unnamed_reads) == ((), ())


def test_a_configuration_file_that_is_itself_an_asset_counts():
    file = put("rates.yaml")
    both_ways("read", lambda: file.read_text(), hw.Asset("rates", uri="rates.yaml"))


def test_temporary_files_are_not_kept():
    def scratch():
        with tempfile.NamedTemporaryFile(dir=".") as file:
            Path(file.name).read_text()

    def body():
        scratch()
        put("scratch.csv").unlink()
        put("kept.csv")

    observation = Worker().run(body)
    assert observation.unnamed_reads == ()
    assert observation.unnamed_writes == (os.path.abspath("kept.csv"),)
    assert found(Worker(hw.Asset("here", uri=".")).run(scratch)) == []


def test_reading_what_one_writes_is_no_finding():
    worker = Worker(hw.Asset("orders", uri="orders.csv"), writes=["orders"])
    assert found(worker.run(lambda: put("orders.csv").read_text())) == []


def test_the_assets_of_a_condition_may_be_read_and_need_not_be():
    orders = hw.Asset("orders", uri="orders.csv")
    assert found(Worker(orders, schedule=[orders]).run(lambda: None)) == []
    assert found(Worker(orders, schedule=[orders]).run(put("orders.csv").read_text)) == []


def test_a_job_can_give_its_word():
    assets = hw.Asset("a", uri="s3://lake/a"), hw.Asset("b.c"), hw.Asset("d", uri="d.csv")
    with Worker(*assets, reads=["d"]).watch() as watching:
        watching.record("read", "s3a://lake/a/part-1", None)
        watching.record("write", "b.c", None)
        watching.record("read", "d", None)
        watching.record("read", "sftp://me:hunter2@example.com/in?token=hunter2", None)
    observation = watching.observation(True)
    assert found(observation) == [("undeclared_read", "a"), ("undeclared_write", "b.c")]
    assert observation.unnamed_reads == ("sftp://example.com/in",)


class TestUnusedRead:
    def worker(self, uri="data/orders"):
        return Worker(hw.Asset("orders", uri=uri), reads=["orders"])

    def test_is_found(self):
        assert found(self.worker().run(lambda: None)) == [("unused_read", "orders")]

    @pytest.mark.parametrize("uri", [None, "s3://lake/orders", "postgres://db/shop/public/orders"])
    def test_is_not_claimed_of_a_place_that_we_may_not_see(self, uri):
        assert found(self.worker(uri).run(lambda: None)) == []

    @pytest.mark.parametrize(
        "body",
        [
            lambda: subprocess.run([sys.executable, "-S", "-c", ""], check=True),
            lambda: os.listdir("data/orders"),
            lambda: list(Path("data").glob("*")),
        ],
    )
    def test_is_not_claimed_after_what_may_have_been_a_read(self, body):
        put("data/orders/a.csv")
        assert found(self.worker().run(body)) == []

    def test_is_not_claimed_of_a_stored_value(self):
        inputs = {"orders": Input("orders", {"": Value("1", "json", 1, "")})}
        observation = self.worker().run(lambda: None, inputs=inputs)
        assert (found(observation), observation.reads) == ([], ("orders",))

    def test_is_not_claimed_of_a_step_that_may_have_cached_it(self):
        worker = self.worker()
        worker.run(put("data/orders/a.csv").read_text)
        assert found(worker.run(lambda: None)) == []

    def test_is_not_claimed_of_an_attempt_that_stopped_early(self):
        with self.worker().watch() as watching:
            pass
        assert watching.observation(False) is None


DAYS = hw.Daily("2026-01-01")
REGIONS = hw.Keys(["eu", "us"])


@pytest.mark.parametrize(
    ("partitions", "uri", "path", "key"),
    [
        (DAYS, "d", "d/dt=2026-03-08/a.csv", "2026-03-08"),
        (DAYS, "d", "d/sales_20260308.csv", "2026-03-08"),
        (DAYS, "d", "d/year=2026/month=3/day=8/a.csv", "2026-03-08"),
        (DAYS, "d", "d/2026/03/08/a.csv", "2026-03-08"),
        (DAYS, "d/on-{partition}.csv", "d/on-2026-03-08.csv", "2026-03-08"),
        (DAYS, "d", "d/all.csv", None),
        (DAYS, "d", "d/2026-02-31.csv", None),
        (hw.Monthly("2026-01-01"), "d", "d/2026-03/a.csv", "2026-03"),
        (hw.Hourly("2026-01-01"), "d", "d/dt=2026-03-08/hour=7/a", "2026-03-08T07:00+00:00"),
        (REGIONS, "d", "d/eu.csv", "eu"),
        (hw.Keys(), "d", "d/customer=a%20b/a.csv", "a b"),
        (DAYS * REGIONS, "d", "d/region=us/dt=2026-03-08/a.csv", "2026-03-08|us"),
    ],
)
def test_a_path_shows_its_partition(partitions, uri, path, key):
    observation = Worker(hw.Asset("d", uri=uri, partitions=partitions)).run(put(path).read_text)
    assert observation.findings[0].partitions == ((key,) if key else ())


class TestTooCoarse:
    def worker(self, **options):
        self.eu, self.us = put("sales/region=eu/a.csv"), put("sales/region=us/a.csv")
        return Worker(
            hw.Asset("sales", uri="sales", partitions=REGIONS), reads=["sales"], **options
        )

    def test_a_run_is_wasted_when_it_reads_nothing_that_woke_it(self):
        worker = self.worker()
        wasted = worker.run(self.eu.read_text, ("sales", "us"))
        needed = worker.run(self.eu.read_text, ("sales", "us"), ("sales", "eu"))
        assert found(wasted) == found(needed) == [("too_coarse", "sales")]
        assert (wasted.wasted, needed.wasted) == (True, False)
        assert 'partitions=hw.Keys(["eu"])' in wasted.findings[0].fix

    def test_reading_several_or_searching_the_whole_is_fine(self):
        worker = self.worker()
        assert found(worker.run(lambda: self.eu.read_text() + self.us.read_text())) == []
        assert found(worker.run(lambda: (os.listdir("sales"), self.eu.read_text()))) == []

    def test_listing_the_one_partition_does_not_hide_it(self):
        worker = self.worker()
        observation = worker.run(lambda: [f.read_text() for f in self.eu.parent.iterdir()])
        assert found(observation) == [("too_coarse", "sales")]

    def test_a_partitioned_reader_is_fine(self):
        worker = self.worker(partitions=REGIONS)
        assert found(worker.run(self.eu.read_text, partition="eu")) == []

    def test_a_step_that_follows_its_events_is_fine_until_it_does_not(self):
        worker = self.worker(takes_context=True)
        assert found(worker.run(self.us.read_text, ("sales", "us"))) == []
        assert worker.run(self.eu.read_text, ("sales", "us")).wasted
        assert found(worker.run(self.eu.read_text, ("sales", "eu"))) == [("too_coarse", "sales")]


@pytest.mark.parametrize(
    ("default", "own", "observed", "fails"),
    [
        ("", None, True, False),
        (" Strict ", None, True, True),
        ("off", None, False, False),
        ("off", "strict", True, True),
        ("strict", "warn", True, False),
        ("strict", "off", False, False),
    ],
)
def test_modes(monkeypatch, default, own, observed, fails):
    monkeypatch.setenv("HEADWATER_LINEAGE", default)
    with Worker(hw.Asset("a", uri="a.csv"), lineage=own).watch() as watching:
        put("a.csv")
    observation = watching.observation(True)
    assert (observation is not None) == observed
    failure = watching.violation(observation)
    assert (failure is not None) == fails
    assert not fails or 'writes=["a"]' in failure.message


def test_strict_mode_does_not_fail_a_step_whose_data_is_right():
    with Worker(hw.Asset("a", uri="a.csv"), reads=["a"], lineage="strict").watch() as watching:
        pass
    observation = watching.observation(True)
    assert found(observation) == [("unused_read", "a")]
    assert watching.violation(observation) is None


def test_a_misspelt_default_is_refused(monkeypatch):
    monkeypatch.setenv("HEADWATER_LINEAGE", "stict")
    with pytest.raises(hw.UsageError, match="warn, strict or off"):
        Worker()
