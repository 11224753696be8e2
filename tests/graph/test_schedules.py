from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from durable.graph.schedules import latest_slot, next_slot
from durable.graph.triggers import parse_trigger

VIENNA = ZoneInfo("Europe/Vienna")
SPRING, AUTUMN = "2030-03-30T00:00+01:00", "2030-10-26T00:00+02:00"


def schedule(timetable, **keys):
    key = "cron" if isinstance(timetable, str) else "preset"
    return parse_trigger({"trigger": "schedule", key: timetable, **keys})


def slots(timetable, start, count, zone=VIENNA):
    found = [datetime.fromisoformat(start)]
    for _ in range(count):
        found.append(next_slot(schedule(timetable), zone, found[-1]))
    return found[1:]


def local(instants):
    return [f"{instant.astimezone(VIENNA):%m-%d %H:%M}" for instant in instants]


@pytest.mark.parametrize("timetable", ["30 2 * * *", {"every": "day", "at": "02:30"}])
def test_a_fixed_time_fires_once_on_both_clock_change_days(timetable):
    assert local(slots(timetable, SPRING, 3)) == ["03-30 02:30", "03-31 03:00", "04-01 02:30"]
    assert local(slots(timetable, AUTUMN, 3)) == ["10-26 02:30", "10-27 02:30", "10-28 02:30"]
    assert local(slots(timetable, "2030-10-27T02:10+01:00", 1)) == ["10-28 02:30"]


@pytest.mark.parametrize("hour", [0, 1, 2, 3, 4, 23])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Vienna", "2030-03-31"),
        ("Europe/Vienna", "2030-10-27"),
        ("America/Santiago", "2030-04-07"),
        ("America/Santiago", "2030-09-08"),
        ("Australia/Lord_Howe", "2030-04-07"),
        ("Australia/Lord_Howe", "2030-10-06"),
        ("Pacific/Chatham", "2030-04-07"),
        ("Pacific/Chatham", "2030-09-29"),
    ],
)
def test_a_wildcard_fires_whenever_the_clock_matches_however_it_changes(zone, change, hour):
    zone, start = ZoneInfo(zone), datetime.fromisoformat(f"{change}T00:00Z") - timedelta(days=2)
    ticks = (start + timedelta(minutes=15 * n) for n in range(1, 4 * 96))
    expected = [tick for tick in ticks if tick.astimezone(zone).hour == hour]
    assert slots(f"*/15 {hour} * * *", start.isoformat(), len(expected), zone) == expected


def test_a_wildcard_that_matches_only_skipped_times_has_no_slot():
    assert slots("* 2 * 3 0L", SPRING, 1) == [None]


@pytest.mark.parametrize(
    ("timetable", "gap"),
    [
        ("* * * * *", timedelta(minutes=1)),
        ("@hourly", timedelta(hours=1)),
        ({"every": "minutes", "interval": 45}, timedelta(minutes=45)),
        ({"every": "hour", "interval": 5, "at": ":15"}, timedelta(hours=5)),
    ],
)
@pytest.mark.parametrize("start", ["2030-03-31T01:30+01:00", "2030-10-27T01:30+02:00"])
def test_short_intervals_keep_their_spacing_through_clock_changes(timetable, gap, start):
    assert {b - a for a, b in pairwise(slots(timetable, start, 200))} == {gap}


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ({"every": "weekday"}, "01-04 01-07 01-08"),
        ({"every": "week", "day": 7}, "01-06 01-13 01-20"),
        ({"every": "week", "day": "Friday", "interval": 2}, "01-11 01-25 02-08"),
        ({"every": "day", "interval": 20}, "01-09 01-29 02-18"),
        ({"every": "month", "day": 30}, "01-30 02-28 03-30 04-30"),
        ({"every": "month", "day": 31}, "01-31 02-28 03-31 04-30"),
        ({"every": "month", "interval": 3}, "04-01 07-01 10-01"),
    ],
)
def test_presets_fall_on_their_days(preset, expected):
    start, days = "2030-01-03T12:00+01:00", expected.split()
    found = slots(preset, start, len(days))
    assert local(found) == [f"{day} 00:00" for day in days]


@pytest.mark.parametrize(
    "timetable",
    ["30 2 * * *", "30 1 * * *", "*/20 * * * *", "0 0 29 2 *", {"every": "week", "interval": 2}],
)
@pytest.mark.parametrize("start", ["2030-03-31T00:00+01:00", "2030-10-27T01:00+02:00"])
def test_the_latest_slot_is_the_last_one_that_next_slot_gave(timetable, start):
    for earlier, later in pairwise(slots(timetable, start, 8)):
        for now in (earlier, earlier + timedelta(minutes=19), later - timedelta.resolution):
            assert latest_slot(schedule(timetable), VIENNA, now) == earlier


def test_the_triggers_zone_wins_over_the_graphs():
    trigger = schedule("@daily", timezone="Asia/Tokyo")
    slot = next_slot(trigger, VIENNA, datetime.fromisoformat(SPRING))
    assert slot.isoformat() == "2030-03-30T15:00:00+00:00"
