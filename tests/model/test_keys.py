import re
from datetime import date

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import headwater as hw
from headwater.model.errors import UsageError
from headwater.model.keys import parse_key, parse_range
from headwater.model.names import canonical, redact
from headwater.model.times import parse_time
from tests.model.schemes import compiled

NOW = parse_time("2026-11-10T12:00Z")
DAYS = compiled(hw.Daily("2026-01-01", days="mon-fri"))
HOURS = compiled(hw.Hourly("2026-01-01", tz="America/New_York"))
WEEKS = compiled(hw.Weekly("2026-01-05"))
MONTHS = compiled(hw.Monthly("2026-01"))
CROSSED = compiled(hw.Daily("2026-01-01") * hw.Keys(["us", "eu"]))
GROWING = compiled(hw.Keys())


@pytest.mark.parametrize(
    ("scheme", "text", "key"),
    [
        (DAYS, " 2026/3/9 ", "2026-03-09"),
        (DAYS, "20260309", "2026-03-09"),
        (DAYS, date(2026, 3, 9), "2026-03-09"),
        (HOURS, "2026-11-01t06:00z", "2026-11-01T01:00-05:00"),
        (HOURS, "2026-03-09 07:00", "2026-03-09T07:00-04:00"),
        (MONTHS, "2026-03-01", "2026-03"),
        (CROSSED, "2026-03-08 | eu", "2026-03-08|eu"),
    ],
)
def test_other_spellings_give_the_canonical_key(scheme, text, key):
    assert parse_key(scheme, text) == key


@pytest.mark.parametrize(
    ("scheme", "text", "expected"),
    [
        (DAYS, "2026-03-08", "Nearest: '2026-03-06', '2026-03-09'"),
        (DAYS, "2025-06-02", "Nearest: '2026-01-01'"),
        (DAYS, "03/04/2026", "'2026-03-04' or '2026-04-03'"),
        (DAYS, "2026-02-30", "Keys look like"),
        (DAYS, "../../etc", "Keys look like"),
        (DAYS, "2026-11-10", "The newest due is '2026-11-09'"),
        (WEEKS, "2026-03-04", "Nearest: '2026-03-02', '2026-03-09'"),
        (HOURS, "2026-11-01T01:00", "'2026-11-01T01:00-04:00' or '2026-11-01T01:00-05:00'"),
        (HOURS, "2026-03-09T07:30", "Nearest"),
        (CROSSED, "2026-03-08", "needs both parts"),
        (CROSSED, "2026-03-08|EU", "Closest match: 'eu'"),
        (GROWING, "a\nb", "printable"),
    ],
)
def test_a_bad_key_is_refused_with_the_nearest(scheme, text, expected):
    with pytest.raises(UsageError, match=re.escape(expected)):
        parse_key(scheme, text, due_at=NOW)


@given(
    st.sampled_from([DAYS, HOURS, WEEKS, MONTHS, CROSSED]),
    st.text("0123456789-/T:+|W eu", max_size=24),
)
@example(DAYS, "2026-W10")
@example(DAYS, "99/99/2026")
@example(MONTHS, "9999-12")
def test_any_text_is_a_key_or_a_usage_error(scheme, text):
    try:
        key = parse_key(scheme, text)
    except UsageError as error:
        assert error.field == "partition"
    else:
        assert scheme.has(key) and parse_key(scheme, key) == key


def test_the_ends_of_a_range_may_be_coarse_or_open():
    def keys(scheme, first, last):
        return parse_range(scheme, first, last, NOW, limit=1000)

    assert len(keys(HOURS, "2026-11-01", "2026-11-01")) == 25
    assert len(keys(DAYS, "2026-02", "2026-02")) == 20
    assert keys(DAYS, "2026-11-06", None) == ["2026-11-06", "2026-11-09"]
    assert keys(CROSSED, None, "2026-01-01") == ["2026-01-01|us", "2026-01-01|eu"]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2026-03-10", "2026-03-09", "Go from '2026-03-09' to '2026-03-10'"),
        ("2026-11-09", "2026-12-01", "in the future"),
        ("2026-01-01", "2026-10-01", "the limit is 100"),
    ],
)
def test_a_bad_range_is_refused(first, last, expected):
    with pytest.raises(UsageError, match=expected):
        parse_range(DAYS, first, last, NOW, limit=100)


def test_spellings_of_one_uri():
    same = ["s3://b/t", "s3://b/t/", "s3a://b/t", "S3N://b/t/_delta_log/"]
    assert {canonical(each) for each in same} == {"s3://b/t"}
    assert canonical("s3://b/T") == "s3://b/T"


def test_secrets_are_removed_from_urls():
    text = "postgres://me:p@ss@db/x?sslmode=on&password=abc and https://h/f?X-Amz-Signature=12"
    assert redact(text) == (
        "postgres://db/x?sslmode=on&password=*** and https://h/f?X-Amz-Signature=***"
    )
    assert redact("abfss://container@account/x") == "abfss://container@account/x"
