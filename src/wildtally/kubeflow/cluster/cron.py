"""Ordinary cron, spelt so that Kubeflow reads it in the same way.

Kubeflow's parser, robfig/cron, takes the first field for seconds and has no weekday 7. Its
versions differ on steps in the day fields, so it is given only numbers, ranges and plain stars.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from typing import Self, cast

from cronsim import CronSim, CronSimError

from wildtally.errors import WildtallyError

_MACROS = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(["@daily", "@midnight"], "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    **dict.fromkeys(["@yearly", "@annually"], "0 0 1 1 *"),
}
_FORM = 'give minute, hour, day, month and weekday, such as "0 3 * * 1" for Mondays at 03:00'


@dataclass(frozen=True)
class Cron:
    """
    >>> Cron.parse("30 */6 * nov-dec 5-7").for_kubeflow
    '0 30 0,6,12,18 * 11-12 0,5-6'
    """

    text: str
    for_kubeflow: str

    @classmethod
    def parse(cls, written: str) -> Self:
        text = " ".join(written.split())
        try:
            return cls(text, _translated(_MACROS.get(text.lower(), text)))
        except CronSimError as error:
            raise WildtallyError(f"the cron {text!r} cannot be used: {error}") from None

    def times_after(self, moment: datetime, number: int) -> list[datetime]:
        return list(islice(CronSim(self.for_kubeflow, moment), number))


def _translated(text: str) -> str:
    if "TZ=" in text.upper():
        raise CronSimError("Kubeflow has one time zone for all schedules, so give the time in it")
    if len(text.split()) != 5:
        raise CronSimError(_FORM)
    try:
        parsed = CronSim(text, datetime.min)
    except (CronSimError, ValueError, TypeError) as error:
        fault = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        raise CronSimError(f"{fault}; {_FORM}") from None
    if min(parsed.days) < 0 or not all(isinstance(day, int) for day in parsed.weekdays):
        raise CronSimError("Kubeflow has no L, W or #, so name the days")
    days = _field(parsed.days, 31)
    weekdays = _field({cast(int, day) % 7 for day in parsed.weekdays}, 7)
    if parsed.day_and and "*" not in (days, weekdays):
        raise CronSimError(
            "crons disagree on a step such as */2 in one day field beside a choice in the other. "
            "Leave one of them as *, or list the days to run on either"
        )
    if not parsed.day_and and "*" in (days, weekdays):
        # Either field may match, and one always does.
        days = weekdays = "*"
    clock = ["0", _field(parsed.minutes, 60), _field(parsed.hours, 24)]
    return " ".join([*clock, days, _field(parsed.months, 12), weekdays])


def _field(values: Collection[int], possible: int) -> str:
    if len(values) == possible:
        return "*"
    in_a_row = groupby(enumerate(sorted(values)), key=lambda pair: pair[1] - pair[0])
    spans = [[value for _, value in span] for _, span in in_a_row]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
