"""What a calendar takes, and what it refuses."""

import warnings
from datetime import date, datetime

import pandas as pd
import pytest

import headwater as hw
from headwater.ledger import codec
from headwater.model.cron import Cron
from headwater.model.facts import Tick


class Christmas:
    def __contains__(self, day):
        if day.year > 2030:
            warnings.warn("not known", stacklevel=1)
        return (day.month, day.day) == (12, 25)


@pytest.mark.parametrize(
    "skip",
    [
        " 2026-12-25",
        {"2026-12-25": "Christmas"},
        [datetime(2026, 12, 25, 9)],
        (day for day in [date(2026, 12, 25)]),
        pd.to_datetime(["2026-12-25"]),
        pd.Series(["2026-12-25"]),
        pd.to_datetime(["2026-12-25"]).to_numpy(),
        Christmas(),
    ],
    ids=lambda skip: type(skip).__name__,
)
def test_any_container_of_dates_serves(skip):
    work = hw.Calendar(skip=skip)
    assert [day for day in range(24, 29) if date(2026, 12, day) in work] == [24, 28]


def test_years_that_a_container_warns_about_are_not_known():
    assert hw.Calendar(skip=Christmas())._compiled.known_until == date(2030, 12, 25).toordinal()


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ("hw.Calendar(days='mon-fry')", "Closest match: 'fri'"),
        ("hw.Calendar(days=[])", "Write names"),
        ("hw.Calendar(off=[])", "Use: days, since, skip, until"),
        ("hw.Calendar(skip=5)", "container of dates"),
        ("hw.Calendar(skip=__import__('holidays').US)", "skip=holidays.US()"),
        ("hw.Calendar(skip=['03/04/2026'])", "year first"),
        ("hw.Calendar(skip=['2026-12'])", "single days"),
        ("hw.Calendar(skip=[None])", "Write it like"),
        ("hw.Calendar(skip=hw.Calendar())", "Give it their dates"),
        ("hw.Calendar(skip=__import__('itertools').repeat('2026-01-01'))", "Give it an end"),
        ("hw.Calendar(skip=type('A', (), {'__contains__': lambda *_: 1})())", "every day"),
        ("hw.Calendar(skip=type('A', (), {'__contains__': lambda *_: 1 / 0})())", "be a list"),
        ("hw.Calendar(since='2027-01-01', until='2026-01-01')", "Swap"),
        ("hw.Calendar().nth(0)", "1 to 23"),
        ("hw.Calendar('mon').nth(-6)", "-1 to -5"),
        ("hw.Calendar().nth('3')", "1 to 23"),
        ("hw.Calendar().nth(1).nth(2)", "whole calendar"),
        ("hw.Cron('0 8 * * SAT', calendar=hw.Calendar())", "never fires"),
        ("hw.Cron('0 8 20 * *', calendar=hw.Calendar().nth(1))", "never fires"),
        ("hw.Cron('0 8 * * *', calendar=['2026-12-25'])", "calendar=hw.Calendar("),
        ("hw.Daily('2026-01-01', days='mon', calendar=hw.Calendar())", "Move these"),
        ("hw.Daily('2026-01-01', skip=__import__('holidays').US())", "calendar=hw.Calendar("),
        ("hw.Daily('2026-01-03', '2026-01-05', calendar=hw.Calendar())", "make it later"),
        ("hw.asset(name='a', schedule=hw.Calendar())(lambda: 1)", "hw.Cron("),
        ("hw.asset(name='a', due_by=hw.Calendar())(lambda: 1)", "hw.Cron("),
    ],
)
def test_a_bad_declaration_names_its_line_and_the_fix(folder, source, fix):
    assert fix in folder.refusal(f"{source}  # here")


def test_a_tick_stored_before_calendars_keeps_its_identity():
    tick = codec.FACT.one(
        '{"type":"tick","role":"job","name":"a","last":1.0,'
        '"cron":{"type":"cron","expression":"0 8 * * *","tz":"UTC"}}'
    )
    assert tick == Tick("job", "a", Cron.parse("0 8 * * *"), 1.0)
    assert tick.identity == "tick\x1fjob\x1fa\x1f0 8 * * *\x1fUTC"
