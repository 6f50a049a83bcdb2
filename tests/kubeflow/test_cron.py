from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from cronsim import CronSim
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.kubeflow.schedules import Cron

BOUNDS = [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)]


def kubeflow_times(expression, after):
    """As robfig/cron reads numbers, ranges and stars. It refuses what is out of bounds."""
    fields, allowed = expression.split(), []
    for field, (low, high) in zip(fields, BOUNDS, strict=True):
        spans = [span.split("-") for span in field.replace("*", f"{low}-{high}").split(",")]
        assert all(low <= int(span[0]) <= int(span[-1]) <= high for span in spans)
        allowed.append(sorted({n for s in spans for n in range(int(s[0]), int(s[-1]) + 1)}))
    seconds, minutes, hours, days, months, weekdays = allowed
    combine = all if "*" in (fields[3], fields[5]) else any
    for day in (after + timedelta(days=n) for n in range(20 * 366)):
        if day.month in months and combine([day.day in days, day.isoweekday() % 7 in weekdays]):
            clock = ((h, m, s) for h in hours for m in minutes for s in seconds)
            times = (day.replace(hour=h, minute=m, second=s, microsecond=0) for h, m, s in clock)
            yield from (time for time in times if time > after)


def field(low, high, names=()):
    number = st.integers(low, high)
    span = st.tuples(number, number).map(lambda ends: "{}-{}".format(*sorted(ends)))
    stepped = st.tuples(span | st.just("*"), st.integers(1, 9)).map(lambda p: "{}/{}".format(*p))
    term = st.one_of(number.map(str), span, stepped, *map(st.just, names))
    return st.just("*") | st.lists(term, min_size=1, max_size=3).map(",".join)


CRONS = st.tuples(
    field(0, 59),
    field(0, 23),
    field(1, 31),
    field(1, 12, ["jan", "NOV-DEC"]),
    field(0, 7, ["sun", "Mon-Fri"]),
).map(" ".join)
MOMENTS = st.datetimes(datetime(2025, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC))


@settings(max_examples=300)
@given(CRONS, MOMENTS)
def test_kubeflow_fires_when_ordinary_cron_would_and_when_we_say(text, moment):
    try:
        cron = Cron.parse(text)
    except WildtallyError:
        # Only the day fields give cause: a day that never comes, or a step beside a choice.
        _, _, day, month, weekday = text.split()
        assert day != "*"
        assert month != "*" or (weekday != "*" and "*" in (day[0], weekday[0]))
        assume(False)
    ordinary = list(islice(CronSim(text, moment), 4))
    assert cron.times_after(moment, 4) == ordinary
    assert list(islice(kubeflow_times(cron.for_kubeflow, moment), 4)) == ordinary
    assert len(cron.for_kubeflow) <= 255


@pytest.mark.parametrize(
    ("text", "theirs"),
    [
        ("0 3 * * 1", "0 0 3 * * 1"),
        (" 0\t3 * *  7 ", "0 0 3 * * 0"),
        ("0 3 1 * mon", "0 0 3 1 * 1"),
        ("0 3 1-31 * 1", "0 0 3 * * *"),
        ("0 3 */10 * *", "0 0 3 1,11,21,31 * *"),
        ("@Weekly", "0 0 0 * * 0"),
    ],
)
def test_kubeflow_gets_seconds_first_and_plain_numbers(text, theirs):
    assert Cron.parse(text).for_kubeflow == theirs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 3 * * 1", "give minute, hour"),
        ("@reboot", "give minute, hour"),
        ("", "give minute, hour"),
        ("0 24 * * *", "bad hour"),
        ("0 3 30 2 *", "bad day-of-month"),
        ("0 3 L * *", "no L"),
        ("0 3 * * 1#2", "no L"),
        ("0 3 */2 * 1", "crons disagree"),
        ("CRON_TZ=Europe/Amsterdam 0 3 * * 1", "time zone"),
    ],
)
def test_what_kubeflow_would_misread_is_refused(text, cause):
    with pytest.raises(WildtallyError, match=cause):
        Cron.parse(text)


@settings(max_examples=300)
@given(
    st.lists(
        st.text("0127*/-,#LW²?", min_size=1, max_size=5) | st.just("*"), min_size=5, max_size=5
    )
)
def test_any_five_fields_give_times_or_a_message(fields):
    try:
        cron = Cron.parse(" ".join(fields))
    except WildtallyError:
        return
    assert cron.times_after(datetime(2030, 1, 1), 1)
