import errno
import json
import os
import shutil
import sys

import pytest

from headwater.model.errors import DefinitionError
from headwater.watch import Files
from tests.watch.rig import DAYS, write

DAY = "2025-08-14"


def names(updates):
    return sorted(os.path.basename(update.uri) for update in updates)


def later(path, seconds):
    time = path.stat().st_mtime + seconds
    os.utime(path, (time, time))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / f"dt={DAY}"


@pytest.fixture
def drop(rig, tmp_path):
    return lambda **options: rig.watch(Files(tmp_path / "dt={partition}", **options), DAYS)


def test_a_file_fires_once_it_has_rested(rig, tmp_path):
    watched = rig.watch(Files(tmp_path, settle="30s", every="1s"))
    fired = []
    for second in range(100):
        if second in (0, 10, 20):
            write(tmp_path / "a.csv", "x" * (second + 1))
        fired += [second for _ in watched.look(1)]
    assert fired == [50]


def test_with_a_marker_nothing_fires_until_it_exists(drop, folder):
    watched = drop(marker="_SUCCESS", settle="30s")
    write(folder / "a.csv")
    write(folder / "b.csv", "xyz")
    assert watched.look() == watched.look() == []
    assert watched.notes == {DAY: "2 files have arrived, but not the marker _SUCCESS."}
    write(folder / "_SUCCESS", "")
    assert watched.look() == []
    (update,) = watched.look()
    assert (update.partition, update.uri) == (DAY, str(folder))
    assert update.extra == {"files": 2, "size": 4}
    assert watched.notes == {}
    assert watched.look() == []


def test_new_changed_and_deleted_files(rig, tmp_path):
    watched = rig.watch(Files(tmp_path, settle="0s"))
    write(tmp_path / "A")
    assert names(watched.look()) == ["A"]
    for name in "ABC":
        write(tmp_path / name, "again")
    found = {os.path.basename(each.uri): each.extra["change"] for each in watched.look()}
    assert found == {"A": "changed", "B": "new", "C": "new"}
    (tmp_path / "A").unlink()
    assert watched.look() == []
    rig.restart()
    assert watched.look() == []
    assert len(rig.sink.cursors["landing"]) == 3  # B, C and the mark of the first look


def test_four_of_five_wait_for_the_fifth(drop, folder):
    watched = drop(marker="_SUCCESS", manifest="manifest.json")
    for number in range(4):
        write(folder / f"{number}.csv")
    write(folder / "manifest.json", '{"count": 5}')
    write(folder / "_SUCCESS", "")
    assert watched.look() == []
    assert "4 of 5" in watched.notes[DAY]
    later(write(folder / "4.csv"), 1)
    assert watched.look() == []  # the marker cannot vouch for a file that came after it
    assert watched.keys() == [DAY]


def test_a_writer_that_died_before_the_marker(drop, folder):
    watched = drop(marker="_SUCCESS", manifest="manifest.json")
    write(folder / "a.csv")
    write(folder / "manifest.json", '{"files": ["a.csv"]}')
    assert watched.look() == watched.look() == []
    assert watched.notes[DAY] == (
        "All the files in manifest.json have arrived (1 of 1), but the marker _SUCCESS is missing."
    )
    write(folder / "_SUCCESS", "")
    assert watched.keys() == [DAY]


@pytest.mark.parametrize(
    ("manifest", "note"),
    [
        ({"files": ["a.csv", "c.csv"]}, "1 of 2 files in m.json have arrived (c.csv is missing)"),
        ({"files": [{"name": "a.csv", "size": 9}]}, "a.csv has 1 bytes and should have 9"),
        ({"files": ["a.csv", "A.csv"]}, "A.csv is missing"),
        ({"count": 1}, "2 files have arrived, and m.json counts only 1"),
    ],
)
def test_a_drop_that_does_not_match_its_manifest(drop, folder, manifest, note):
    watched = drop(manifest="m.json", settle="0s")
    write(folder / "a.csv")
    write(folder / "b.csv")
    write(folder / "m.json", json.dumps(manifest))
    assert watched.look() == []
    assert note in watched.notes[DAY]


@pytest.mark.parametrize(
    "content",
    [
        b'{"count": 2}',
        b'{"count": "2"}',
        b'{"count": 2, "mean": NaN, "id": 1, "ID": 2}',
        b'{\r\n " Count ": 2.0\r\n}\r\n',
        *(
            '{"count": 2}'.encode(encoding)
            for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")
        ),
        '{"files": ["é.csv", "sub\\\\B.CSV"]}'.encode(),
        '{"files": {"./é.csv": "1", "sub/b.csv": 1}, "count": 2}'.encode(),
    ],
)
def test_manifests_as_people_save_them(drop, folder, content):
    watched = drop(marker="_SUCCESS", manifest="manifest.json")
    write(folder / "é.csv")
    write(folder / "Manifest.JSON", content)
    write(folder / "_success", "")
    assert watched.look() == []
    assert "1 of 2" in watched.notes[DAY]
    write(folder / "sub" / "b.csv")
    write(folder / "_success", "")
    assert watched.keys() == [DAY]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "is empty"),
        ('{"count": NaN}', "whole number"),
        ('{"count": 1,}', "at line 1, column"),
        ("[" * 100_000, "nests too deeply"),
        ("[1]", "not a JSON object"),
        ('{"rows": 1}', 'neither "count" nor "files"'),
        ('{"count": -1}', "whole number"),
        ('{"count": true}', "whole number"),
        ('{"count": "1.000"}', "whole number"),
        ('{"count": 1, "COUNT": 2}', "twice"),
        ('{"count": 2, "files": ["a"]}', "Make them agree"),
        ('{"files": [1]}', "no file name"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_manifest_is_named_and_other_drops_go_on(drop, folder, content, problem):
    watched = drop(marker="_SUCCESS", manifest="m.json")
    for each, text in ((folder, content), (folder.with_name("dt=2025-08-15"), '{"count": 0}')):
        write(each / "m.json", text)
        write(each / "_SUCCESS", "")
    assert watched.keys() == ["2025-08-15"]
    assert watched.error is None  # it may be half-written
    assert watched.look() == []
    assert f"{folder}/m.json" in watched.error
    assert problem in watched.error
    later(write(folder / "m.json", '{"count": 0}'), 1)
    assert watched.keys() == [DAY]
    assert watched.error is None


@pytest.mark.parametrize(
    ("name", "encoding"), [("счёт.csv", "cp1251"), ("é.csv", "cp1252"), ("売上.csv", "shift_jis")]
)
def test_the_encoding_of_a_manifest_is_never_guessed(rig, drop, folder, name, encoding):
    write(folder / name)
    write(folder / "m.json", json.dumps({"files": [name]}, ensure_ascii=False).encode(encoding))
    watched = drop(manifest="m.json", settle="0s")
    assert watched.look() == watched.look() == []
    assert "m.json is not in UTF-8" in watched.error and "encoding=" in watched.error
    watched = drop(manifest="m.json", settle="0s", encoding=encoding)
    assert (watched.keys(), watched.error) == ([DAY], None)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "cp1251"}, *({"manifest": "m", "encoding": e} for e in ("x", "hex", 8))],
)
def test_an_encoding_that_cannot_be_used_is_refused_at_once(options):
    with pytest.raises(DefinitionError, match="encoding"):
        Files("in", **options)


def test_a_drop_is_sent_again_by_its_marker(drop, folder):
    watched = drop(marker="_SUCCESS")
    write(folder / "a.csv")
    marker = write(folder / "_SUCCESS", "")
    assert watched.keys() == [DAY]
    marker.write_text("filled in a moment after it was made")
    later(marker, 0.5 - (marker.stat().st_mtime - (folder / "a.csv").stat().st_mtime))
    assert watched.look() == []
    later(write(folder / "a.csv", "corrected"), 10)
    assert watched.look() == []
    assert "Write it again" in watched.notes[DAY]
    later(write(marker, ""), 20)
    assert watched.keys() == [DAY]


def test_temporary_files_never_fire(rig, tmp_path):
    watched = rig.watch(Files(tmp_path, settle="0s"))
    for name in [
        "a.csv.tmp",
        "a.csv.part",
        "a.csv.CRDOWNLOAD",
        ".a.csv.Xq3",
        "~$a.xlsx",
        "a.csv~",
        "a._COPYING_",
        "Thumbs.db",
        "_temporary/0/a.csv",
        ".staging/a.csv",
    ]:
        write(tmp_path / name)
    assert watched.look() == []
    (tmp_path / "a.csv.tmp").rename(tmp_path / "a.csv")
    assert names(watched.look()) == ["a.csv"]


def test_a_half_written_file_never_fires(rig, tmp_path):
    watched = rig.watch(Files(tmp_path))
    with open(tmp_path / "a.csv", "w") as file:
        file.write("half")
        file.flush()
        assert watched.look() == []
        if sys.platform == "linux":  # which can tell that a writer has only stalled
            assert watched.look() == []
            assert "still being written" in watched.notes[""]
        file.write(" and the rest")
    assert watched.look() == []
    assert [each.extra["size"] for each in watched.look()] == [17]


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("t", {}, ["a.csv", "b.json", "c.CSV"]),
        ("t", {"pattern": "*.csv"}, ["a.csv", "c.CSV"]),
        ("t", {"pattern": ["*.json", "sub/*"]}, ["b.json", "c.CSV"]),
        ("t", {"pattern": "_*"}, ["_d.csv"]),
        ("t/a.csv", {}, ["a.csv"]),
        ("t*/*.csv", {}, ["a.csv", "e.csv"]),
    ],
)
def test_paths_and_patterns(rig, tmp_path, path, options, expected):
    for name in ("t/a.csv", "t/b.json", "t/sub/c.CSV", "t/_d.csv", "t2/e.csv"):
        write(tmp_path / name)
    watched = rig.watch(Files(f"file://{tmp_path}/{path}", settle="0s", **options))
    assert names(watched.look()) == expected


def test_keys_in_file_names_and_strays(rig, tmp_path):
    watched = rig.watch(Files(tmp_path / "sales_{partition}.csv", settle="0s"), DAYS)
    for key in ("2025-08-14", "20250815", "latest", "1999-01-01"):
        write(tmp_path / f"sales_{key}.csv")
    assert sorted(watched.keys()) == ["2025-08-14", "2025-08-15"]
    assert watched.error is None
    assert watched.notes[""].startswith("Ignored 2 that fit no partition")


@pytest.mark.parametrize(
    ("path", "name", "keys"),
    [
        ("y={partition}/m={partition}/d={partition}", "y=2025/m=8/d=8/a", ["2025-08-08"]),
        ("{partition}/a_{partition}.csv", f"{DAY}/a_{DAY}.csv", [DAY]),
        ("{partition}/a_{partition}.csv", f"{DAY}/a_2025-08-15.csv", []),
        ("{partition}/{partition}", "2025/08/a", []),
        (".in/{partition}", f".in/{DAY}/a", [DAY]),
    ],
)
def test_a_key_in_pieces(rig, tmp_path, path, name, keys):
    write(tmp_path / name)
    watched = rig.watch(Files(tmp_path / path, settle="0s"), DAYS)
    assert watched.keys() == keys
    assert bool(watched.notes) == (not keys)


def test_an_unreadable_folder_is_named_and_others_go_on(drop, folder, monkeypatch):
    watched = drop(marker="_SUCCESS")
    write(folder / "_SUCCESS")
    assert watched.keys() == [DAY]
    write(folder.with_name("dt=2025-08-15") / "_SUCCESS")

    def listdir(path, real=os.listdir):  # permissions do not bind root, who may run the tests
        if path == str(folder):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", listdir)
        assert watched.keys() == ["2025-08-15"]
    assert f"{folder} may not be read" in watched.error
    assert (watched.look(), watched.error) == ([], None)


def test_since_now_records_history(drop, folder):
    write(folder / "_SUCCESS")
    watched = drop(marker="_SUCCESS", since="now")
    assert [each.history for each in watched.look()] == [True]
    write(folder.with_name("dt=2025-08-15") / "_SUCCESS")
    assert [each.history for each in watched.look()] == [False]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_crash_in_a_large_backlog_loses_and_repeats_nothing(rig, tmp_path, moment):
    for number in range(1200):
        write(tmp_path / f"{number}.csv")
    watched = rig.watch(Files(tmp_path, settle="0s"))
    rig.sink.crash, rig.sink.spared = moment, 1
    assert 0 < len(watched.look()) < 1200
    rig.restart()
    watched.look()
    assert len(watched.updates) == len({each.uri for each in watched.updates}) == 1200


def test_a_folder_that_goes_away_is_a_fault_and_its_return_replays_nothing(rig, tmp_path):
    watched = rig.watch(Files(tmp_path / "in", settle="0s"))
    assert watched.look() == watched.look() == []
    assert (watched.error, watched.notes) == (None, {"": f"{tmp_path}/in does not exist yet."})
    write(tmp_path / "in" / "a.csv")
    assert len(watched.look()) == 1
    shutil.move(tmp_path / "in", tmp_path / "away")
    assert watched.look() == watched.look() == []
    assert "is gone. Mount it" in watched.error
    shutil.move(tmp_path / "away", tmp_path / "in")
    assert watched.look() == []
    assert watched.error is None


def test_links_in_a_circle_and_names_that_are_not_unicode(rig, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / os.fsdecode(b"caf\xe9.csv"))
    watched = rig.watch(Files(tmp_path, settle="0s"))
    (update,) = watched.look()
    assert update.uri.encode().startswith(os.fsencode(tmp_path / "caf"))
    assert watched.look() == []


def test_another_store_through_fsspec(rig, tmp_path):
    import fsspec

    memory = fsspec.filesystem("memory")
    root = f"memory://{tmp_path.name}"
    watched = rig.watch(Files(root + "/{partition}", marker="DONE", manifest="m.json"), DAYS)
    assert (watched.look(), watched.error) == ([], None)
    memory.pipe({f"{root}/{DAY}/a.csv": b"x", f"{root}/{DAY}/m.json": b'{"count": 1}'})
    assert watched.look() == []
    memory.pipe(f"{root}/{DAY}/DONE", b"")
    assert [each.uri for each in watched.look()] == [f"{root}/{DAY}"]
    assert watched.look() == []
