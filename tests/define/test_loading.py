import codecs
import importlib
import os
import pickle
import subprocess
import sys

import pytest

import headwater as hw

ORDERS = "@hw.asset\ndef orders(): return 1\n"


def test_generated_and_unnamed_definitions_load(folder):
    folder.write(
        "defs.py",
        """
        def make(name):
            return hw.asset(lambda: 1, name=name)
        listed = [make("a"), (make("b"), {"key": make("c")})]
        listed.append(listed)
        for name in "de":
            make(name)
        with hw.DAG("unnamed"):
            hw.task(lambda: 1, name="step")
        hw.Schedule("@daily", ["a", "b"])
        """,
    )
    definitions = folder.load()
    assert list(definitions.topology.jobs) == ["a", "b", "c", "d", "e", "unnamed"]
    assert definitions.graph.schedules[0].jobs == ("a", "b")


def test_names_and_uris_unify_across_the_files_of_a_folder(folder):
    folder.write("a_reader.py", '@hw.task(reads=["s3a://b/t/_delta_log/"])\ndef report(): ...')
    folder.write("more/writer.py", '@hw.task(writes=["s3://b/t"])\ndef fill(): ...')
    folder.write("z-names.v2.py", 'hw.Asset("table", uri="s3://b/t/"); hw.Asset("s3://b/T")')
    for skipped in ("test_it.py", "tests/x.py", ".hidden/x.py", "env/lib/x.py", "setup.py"):
        folder.write(skipped, "raise SystemExit")
    folder.write("env/pyvenv.cfg", "")
    topology = folder.load(".").topology
    assert sorted(topology.assets) == ["s3://b/T", "table"]
    assert topology.jobs["report"].parents() == [topology.jobs["fill"]]


@pytest.mark.parametrize("origin", [("shop", "module"), ("shop", "file")])
def test_a_package_loads_with_its_submodules_each_once(folder, origin):
    folder.write("shop/__init__.py", "")
    folder.write("shop/raw.py", ORDERS)
    folder.write("shop/deep/__init__.py", "")
    folder.write(
        "shop/deep/sums.py", "from ..raw import orders\n@hw.asset\ndef revenue(orders): ..."
    )
    assert folder.jobs(*origin) == folder.jobs(*origin) == ["orders", "revenue"]


def test_a_file_in_a_package_may_import_a_sibling_either_way(folder):
    folder.write("shop/__init__.py", "")
    raw = folder.write("shop/raw.py", ORDERS)
    defs = folder.write("shop/defs.py", "import raw\nfrom . import raw as same\nassert raw is same")
    definitions = folder.load("shop/defs.py")
    assert list(definitions.topology.jobs) == ["orders"]
    assert {str(raw), str(defs)} <= set(definitions.files)


def test_an_edit_of_equal_size_and_time_is_seen(folder):
    folder.write("defs.py", "from names import NAME\nhw.asset(lambda: 1, name=NAME)")
    for name in ("one", "two"):
        os.utime(folder.write("names.py", f"NAME = {name!r}"), (1e9, 1e9))
        assert folder.jobs() == [name]
        subprocess.run([sys.executable, "-S", "-m", "py_compile", folder.path / "names.py"])


def test_one_projects_modules_do_not_leak_into_the_next(folder):
    for project in ("one", "two"):
        folder.write(f"{project}/late.py", f"VALUE = {project!r}")
        folder.write(f"{project}/defs.py", "@hw.asset\ndef a():\n import late; return late.VALUE")
        assert folder.load(f"{project}/defs.py").bodies["a", "a"].function() == project


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_on_windows_reads_the_same(folder, encoding):
    source = 'import headwater as hw\r\n@hw.asset(name="größe")\r\ndef size(): ...\r\n'
    (folder.path / "defs.py").write_bytes(codecs.encode(source, encoding))
    assert folder.jobs() == ["größe"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_python_cannot_decode_is_named_with_the_fix(folder, encoding):
    (folder.path / "defs.py").write_bytes('name = "größe"\n'.encode(encoding))
    with pytest.raises(hw.DefinitionError, match=r"(?s)defs\.py:1.*the encoding UTF-8"):
        folder.jobs()


@pytest.mark.parametrize("name", ["calendar.py", "headwater.py", "my defs.v2.py", "pytest.py"])
def test_any_file_name_loads_and_hides_no_library(folder, name):
    folder.write(name, "import calendar, pytest\ncalendar.isleap, pytest.mark\n" + ORDERS)
    assert folder.jobs(name) == ["orders"]


def test_values_of_the_users_own_classes_can_be_pickled(folder):
    folder.write("defs.py", "class Row: ...\n@hw.asset\ndef row(): return Row()")
    row = folder.load().bodies["row", "row"].function()
    assert type(pickle.loads(pickle.dumps(row))) is type(row)


def test_an_import_error_shows_only_the_users_frames(folder):
    helper = folder.write("helper.py", "def setting(): return {}['postgres://me:hunter2@db']")
    folder.write("defs.py", "import helper\nhelper.setting()")
    with pytest.raises(hw.DefinitionError) as raised:
        folder.load()
    assert raised.value.location == f"{helper}:2"
    assert raised.value.message.startswith("KeyError")
    assert raised.value.message.count('File "') == 2
    assert "hunter2" not in str(raised.value)
    assert str(helper) in raised.value.files


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (("def.py", "file"), "Closest match: 'defs.py'"),
        (("defs.py", "file"), "defines no assets"),
        (("nowhere.defs", "module"), "There is no module"),
        (("defs.py", "module"), "use -f"),
    ],
)
def test_a_wrong_origin_is_named(folder, origin, expected):
    folder.write("defs.py", "")
    with pytest.raises(hw.DefinitionError, match=expected):
        folder.load(*origin)


def test_the_graph_has_the_same_bytes_in_every_process(folder):
    file = folder.write(
        "defs.py",
        """
        days = hw.Daily("2026-01-01", skip={"2026-01-02", "2026-02-03", "2026-03-04"})
        names = {"north", "east", "south", "west"}
        @hw.task(reads=names, writes={"x", "y", "z"}, tags=names, requires=names, schedule=names,
                 partitions=days * hw.Keys(names))
        def job(): ...
        """,
    )
    script = (
        "import sys, msgspec; from headwater.define.loading import load, Origin;"
        "print(msgspec.json.encode(load(Origin('file', sys.argv[1], '/')).graph))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, file], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_a_package_that_a_test_has_imported_loads_whole_and_once(folder, monkeypatch):
    folder.write("known/__init__.py", "", header="")
    folder.write("known/raw.py", ORDERS + 'hw.Schedule("@daily", [orders])')
    folder.write("known/defs.py", "from . import raw\n@hw.asset\ndef revenue(orders): ...")
    monkeypatch.syspath_prepend(folder.path)
    importlib.import_module("known.defs")
    graph = folder.load("known/defs.py").graph
    assert ([job.name for job in graph.jobs], len(graph.schedules)) == (["orders", "revenue"], 1)
    del sys.modules["known"]


@pytest.mark.parametrize("checkout", [".worktrees/abc", "rev-abc", "../elsewhere"])
def test_a_linked_folder_is_loaded_once(folder, checkout):
    dags = folder.path / "dags"
    dags.mkdir()
    real = folder.write(f"dags/{checkout}/inner/a.py", "@hw.asset\ndef a(): ...").parent.parent
    folder.write("outside.py", "@hw.asset\ndef outside(): ...")
    for link, target in {"repo": real, "twin": real, "repo/loop": dags, "up": folder.path}.items():
        (dags / link).symlink_to(target)
    assert folder.jobs("dags") == ["a"]
