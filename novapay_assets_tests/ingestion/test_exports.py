"""Files as other systems export them. Each gives the right values, or names the setting that it needs."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from novapay_assets.file_settings import Feed
from novapay_assets.ingestion.reader.reading import Reading, survey
from novapay_assets.ingestion.reader.source import Source
from novapay_assets_tests.ingestion.files import (
    HEADER,
    PAYMENT,
    ROW,
    as_csv,
    as_xlsx,
    column,
    records,
    refusal,
    with_each,
)

# With 400 rows, the file is long enough to be read by Arrow.
SIZES = pytest.mark.parametrize("count", [1, 400])
UNDATED = {name: value for name, value in PAYMENT.items() if name != "transaction_date"}


def two_columns(*pairs, names=("Credit", "Debit"), **others):
    rest = {name: value for name, value in PAYMENT.items() if name != "amount"}
    return as_csv([rest | others | dict(zip(names, pair, strict=True)) for pair in pairs], ";")


def money(data, **settings):
    return [(each["type"], each["amount"]) for each in records(data, **settings)]


def test_credit_minus_debit_gives_each_row_its_sign():
    sent = two_columns(
        ("80,00", ""), ("", "1.030,50"), ("0,00", "7"), ("5", "0"), ("-", "2"), ("0", "0"), ("", "")
    )
    assert money(sent, columns={"amount": "Credit - Debit"}) == [
        ("payment", 80),
        ("refund", Decimal("1030.50")),
        ("refund", 7),
        ("payment", 5),
        ("refund", 2),
        ("payment", 0),
        ("payment", None),
    ]


@pytest.mark.parametrize(
    ("pair", "joined", "hint"),
    [
        (("", "-30"), "Credit - Debit", 'Credit - Debit is "-30": "Debit" is signed already: join it with +'),
        (("5", "-300"), "Credit + Debit", 'Credit + Debit is "5|-300": both hold an amount'),
        (("", "7 CR"), "Credit - Debit", 'Credit - Debit is "7 CR": "Debit" is signed already'),
        (("5", "n/a"), "Credit - Debit", 'Credit - Debit is "5|n/a": no number'),
    ],
)
def test_two_columns_that_do_not_give_one_amount_get_a_hint(pair, joined, hint):
    (found,) = records(two_columns(pair), columns={"amount": joined})
    assert (found["amount"], found["problem"]) == (None, None)
    assert found["hint"].startswith(hint)


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        pytest.param(("Credit", "Debit"), [("80", ""), ("", "30")], id="both"),
        pytest.param(("Credit", "Debit"), [("", "30")], id="debits alone"),
        pytest.param(("Credit", "Debit"), [("", "30 IDR")], id="a currency that ends in DR"),
        pytest.param(("Paid out", "Paid in"), [("30", "0.00")], id="the debit first"),
        pytest.param(("Wpływy", "Wydatki"), [("80", ""), ("", "30")], id="unknown words"),
    ],
)
def test_debits_with_no_sign_and_no_type_are_refused(names, pairs):
    settings = {"columns": {"amount": " + ".join(names)}, "negative_is_refund": True}
    credit, debit = reversed(names) if "out" in names[0] else names
    assert f'amount = "{credit} - {debit}"' in refusal(two_columns(*pairs, names=names), **settings)
    assert money(two_columns(*pairs, names=names, type="refund"), **settings)[-1][0] == "refund"


def test_signed_debits_need_no_type():
    settings = {"columns": {"amount": "Credit + Debit"}, "negative_is_refund": True}
    assert money(two_columns(("80", "0,00"), ("", "-30")), **settings) == [("payment", 80), ("refund", 30)]


def test_an_amount_may_be_marked_as_a_debit_or_a_credit():
    marked = ["1,250.00 DR", "12.50Cr", "DR 3", "€4.00 dr.", "-5 CR", "6 IDR", "-7"]
    assert money(with_each("amount", marked)) == [
        ("refund", 1250),
        ("payment", Decimal("12.50")),
        ("refund", 3),
        ("refund", 4),
        ("payment", None),
        ("payment", None),
        ("payment", -7),
    ]
    # A debit mark in the file overrides the type's usual direction.
    [undone] = records(with_each("amount", ["9 DR"], type="payment"))
    assert (undone["type"], undone["direction"], undone["amount"]) == ("payment", "out", 9)
    beside = two_columns(("8", "DBIT"), ("9", "C"), ("1", "?"), ("2", "-"), ("3", "+"), names=("Amt", "Side"))
    assert money(beside, columns={"amount": "Amt + Side"}) == [
        ("refund", 8),
        ("payment", 9),
        ("payment", None),
        ("refund", 2),
        ("payment", 3),
    ]


def utc(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("PDT", "2025-07-01T03:30"),
        ("CDT", "2025-07-01T01:30"),
        ("HKT", "2025-06-30T12:30"),
        ("AEDT", "2025-06-30T09:30"),
        ("+05:30", "2025-06-30T15:00"),
        ("GMT-4", "2025-07-01T00:30"),
        ("America/New_York", "2025-07-01T00:30"),
        ("Eastern Time (US & Canada)", "2025-07-01T00:30"),
        ("Pacific Daylight Time", "2025-07-01T03:30"),
        ("W. Europe Standard Time", "2025-06-30T18:30"),
        ("(UTC+09:00) Tokyo", "2025-06-30T11:30"),
        ("London", "2025-06-30T19:30"),
        ("Japan Standard Time", "2025-06-30T11:30"),
        ("CST", None),
        ("Olympus Time", None),
    ],
)
def test_a_zone_is_read_beside_the_time_or_in_a_column_of_its_own(zone, expected):
    sent = as_csv([PAYMENT | {"transaction_date": "2025-06-30 20:30:00", "Time Zone": zone}])
    for settings in ({}, {"columns": {"transaction_date": "transaction_date + Time Zone"}}):
        (found,) = records(sent, **settings)
        assert found["transaction_date"] == utc(expected)
        assert expected or "timezone" in found["problem"]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("transaction_date (UTC)", {}, "2025-06-30T23:30"),
        ("Created (UTC)", {"timezone": "Asia/Tokyo"}, "2025-06-30T23:30"),
        ("created_utc", {}, "2025-06-30T23:30"),
        ("Date [America/Chicago]", {}, "2025-07-01T04:30"),
        ("Date (EST)", {}, "2025-07-01T03:30"),
        ("UTC Date", {}, "2025-06-30T23:30"),
        ("Date PST", {}, "2025-07-01T06:30"),
        ("Date (UTC−5)", {}, "2025-07-01T04:30"),
        ("Date (CST)", {}, None),
        ("Date (CST)", {"timezone": "America/Chicago"}, "2025-07-01T04:30"),
        ("Date", {"timezone_column": "Mistyped"}, None),
        ("Date (booked)", {}, "2025-06-30T21:30"),
    ],
)
def test_a_zone_is_read_in_a_columns_name(name, settings, expected):
    mapped = {} if name.startswith("transaction") else {"columns": {"transaction_date": name}}
    sent = as_csv([UNDATED | {name: "2025-06-30 23:30"}])
    assert column("transaction_date", sent, **mapped, **settings) == [utc(expected)]


def test_a_zone_column_moves_no_day_and_no_time_that_has_an_offset():
    sent = with_each("transaction_date", ["2025-04-01", "2025-04-01T10:00:00Z"], timezone="HKT")
    assert column("transaction_date", sent) == [utc("2025-03-31T22:00"), utc("2025-04-01T10:00")]
    assert column("problem", sent.replace("HKT", "nowhere")) == [None, None]


def test_a_zone_column_that_disagrees_with_the_setting_holds_the_record_until_one_is_chosen():
    sent = with_each("transaction_date", ["2025-04-01 10:00"], timezone="HKT")
    assert 'timezone_column = "timezone"' in column("problem", sent, timezone="UTC")[0]
    for chosen, expected in (("timezone", "2025-04-01T02:00"), ("", "2025-04-01T10:00")):
        assert column("transaction_date", sent, timezone="UTC", timezone_column=chosen) == [utc(expected)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Transaction Timezone": "HKT"}, "2025-04-01T02:00"),
        ({"tz_offset": "-0300"}, "2025-04-01T13:00"),
        ({"tz_offset": "-300"}, None),
        ({"device_timezone": "HKT", "Zone": "North"}, "2025-04-01T08:00"),
    ],
)
def test_which_field_is_the_zone_of_the_time(fields, expected):
    assert column("transaction_date", with_each("transaction_date", ["2025-04-01 10:00"], **fields)) == [
        utc(expected)
    ]


def test_a_customers_zone_is_only_an_attribute():
    sent = 'customer_id,effective_at,timezone,risk_level\nc,2025-04-01 10:00,HKT,="High"\n'
    (found,) = records(sent, "customers")
    assert found["effective_at"] == utc("2025-04-01T08:00")
    assert found["attributes"] == {"timezone": "HKT", "risk_level": "high"}


@SIZES
@pytest.mark.parametrize(
    ("line", "settings", "name"),
    [
        pytest.param('="t1",="5.00",EUR,2025-03-14T10:00:00Z,Shop', {}, "Shop", id="formulas"),
        pytest.param('"=""t1""",5.00,EUR,2025-03-14T10:00:00Z,Shop', {}, "Shop", id="a quoted formula"),
        pytest.param(f"{ROW}\xa0&\u202fCo\u200b.", {}, "Shop & Co.", id="odd spaces"),
        pytest.param(
            't1,"5.00"\t\t,EUR,2025-03-14T10:00:00Z,\t"Shop"\t', {}, "Shop", id="tabs around quotes"
        ),
        pytest.param(f"{ROW},", {}, "Shop", id="a trailing separator"),
        pytest.param(f"{ROW},,,", {}, "Shop", id="several trailing separators"),
        pytest.param(ROW[:-4] + r'"Bar \"Luna\", 2"', {}, 'Bar "Luna", 2', id="a plain escape"),
        pytest.param(ROW[:-4] + r"A\, B:\dir", {"escape": "\\"}, "A, B:\\dir", id="an escaped separator"),
        pytest.param(ROW[:-4] + r'"C:\"', {}, "C:\\", id="no escape"),
        pytest.param(
            ROW[:-4] + r'"a\",b \\"', {"escape": "\\"}, 'a",b \\', id="an escape that needs its setting"
        ),
        pytest.param(ROW[:-4] + '"a \\"\nb"', {"escape": "\\"}, 'a "\nb', id="an escape over two lines"),
    ],
)
def test_an_exporters_quirk_changes_no_value(line, settings, name, count):
    found = records("\n".join([HEADER, *[line] * count, ""]), **settings)
    assert [(each["transaction_id"], each["amount"], each["merchant_name"]) for each in found] == [
        ("t1", 5, name)
    ] * count
    assert found[0]["raw"] == line


def test_one_long_row_among_valid_rows_is_malformed():
    sent = f"{HEADER},note\n{ROW},\n{ROW}, Inc,\n"
    assert column("problem", sent) == [None, "the row has 7 cells, and the header 6"]


@pytest.mark.parametrize("amount", ["12,50", "1,234.50"])
def test_a_row_whose_amount_was_split_by_a_comma_is_malformed(amount):
    sent = f"transaction_id,currency,transaction_date,amount,note\nt,EUR,2025-03-14,{amount},\n"
    assert column("problem", sent) == ["the row has 6 cells, and the header 5"]


def test_a_field_can_be_both_a_column_and_part_of_an_id():
    sent = as_csv([PAYMENT | {"Seq": '="7"'}])
    (found,) = records(sent, columns={"transaction_id": "transaction_date + Seq"})
    assert (found["transaction_id"], found["problem"]) == ("2025-03-14T10:00:00Z 7", None)


@pytest.mark.parametrize(
    "sent",
    [f"{ROW}\n{ROW}\n", f"{ROW};;\n".replace(",", ";") * 2, as_xlsx(Sheet=[ROW.split(",")] * 2)],
    ids=["commas", "trailing separators", "a sheet"],
)
def test_a_setting_names_the_columns_of_a_file_that_has_no_header(sent):
    assert "header = [" in refusal(sent)
    found = records(sent, header=["Ref", *HEADER.split(",")[1:]], columns={"transaction_id": "Ref"})
    assert [(each["_line"], each["transaction_id"], each["amount"]) for each in found] == [
        (1, "t1", 5),
        (2, "t1", 5),
    ]


def test_a_header_setting_of_the_wrong_width_is_named():
    assert "the 4 cells that the header setting names" in refusal(f"{ROW}\n", header=HEADER.split(",")[:4])


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("customers", "customer_id,country\nTOTAL,FR\nTotal,\nGrand total: 2,\nTotal,1 250\n"),
        ("merchants", "merchant_id,merchant_name\nTOTAL,TotalEnergies\nTotal,\nSumme,2\nTotal,1 250\n"),
    ],
)
def test_a_row_of_totals_is_not_a_customer_or_a_merchant(kind, sent):
    assert column("problem", sent, kind) == [None, *["it is a row of totals"] * 3]


@pytest.mark.parametrize(
    ("name", "text", "setting"),
    [
        ("amount", "12 apples", "values"),
        ("transaction_date", "the ides of March", "date_format"),
        ("type", "Website Payment", "values"),
    ],
)
def test_a_value_that_cannot_be_read_is_named_with_its_setting(name, text, setting):
    (found,) = records(with_each(name, [text]).replace(name, "Theirs"), columns={name: "Theirs"})
    assert found["hint"].startswith(f'Theirs is "{text}"')
    assert setting in (found["problem"] or found["hint"])


@pytest.mark.parametrize("name", ["amount", "transaction_date", "status"])
def test_the_hint_for_an_unreadable_value_shows_no_card(name):
    assert column("hint", with_each(name, ["4111111111111111"]))[0].startswith(
        f'{name} is "************1111"'
    )
    assert "737" not in (column("hint", with_each(name, ["737"], cvv=""))[0] or "")


@pytest.mark.parametrize(
    ("zone", "encoding", "name"),
    [
        ("Europe/Paris", "cp1252", "The £5 Shop"),
        ("UTC", "cp1252", "The £5 Shop"),
        ("Europe/London", "cp1252", "Crème brûlée"),
        ("Europe/Warsaw", "cp1250", "Żabka Łódź"),
        ("Europe/Moscow", "cp1251", "Пятёрочка"),
        ("Europe/Athens", "cp1253", "Καφενείο Αθήνα"),
        ("Europe/Istanbul", "cp1254", "Şişli Çarşısı"),
        ("Asia/Tokyo", "cp932", "とても安い店①"),
        ("Asia/Seoul", "cp949", "서울 커피"),
        ("Asia/Bangkok", "cp874", "ร้านกาแฟ"),
    ],
)
def test_a_code_page_is_detected_with_the_zones_country_as_a_hint(zone, encoding, name):
    data = with_each("merchant_name", [name]).encode(encoding)
    reading = Reading.model_validate_json(survey(data, Source("transactions", Feed(), zone, None)).reading)
    assert name in data.decode(reading.layout.encoding)
    assert column("merchant_name", data, timezone=zone) == [name]
