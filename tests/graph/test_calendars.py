from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from durable.errors import ConfigurationError, InvalidInput
from durable.graph.calendars import Almanac, Calendar, UnknownCalendar
from durable.graph.durations import parse_duration, to_seconds

VIENNA = ZoneInfo("Europe/Vienna")


class Always:
    def __contains__(self, day):
        return True


CALENDARS = {
    "office": Calendar(
        {"mon-fri": ["13:00-17:00", "09:00-12:00"], "sat": "09:00-12:00"}, {date(2030, 1, 8)}
    ),
    "always": Calendar({"mon-sun": "00:00-24:00"}),
    "night": Calendar({"sun": "02:30-04:00"}),
    "tokyo": Calendar({"mon-fri": "09:00-17:00"}, timezone="Asia/Tokyo"),
    "closed": Calendar(holidays=Always()),
}


def business(amount, unit, calendar=None):
    return parse_duration({"amount": amount, "unit": f"business_{unit}", "calendar": calendar})


def at(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=VIENNA)


# 2030-01-04 is a Friday. Vienna's clocks change on 2030-03-31 and 2030-10-27.
@pytest.mark.parametrize(
    ("start", "duration", "expected"),
    [
        ("2030-01-04T15:00", (1, "days"), "2030-01-07T15:00"),
        ("2030-01-05T15:00", (1, "days"), "2030-01-07T15:00"),
        ("2030-01-07T15:00", (-1, "days"), "2030-01-04T15:00"),
        ("2030-01-05T15:00", (0, "days"), "2030-01-05T15:00"),
        ("2030-01-04T23:00", (2, "hours"), "2030-01-07T01:00"),
        ("2030-01-07T20:00", (1, "days", "office"), "2030-01-09T20:00"),
        ("2030-01-04T11:30", (60, "minutes", "office"), "2030-01-04T13:30"),
        ("2030-01-04T16:00", (1, "hours", "office"), "2030-01-04T17:00"),
        ("2030-01-04T18:00", (3.5, "hours", "office"), "2030-01-07T09:30"),
        ("2030-01-09T10:00", (-6, "hours", "office"), "2030-01-07T11:00"),
        ("2030-03-29T09:00", (1, "days"), "2030-04-01T09:00"),
        ("2030-10-25T09:00", (1, "days"), "2030-10-28T09:00"),
        ("2030-03-31T00:00", (23, "hours", "always"), "2030-04-01T00:00"),
        ("2030-10-28T00:00", (-25, "hours", "always"), "2030-10-27T00:00"),
        ("2030-03-31T00:00", (1, "hours", "night"), "2030-03-31T04:00"),
        ("2030-10-27T00:00", (150, "minutes", "night"), "2030-10-27T04:00"),
        ("2030-01-04T12:00", (1, "hours", "tokyo"), "2030-01-07T10:00+09:00"),
    ],
)
def test_business_time_counts_only_what_is_open(start, duration, expected):
    due = Almanac(VIENNA, None, CALENDARS).after(business(*duration), at(start))
    assert (due.timestamp(), due.utcoffset()) == (at(expected).timestamp(), timedelta())


def test_the_calendar_comes_from_the_duration_then_the_graph_then_the_built_in():
    friday, almanac = at("2030-01-04T10:00"), Almanac(VIENNA, "office", CALENDARS)
    assert almanac.after(business(1, "days"), friday).day == 5
    assert almanac.after(business(1, "days", "weekdays"), friday).day == 7
    assert business(1, "days").after(friday, VIENNA).day == 7
    with pytest.raises(UnknownCalendar, match='"office"'):
        almanac.after(business(1, "days", "ofice"), friday)


@pytest.mark.parametrize(
    ("start", "duration"),
    [
        ("2030-01-04", (1, "days", "closed")),
        ("2030-01-04", (-1, "hours", "closed")),
        ("2030-01-04", (10_000, "hours", "night")),
        ("9999-12-20", (30, "days")),
    ],
)
def test_a_deadline_that_never_comes_is_refused(start, duration):
    with pytest.raises(InvalidInput, match="not open"):
        Almanac(VIENNA, None, CALENDARS).after(business(*duration), at(start))


@pytest.mark.parametrize(
    "keys",
    [
        {"hours": {}},
        {"hours": {"mon-fry": "09:00-17:00"}},
        {"hours": {"mon": "22:00-06:00"}},
        {"hours": {"mon": "9-17"}},
        {"hours": {"mon": ["09:00-12:00", "11:00-13:00"]}},
        {"hours": {"mon-fri": "09:00-17:00", "fri": "09:00-12:00"}},
        {"holidays": ["2030-01-01"]},
        {"holidays": iter([date(2030, 1, 1)])},
        {"timezone": "Vienna"},
    ],
)
def test_a_malformed_calendar_is_refused_when_it_is_made(keys):
    with pytest.raises(ConfigurationError):
        Calendar(**keys)


@pytest.mark.parametrize(
    "parts", [(5, "days"), (-2, "hours", "a on b"), (100, "minutes"), (0.0001234, "hours", "x")]
)
def test_business_time_round_trips_through_its_text(parts):
    assert parse_duration(business(*parts).text) == business(*parts)


@pytest.mark.parametrize("parts", [(0.5, "days"), ("1e9999", "hours"), (1, "days", 7)])
def test_business_time_that_cannot_be_counted_is_refused(parts):
    with pytest.raises(InvalidInput):
        business(*parts)


def test_business_time_is_no_number_of_seconds():
    with pytest.raises(InvalidInput, match="fixed length"):
        to_seconds(business(1, "hours"), "timeout")
