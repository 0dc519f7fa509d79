"""Build the flights example in a scratch folder with the real command, and show what happened."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PIPELINE = Path(__file__).with_name("pipeline.py").resolve()
DAY = "2013-02-08"  # a blizzard


def headwater(*arguments, shown=True, expect=0):
    if shown:
        print(f"$ headwater {' '.join(arguments)}", flush=True)
    done = subprocess.run(
        [sys.executable, "-m", "headwater", *arguments, "-f", PIPELINE],
        capture_output=not shown,
        text=True,
    )
    if done.returncode != expect:
        sys.exit(done.stderr or f"It exited with {done.returncode}, not {expect}.")
    return None if shown else json.loads(done.stdout)


def heading(text):
    print(f"\n== {text}\n", flush=True)


def show_rows(name, *options):
    table = headwater("assets", "show", name, *options, "--rows", "20", "--json", shown=False)[
        "table"
    ]
    rows = [table["columns"], *table["rows"]]
    cells = [
        [f"{cell:.6f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print(name)
    for first, *rest in cells:
        print(" ", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
    print(flush=True)


def recent_runs():
    return headwater("runs", "list", "--limit", "50", "--json", shown=False)


def correct(minutes):
    Path("corrections").mkdir(exist_ok=True)
    Path("corrections", f"{DAY}.csv").write_text(f"carrier,flight,dep_delay\nUS,1117,{minutes}\n")
    headwater("assets", "update", "corrections", "--partition", DAY)


def main():
    heading("Build the reports from the real files")
    headwater("run", "tag:report")
    print()
    for report in ("carrier_report", "airport_report", "weather_report"):
        show_rows(report)

    heading("Backfill 365 days, with a trailing week and a monthly roll-up")
    headwater("backfill", "tag:daily", "--from", "2013-01-01", "--to", "2013-12-31", "--yes")
    headwater("partitions", "daily_delays")
    print()
    show_rows("daily_delays", "--partition", DAY)

    heading(f"A correction to one flight of {DAY} has a typing error (it is made up)")
    correct(120_000)
    headwater("run", "tag:daily", expect=1)
    headwater("quality", expect=1)
    headwater("why", "monthly_delays", "--partition", DAY[:7])

    heading("Mend the correction, which releases all that was held back")
    before = recent_runs()[0]["id"]
    correct(120)
    headwater("run", "tag:daily")
    reran = Counter(run["job"] for run in recent_runs() if run["id"] > before)
    listed = ", ".join(f"{count} of {job}" for job, count in sorted(reran.items()))
    print(f"\nReran: {listed}.\n")
    show_rows("daily_delays", "--partition", DAY)

    heading("The state of each asset")
    headwater("status")

    heading("A simulated day: lag targets against cron")
    headwater("simulate", "--for", "1d")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("HEADWATER_DB", "HEADWATER_STORE"):
            os.environ.pop(name, None)
        os.environ["HEADWATER_HOME"] = str(Path(folder, ".headwater"))
        main()
