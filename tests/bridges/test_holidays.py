import sys
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import pytest

from durable import Calendar, ConfigurationError, InvalidInput, public_holidays
from durable.graph.durations import parse_duration
from tests.support.graphs import chain, node

BERLIN = ZoneInfo("Europe/Berlin")


# 2031-01-06, a Monday, is a holiday in Austria and Bavaria, but not in all of Germany.
@pytest.mark.parametrize(
    ("closed", "day"),
    [
        (public_holidays("DE"), 6),
        (public_holidays("de-by"), 7),
        (public_holidays("DE", "AT"), 7),
        (public_holidays("AT", also=[date(2031, 1, 7)]), 8),
        (holidays.country_holidays("AT"), 7),
    ],
)
def test_business_days_pass_over_holidays_and_into_the_next_year(closed, day):
    start = datetime(2030, 12, 31, 10, tzinfo=BERLIN)
    due = Calendar(holidays=closed).after(parse_duration("3 business_days"), start, BERLIN)
    assert due == datetime(2031, 1, day, 10, tzinfo=BERLIN)


def test_a_holiday_that_is_observed_in_the_year_before_counts():
    assert date(2032, 12, 31) in public_holidays("US")


def test_a_year_that_the_package_does_not_know_is_not_taken_to_have_no_holidays():
    last = holidays.country_holidays("LK").end_year
    calendar = Calendar(holidays=public_holidays("AT", "LK"))
    with pytest.raises(InvalidInput, match=f"knows LK only until {last}"):
        calendar.after(
            parse_duration("5 business_days"), datetime(last, 12, 30, tzinfo=BERLIN), BERLIN
        )


@pytest.mark.durable(now=datetime(2097, 12, 24, 20, tzinfo=BERLIN))
async def test_a_workflow_sleeps_through_a_holiday(app, launch, env):
    app.calendar("vienna", Calendar({"mon-fri": "09:00-17:00"}, public_holidays("AT")))
    pause = node("pause", "delay", {"for": "2 business_hours on vienna"})
    instance = await launch(chain(pause, timezone="Europe/Vienna"))
    await env.run_until_idle()
    (timer,) = (await instance.describe()).waiting_for
    assert timer.due_at == datetime(2097, 12, 27, 9, tzinfo=BERLIN) + timedelta(hours=2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: public_holidays(), "needs a region"),
        (lambda: public_holidays("Austria"), 'such as "AT"'),
        (lambda: public_holidays("DE-XX"), "which has .*BY"),
        (lambda: public_holidays("AT", also=["2030-12-24"]), "datetime.date"),
        (lambda: public_holidays("AT", also=date(2030, 12, 24)), "container of dates"),
        (lambda: Calendar(holidays="AT"), "public_holidays"),
    ],
)
def test_what_would_quietly_stay_a_working_day_is_refused(make, message):
    with pytest.raises(ConfigurationError, match=message):
        make()


def test_without_the_package_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    with pytest.raises(ConfigurationError, match="pip install holidays"):
        public_holidays("AT")
