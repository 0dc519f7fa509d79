"""Where partitions stand in a calendar."""

from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.web.pages.cells import Cell, calendar


def board(kind, start, count, **options):
    periods = Periods(kind, parse_time(start), **options)
    numbers = periods.between(periods.first, periods.first + count - 1)
    return calendar(periods, [Cell(periods.key(n), "fresh", n, False) for n in numbers])


def test_days_stand_under_their_weekday_and_weekends_are_left_blank():
    october, november = board("daily", "2023-10-26", 8, weekdays=(0, 1, 2, 3, 4)).rows
    assert (october.label, november.label) == ("October 2023", "November 2023")
    columns = {cell.text: place % 7 for place, cell in enumerate(october.cells) if cell}
    assert columns == {"26": 3, "27": 4, "30": 0, "31": 1}


def test_days_on_which_the_clocks_change_keep_all_their_hours():
    (spring,) = board("hourly", "2024-03-10T05:00Z", 23, tz="America/New_York").rows
    assert len(spring.cells) == 24 and spring.cells[2] is None
    (autumn,) = board("hourly", "2024-11-03T04:00Z", 25, tz="America/New_York").rows
    assert len({cell.key for cell in autumn.cells}) == 25


def test_months_and_weeks_have_a_row_for_each_year():
    months = board("monthly", "2023-11-01", 4).rows
    assert [(row.label, len(row.cells), row.cells.count(None)) for row in months] == [
        ("2023", 12, 10),
        ("2024", 2, 0),
    ]
    assert [len(row.cells) for row in board("weekly", "2024-01-01", 54).rows] == [53, 1]
