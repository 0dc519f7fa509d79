"""Build the flights example in a scratch folder with the real command, and tell what happened."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

PIPELINE = Path(__file__).with_name("pipeline.py").resolve()
DAY = "2013-02-08"  # a blizzard


def headwater(command, expect=0):
    """Return what a command prints."""
    done = subprocess.run(
        [sys.executable, "-m", "headwater", *command.split(), "-f", PIPELINE],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if "--json" in command else subprocess.STDOUT,
        text=True,
    )
    if done.returncode != expect:
        sys.exit(f"`headwater {command}` exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def show(command, lines, expect=0):
    """Print a command, and those lines of its output that carry the story."""
    print(f"$ headwater {command}", flush=True)
    for line in headwater(command, expect).splitlines()[lines]:
        say(line)


def say(text):
    print(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="    "), flush=True)


def heading(text):
    print(f"\n{text}", flush=True)


def rows_of(asset):
    table = json.loads(headwater(f"assets show {asset} --json"))["table"]
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


def tell_of_the_day():
    (day,) = rows_of(f"daily_delays --partition {DAY}")
    say(
        f"On {DAY}, {day['cancelled']} of {day['flights']} flights were cancelled. "
        f"The rest left {day['mean_delay']:.1f} minutes late on average."
    )


def recent_runs():
    return json.loads(headwater("runs list --limit 50 --json"))


def correct(minutes):
    Path("corrections").mkdir(exist_ok=True)
    Path("corrections", f"{DAY}.csv").write_text(f"carrier,flight,dep_delay\nUS,1117,{minutes}\n")
    show(f"assets update corrections --partition {DAY}", slice(0))


def main():
    last = slice(-1, None)
    print("Every flight that left New York in 2013. Each command's output is shortened.")

    heading("1. Three reports say how fresh they must be. Ask for them, and their inputs follow.")
    show("run tag:report", last)
    dry, wet = rows_of("weather_report")
    say(
        f"Of {dry['flights'] + wet['flights']:,} flights, those in rain or snow left "
        f"{wet['mean_delay']:.0f} minutes late, and the others {dry['mean_delay']:.0f}."
    )

    heading("2. Backfill the year by days, with a trailing week and a monthly roll-up.")
    show("backfill tag:daily --from 2013-01-01 --to 2013-12-31 --yes", last)
    show("partitions daily_delays", last)
    tell_of_the_day()

    heading("3. A made-up correction to one flight has a typing error. A check holds it back.")
    correct(120_000)
    show("run tag:daily", slice(-3, -1), expect=1)
    show(f"why monthly_delays --partition {DAY[:7]}", slice(2))

    heading("4. Mend the correction. Only what depends on that day runs again.")
    before = recent_runs()[0]["id"]
    correct(120)
    show("run tag:daily", last)
    reran = Counter(run["job"] for run in recent_runs() if run["id"] > before)
    say(f"Reran: {', '.join(f'{count} of {job}' for job, count in sorted(reran.items()))}.")
    tell_of_the_day()

    heading("5. There is no cron here. The targets plan the coming day, and share their inputs.")
    show("simulate --for 1d", last)
    show("status tag:report", slice(4))

    print("\n`make dev` serves the same example, live, at http://127.0.0.1:3400.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("HEADWATER_DB", "HEADWATER_STORE", "HEADWATER_URL"):
            os.environ.pop(name, None)
        os.environ["HEADWATER_HOME"] = str(Path(folder, ".headwater"))
        main()
