"""Every command that would run a frozen partition says that it left it out."""

from tests.cli.driver import Shell

DEFINITIONS = """
days = hw.Daily("2024-01-01", end="2024-01-05")

@hw.asset(partitions=days)
def sales():
    return 1

@hw.asset(partitions=days)
def booked(sales):
    return sales
"""


def test_freezing_by_hand(tmp_path):
    cli = Shell(tmp_path)
    cli.write(DEFINITIONS)
    cli("backfill", "booked", "-f", "defs.py")
    assert "Froze 3 partitions" in cli("partitions", "booked", "--freeze", "--to", "2024-01-03").out
    assert cli.json("backfill", "booked", "--force", "--dry-run")["frozen"] == 3
    assert "Left out 3 frozen" in cli("backfill", "booked", "--force", "--dry-run").out
    assert "Left out 3 frozen" in cli("backfill", "booked", "--force").out
    assert "Left out 1 frozen" in cli("trigger", "booked", "--partition", "2024-01-02", code=1).out
    cli("trigger", "sales", "--partition", "2024-01-02")
    assert "Left out 1 frozen" in cli("run").out
    assert "fresh, frozen with a changed input" in cli("status").out
    shown = cli("partitions", "booked").out
    assert "2024-01  * ! * #" in shown
    assert "Frozen: 2024-01-01 to 2024-01-03." in shown
    assert "Frozen with a changed input: 2024-01-02." in shown
    assert [alert["kind"] for alert in cli.json("alerts")] == ["frozen"]
    assert "only one" in cli.refusal("partitions", "booked", "--freeze", "--thaw")
    assert cli.json("partitions", "booked", "--thaw") == {"count": 3}
    assert [run["partition"] for run in cli.json("run")["runs"]] == ["2024-01-02"]
    assert len(cli.json("runs", "list", "--job", "booked")) == 6


def test_show_says_how_an_asset_is_read(tmp_path):
    cli = Shell(tmp_path)
    cli.write(f"""{DEFINITIONS}
@hw.asset(partitions=days, reads=[hw.Complete("sales"), {{"before": hw.Previous()}}])
def balance(before): ...
""")
    shown = cli("assets", "show", "balance", "-f", "defs.py").out
    assert "sales (complete), balance (previous)" in shown
