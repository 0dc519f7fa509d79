import pytest

from headwater.watch import Files
from tests.watch.clouds import blob


@pytest.mark.parametrize("options", [{}, {"marker": "OK"}, {"manifest": "OK"}])
def test_a_new_storage_class_is_no_update(rig, cloud, options):
    cloud.update({"lake/in/a": blob(0), "lake/in/OK": blob(1)})
    watched = rig.watch(Files("gs://lake/in", pattern="a", **options))
    assert len(watched.look()) == 1
    cloud.update({"lake/in/a": blob(0, touched=31), "lake/in/OK": blob(1, touched=30)})
    assert (watched.look(), watched.notes) == ([], {})
    cloud.update({"lake/in/a": blob(10), "lake/in/OK": blob(11)})
    assert len(watched.look()) == 1


@pytest.mark.parametrize("rest", ["", "/in", "/i*", "/in/drops", "/in/drops/a.csv"])
def test_a_uri_keeps_its_account(rig, cloud, rest):
    cloud["drops/in/drops/a.csv"] = blob(0)
    for account in ("one", "two"):
        root = f"abfss://drops@{account}.dfs.core.windows.net"
        watched = rig.watch(Files(root + rest), name=account)
        assert [each.uri for each in watched.look(0)] == [f"{root}/in/drops/a.csv"]
