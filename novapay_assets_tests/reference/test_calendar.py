from datetime import date

import numpy as np
import pytest

from novapay_assets.reference.calendar import open_days
from novapay_assets.settings import Fx


@pytest.mark.parametrize(
    ("fx", "day", "is_open"),
    [
        pytest.param(Fx(), "2025-04-17", True, id="an ordinary Thursday"),
        pytest.param(Fx(), "2025-04-18", False, id="Good Friday"),
        pytest.param(Fx(), "2025-04-19", False, id="a Saturday"),
        pytest.param(Fx(), "2025-04-21", False, id="Easter Monday"),
        pytest.param(Fx(), "2025-05-01", False, id="Labour Day"),
        pytest.param(Fx(), "2025-07-14", True, id="a national holiday"),
        pytest.param(Fx(), "2025-12-26", False, id="the day after Christmas"),
        pytest.param(Fx(), "1999-04-02", True, id="Good Friday was open in 1999"),
        pytest.param(Fx(), "1999-12-31", False, id="the eve of 2000"),
        pytest.param(Fx(), "2001-12-31", False, id="the eve of euro cash"),
        pytest.param(Fx(), "2002-12-31", True, id="any other New Year's Eve"),
        pytest.param(Fx(), "2100-01-01", False, id="the last year"),
        pytest.param(Fx(calendar="weekdays"), "2025-04-18", True, id="weekdays has no holidays"),
        pytest.param(Fx(calendar="weekdays"), "2025-04-20", False, id="weekdays has weekends"),
        pytest.param(Fx(calendar="every_day"), "2025-04-20", True, id="every day"),
        pytest.param(Fx(closed_days=[date(2025, 7, 14)]), "2025-07-14", False, id="a day in closed_days"),
    ],
)
def test_open_days(fx, day, is_open):
    assert np.is_busday(day, busdaycal=open_days(fx)) == is_open


def test_2025_has_110_days_without_a_rate():
    assert np.busday_count("2025-01-01", "2026-01-01", busdaycal=open_days(Fx())) == 365 - 110
