"""Dates and times are read in their usual spellings, and the order of day and month is never guessed."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets_tests.ingestion.files import PAYMENT, as_csv, column, records, refusal, with_each


def times(texts, **reading):
    found = column("transaction_date", with_each("transaction_date", texts), **reading)
    return [each and f"{each:%Y-%m-%d %H:%M}" for each in found]


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-14T10:00:00Z", "2025-03-14t10:00:00z", "2025-03-14 10:00:00 UTC", "2025-03-14T10:00Z"),
        *("2025-03-14T15:30:00+05:30", "2025-03-14T11:00:00+0100", "2025-03-14 05:00:00-05"),
        *(
            "2025-03-14T10:00:00.123456789Z",
            "2025-03-14 11:00:00 +0100 CET",
            "2025-03-14T11:00+01:00[Europe/Paris]",
        ),
        *(
            "2025-03-14 11:00",
            "2025/3/14 11:00:00",
            "20250314T100000Z",
            "20250314110000",
            "2025-03-14 11:00:00 CET",
        ),
        *(
            "14/03/2025 11:00",
            "3/14/25 11:00 AM",
            "14.03.2025, 11:00:00",
            "14-03-2025 11h00",
            "03/14/2025 03:00:00 PDT",
        ),
        *(
            "14 March 2025 11:00",
            "14-Mar-25 11:00",
            "March 14th, 2025 at 11am",
            "14 mars 2025 à 11:00",
            "14. März 2025 11:00",
        ),
        *(
            "Fri, 14 Mar 2025 10:00:00 GMT",
            "Fri Mar 14 11:00:00 2025",
            "Fri Mar 14 2025 11:00:00 GMT+0100 (CET)",
        ),
        *(
            "1741946400",
            "1741946400.25",
            "1.7419464E9",
            "2025-03-14 10:00:00 Europe/London",
            "1741946400000",
            "1741946400000000",
            "1741946400000000000",
            "45730.458333333",
        ),
    ],
)
def test_the_usual_spellings_of_one_instant(text):
    assert times([text]) == ["2025-03-14 10:00"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("2025-03-14", "2025-03-13 23:00", id="a date alone is midnight"),
        pytest.param("20250314", "2025-03-13 23:00", id="a date without separators too"),
        pytest.param("2024-02-29", "2024-02-28 23:00", id="a leap day"),
        pytest.param("2025-10-26 02:30", "2025-10-26 00:30", id="a repeated time is the earlier"),
        pytest.param("2025-03-30 02:30", "2025-03-30 01:30", id="a skipped time moves forward"),
        pytest.param("30 Mar 2025 02:30", "2025-03-30 01:30", id="in any spelling"),
        pytest.param("2025-10-26 02:30 CET", "2025-10-26 01:30", id="a zone's name picks the later"),
        pytest.param("2099-07-01 12:00", "2099-07-01 10:00", id="summer time goes on"),
        pytest.param("3/14/2025 12:05 AM", "2025-03-13 23:05", id="12 AM is midnight"),
        pytest.param("03/03/2025", "2025-03-02 23:00", id="day and month are equal"),
    ],
)
def test_a_time_with_no_offset_is_in_the_business_zone(text, expected):
    assert times([text]) == [expected]


def test_a_text_that_is_not_a_date_is_a_problem():
    texts = [
        "2025-02-30",
        "2025-02-29T10:00:00Z",
        "2025-03-14 25:00",
        "0001-01-01",
        "1899-12-30",
        "9999-12-31T23:00:00Z",
    ]
    texts += [
        "13/13/2025",
        "March 2025",
        "10:00",
        "0",
        "12345",
        "yesterday",
        "1.74195E+12",
        "2025-03-14 10:00 IST",
        "2025-03-14T10:00+99:00",
    ]
    found = records(with_each("transaction_date", texts))
    assert {(each["transaction_date"], each["amount"]) for each in found} == {(None, 5)}
    assert all("set date_format" in each["problem"] for each in found)


@pytest.mark.parametrize("padding", [0, 400])
@pytest.mark.parametrize(
    ("other", "expected"), [("14/03/2025 10:00", "2025-04-03"), ("3/14/2025", "2025-03-04")]
)
def test_the_rest_of_the_column_decides_the_order_of_day_and_month(other, expected, padding):
    assert times(["03/04/2025 12:00"] * (padding + 1) + [other])[0].startswith(expected)


@pytest.mark.parametrize("padding", [0, 400])
@pytest.mark.parametrize(
    "texts",
    [
        ["03/04/2025 12:00"],
        ["03.04.2025"],
        ["03/04/2025", "13/01/2025", "01/13/2025"],
        ["03/04/2025", "31/02/2025"],
        ["25-03-14"],
    ],
)
def test_an_order_that_stays_ambiguous_refuses_the_file(texts, padding):
    message = refusal(with_each("transaction_date", ["2025-03-14"] * padding + texts))
    assert message.startswith(f'line {padding + 2}: "{texts[0][:10]}"')
    assert "date_format" in message


def test_date_format_decides_the_order_and_is_never_overridden():
    texts = ["03/04/2025 12:00", "3/4/2025", "2025-03-14T10:00:00Z", "03/14/2025 12:00"]
    found = times(texts, date_format="%d/%m/%Y %H:%M", timezone="UTC")
    assert found == ["2025-04-03 12:00", "2025-04-03 00:00", "2025-03-14 10:00", None]
    assert times(["25-03-14"], date_format="%y-%m-%d", timezone="UTC") == ["2025-03-14 00:00"]
    assert times(["2025-03-04"], date_format="%Y-%d-%m", timezone="UTC") == ["2025-04-03 00:00"]


def test_a_date_and_a_time_may_be_two_fields():
    sent = as_csv([PAYMENT | {"Day": "14/03/2025", "Time": "11:00:00"}])
    assert column("transaction_date", sent, columns={"transaction_date": "Day + Time"}) == [
        datetime(2025, 3, 14, 10, tzinfo=UTC)
    ]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.datetimes(datetime.fromisoformat("1975-01-01"), datetime.fromisoformat("2200-01-01")), min_size=1
    ),
    st.sampled_from(["Europe/Paris", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"]),
)
def test_times_parsed_by_arrow_and_by_python_agree_with_zoneinfo(walls, zone):
    expected = [wall.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for wall in walls]
    for spelling in ("%Y-%m-%dT%H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"):
        sent = with_each("transaction_date", [f"{wall:{spelling}}" for wall in walls])
        assert [each.timestamp() for each in column("transaction_date", sent, timezone=zone)] == [
            each.timestamp() for each in expected
        ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fri Mar 14 10:00:00 UTC 2025", "2025-03-14 10:00"),
        ("Fri Mar 14 11:00:00 CET 2025", "2025-03-14 10:00"),
        ("Fri Mar 14 12:00:00 +0200 2025", "2025-03-14 10:00"),
        ("2025-03-14T10:00:00Z[UTC]", "2025-03-14 10:00"),
        ("2025-03-14T10:00:00Z[Europe/Paris]", "2025-03-14 10:00"),
        ("2025-03-14T10:00:00[Europe/London]", "2025-03-14 10:00"),
        ("2025-03-14+01:00", "2025-03-13 23:00"),
        ("2025-03-14-10:00", None),
        ("vendredi 14 mars 2025", "2025-03-13 23:00"),
        ("mar. 11 mars 2025", "2025-03-10 23:00"),
        ("Mar 11 2025", "2025-03-10 23:00"),
        ("Freitag, 14. März 2025 11:00", "2025-03-14 10:00"),
        ("viernes, 14 de marzo de 2025", "2025-03-13 23:00"),
    ],
)
def test_weekdays_and_zones_in_their_usual_places(text, expected):
    assert times([text]) == [expected]


@pytest.mark.parametrize(
    ("text", "date_format", "expected"),
    [
        ("250314103000", "%y%m%d%H%M%S", "2025-03-14 10:30"),
        ("140320251030", "%d%m%Y%H%M", "2025-03-14 10:30"),
        ("946684800", "%s", "2000-01-01 00:00"),
        ("946684800000", "%s", "2000-01-01 00:00"),
    ],
)
def test_a_compact_date_is_never_guessed_to_be_an_epoch(text, date_format, expected):
    [found] = records(with_each("transaction_date", [text]))
    assert found["transaction_date"] is None
    assert "date_format" in found["problem"]
    assert times([text], date_format=date_format, timezone="UTC") == [expected]
