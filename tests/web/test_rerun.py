"""Rerunning what failed in a backfill, as the command and the pages' button do."""


def test_a_rerun_takes_what_is_still_failed_wherever_it_is_with_the_same_params(project):
    project.write("""
        from dataclasses import dataclass
        from pathlib import Path

        days = hw.Daily("2024-01-01", end="2024-01-09")

        @dataclass
        class Login:
            api_key: str

        def work(context, name, note=""):
            place = f"{name} {context.partition.key[-1]}"
            with open("done", "a") as done:
                print(place + note, file=done)
            assert place not in Path("broken").read_text()

        @hw.asset(partitions=days, params=Login, schedule="manual")
        def sales(context):
            work(context, "sales", " " + context.params.api_key)

        @hw.asset(partitions=days)
        def report(context, sales):
            work(context, "report", str(context.params or ""))
    """)
    broken, done = project.folder / "broken", project.folder / "done"
    broken.write_text("sales 2, sales 3, report 4, sales 7")
    secret = ("--params", '{"api_key": "hunter2hunter2"}')
    project.run(
        "backfill", "sales", "--from", "2024-01-07", "--to", "2024-01-07", *secret, expect=1
    )
    first = project.json("backfill", "sales", "--to", "2024-01-05", *secret, expect=1)
    assert first["failed"] == 3

    broken.write_text("")
    project.run("trigger", "sales", "--partition", "2024-01-03", *secret)
    done.write_text("")
    again = project.json("backfills", "rerun", first["id"])
    assert (again["state"], again["reruns"]) == ("succeeded", first["id"])
    assert (again["jobs"], again["params"]) == (["sales", "report"], {"api_key": "***"})
    assert sorted(done.read_text().splitlines()) == [
        "report 2",
        "report 4",
        "sales 2 hunter2hunter2",
    ]
    assert "is still failed" in project.run("backfills", "rerun", first["id"], expect=2).stderr
