"""The calendar of days on which the source of exchange rates publishes quotes."""

from datetime import date, timedelta
from functools import cache

import numpy as np
from dateutil.easter import easter

from novapay_assets.settings import Fx


def open_days(fx: Fx) -> np.busdaycalendar:
    """Returns the business-day calendar that the `[fx]` settings name, without their `closed_days`."""
    return _calendar(fx.calendar, tuple(fx.closed_days))


@cache
def _calendar(name: str, closed_days: tuple[date, ...]) -> np.busdaycalendar:
    holidays = [*closed_days, *(_target_holidays() if name == "TARGET" else [])]
    return np.busdaycalendar("1111111" if name == "every_day" else "1111100", holidays)


def _target_holidays() -> list[date]:
    """Returns the closing days of TARGET, the euro payment system, whose calendar the ECB's rates follow."""
    # In 1999, its first year, TARGET closed only for New Year and Christmas. It also closed on the last day
    # before the year 2000, and on the last day before euro cash was introduced.
    days = [date(1999, 1, 1), date(1999, 12, 25), date(1999, 12, 31), date(2001, 12, 31)]
    for year in range(2000, 2101):
        good_friday, easter_monday = easter(year) - timedelta(2), easter(year) + timedelta(1)
        days += [date(year, 1, 1), good_friday, easter_monday, date(year, 5, 1)]
        days += [date(year, 12, 25), date(year, 12, 26)]
    return days
