"""Calendars at the command line."""

from datetime import date, timedelta

from tests.support.project import project  # noqa: F401

SOON = date.today() + timedelta(days=20)
DEFINITIONS = """
import holidays

work = hw.Calendar({})

@hw.asset(partitions=hw.Daily("2024-12-20", {}, calendar=work))
def sales():
    return 1
"""


def warnings(cli, calendar, end=None):
    cli.write(DEFINITIONS.format(calendar, repr(end)))
    return " ".join(cli("check", "-f", "defs.py").out.split())


def test_check_warns_of_dates_that_a_calendar_does_not_know(cli):
    for fine in ("", "skip=holidays.US()", "skip=['2024-12-25'], until='2999-12-31'"):
        assert "0 warnings" in warnings(cli, fine)
    assert "0 warnings" in warnings(cli, "skip=['2024-12-25']", end="2024-12-26")
    assert "ran out on 2024-12-25" in warnings(cli, "skip=['2024-12-25']")
    found = warnings(cli, f"skip=['{SOON}']")
    assert f"runs out on {SOON}" in found and "knows no holidays before" in found
    assert "defs.py:7" in found
    cli("check", "--strict", "-f", "defs.py", code=1)


def test_a_server_shows_the_notice_and_leaves_days_off_out(project):  # noqa: F811
    project.write(DEFINITIONS.format(f"skip=['2024-12-25', '{SOON}']", None))
    server = project.serve()
    server.says(f"warning: The calendar of sales runs out on {SOON}")
    for path in ("/", "/assets/sales", "/api/v1/why/sales"):
        assert f"runs out on {SOON}" in server.get(path).text, path
    page = server.get("/completeness/sales", params={"until": "2024-12-29"}).text
    assert "2024-12-24" in page and "2024-12-25" not in page
    cells = project.json("partitions", "sales", "--from", "2024-12-21", "--to", "2024-12-29")
    assert [cell["partition"][8:] for cell in cells] == ["23", "24", "26", "27"]
    server.stop()


def test_the_forecast_plans_nothing_on_days_off(cli):
    cli.write("""
        work = hw.Calendar("mon", skip=[])

        @hw.asset(schedule=hw.Cron("0 8 * * *", calendar=work))
        def ticked(): ...

        @hw.asset(due_by=hw.Cron("0 8 * * *", calendar=work))
        def due(): ...
    """)
    found = cli.json("simulate", "--for", "28d", "-f", "defs.py")
    jobs = {job["job"]: job for job in found["jobs"]}
    assert (jobs["ticked"]["runs"], jobs["due"]["cron_runs"]) == (4, 5)
    assert jobs["due"]["runs"] <= 5 and found["late_seconds"] == 0
