"""Schemes and instants around the clock changes that break calendars."""

from datetime import datetime

from hypothesis import strategies as st

import headwater as hw

CHANGES = [
    ("UTC", "2024-02-29"),
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("Europe/London", "2026-10-25"),
    ("America/Sao_Paulo", "2018-11-04"),  # midnight is skipped
    ("America/Sao_Paulo", "2018-02-18"),  # the hour before midnight repeats
    ("America/Havana", "2024-11-03"),  # midnight repeats
    ("America/St_Johns", "2010-11-07"),  # set back across midnight, on a half-hour offset
    ("Australia/Lord_Howe", "2024-04-07"),  # by half an hour
    ("Asia/Kathmandu", "2024-12-31"),
    ("Antarctica/Troll", "2024-10-27"),  # by two hours
    ("Pacific/Apia", "2011-12-30"),  # the whole day is skipped
]
ZONES = sorted({tz for tz, _ in CHANGES})


def compiled(scheme):
    return scheme._compiled


@st.composite
def moments(draw):
    """A zone, and an instant within two days of one of its changes."""
    tz, day = draw(st.sampled_from(CHANGES))
    return tz, datetime.fromisoformat(f"{day}T00:00Z").timestamp() + 900 * draw(
        st.integers(-192, 192)
    )


@st.composite
def periods(draw, tz):
    options = {
        "tz": tz,
        "due": draw(st.sampled_from(["start", "end"])),
        "delay": draw(st.sampled_from([None, "90m", "2d"])),
    }
    kind = draw(st.sampled_from([hw.Hourly, hw.Daily, hw.Weekly, hw.Monthly]))
    if kind is hw.Daily:
        options["days"] = draw(st.sampled_from([None, "mon-fri", "sun"]))
        options["skip"] = draw(st.lists(st.sampled_from([day for _, day in CHANGES])))
    if kind is hw.Weekly:
        options["first_day"] = draw(st.sampled_from(["mon", "fri", "sun"]))
    return compiled(kind("2010-01-01", **options))
