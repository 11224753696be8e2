from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from durable.errors import InvalidInput
from durable.graph.durations import Duration, parse_duration, to_seconds
from durable.graph.instants import parse_instant

VIENNA = ZoneInfo("Europe/Vienna")
seeded = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("PT15M", "PT15M"),
        ("P2W", "P14D"),
        ("-P3D", "-P3D"),
        ("P1Y1M", "P13M"),
        ("P1.5D", "P1DT12H"),
        ("90s", "PT1M30S"),
        ("1h30m", "PT1H30M"),
        ("250ms", "PT0.25S"),
        ("30d", "P30D"),
        (0, "PT0S"),
        (0.1, "PT0.1S"),
        (600, "PT10M"),
        (timedelta(days=1), "PT24H"),
        ({"amount": 2, "unit": "months"}, "P2M"),
    ],
)
def test_every_form_has_one_canonical_text(raw, text):
    assert parse_duration(raw).text == text


@pytest.mark.parametrize(
    "raw",
    [
        *(True, None, [], "", "P", "PT", "P1DT", "1M", "soon", "P0.5M", "1e99999", "9" * 2**20),
        *(float("nan"), float("inf"), 1e300, 10**400, timedelta.max),
        {"amount": True, "unit": "days"},
        {"amount": 1, "unit": ["days"]},
        {"amount": 1},
    ],
    ids=lambda raw: str(raw)[:30],
)
def test_what_is_not_a_duration_is_refused(raw):
    with pytest.raises(InvalidInput):
        parse_duration(raw)


@seeded
@given(st.integers(0, 999), st.integers(0, 9999), st.integers(0, 10**15), st.sampled_from([1, -1]))
def test_the_canonical_text_reads_back_the_same(months, days, microseconds, sign):
    duration = Duration(sign * months, sign * days, timedelta(microseconds=sign * microseconds))
    assert parse_duration(duration.text) == duration


@seeded
@given(st.from_regex(r"-?P?([0-9]{1,4}\.?[0-9]?[YMWDTHSdhms]){0,3}", fullmatch=True))
def test_any_text_is_read_or_refused_cleanly(text):
    try:
        duration = parse_duration(text)
    except InvalidInput:
        return
    assert parse_duration(duration.text) == duration


def test_days_follow_the_wall_clock_and_hours_do_not():
    before_the_change = datetime(2030, 3, 30, 11, tzinfo=UTC)
    assert parse_duration("P1D").after(before_the_change, VIENNA).hour == 10
    assert parse_duration("PT24H").after(before_the_change, VIENNA).hour == 11


def test_months_stop_at_the_end_of_a_month():
    moved = parse_duration("P1M").after(datetime(2030, 1, 31, 9, tzinfo=UTC), VIENNA)
    assert moved == datetime(2030, 2, 28, 9, tzinfo=UTC)


@pytest.mark.parametrize("raw", ["P2M", "P60D", "PT2000H"])
def test_a_result_past_the_calendar_is_an_error(raw):
    with pytest.raises(ValueError, match="outside the years"):
        parse_duration(raw).after(datetime(9999, 12, 1, tzinfo=UTC), VIENNA)


def test_an_argument_is_named_when_it_is_refused():
    assert to_seconds("1d", "timeout") == 86_400
    with pytest.raises(InvalidInput, match="timeout must not be negative"):
        to_seconds(-1, "timeout")


@pytest.mark.parametrize(
    "raw", ["2030-01-02", date(2030, 1, 2), "2030-01-02 00:00", "2030-01-01T23:00:00Z"]
)
def test_an_instant_with_no_offset_is_local(raw):
    assert parse_instant(raw, VIENNA) == datetime(2030, 1, 1, 23, tzinfo=UTC)


@pytest.mark.parametrize("raw", ["20300102", "2030-02-30", "0001-01-01", 5, None])
def test_what_is_not_an_instant_is_refused(raw):
    with pytest.raises(InvalidInput):
        parse_instant(raw, VIENNA)
