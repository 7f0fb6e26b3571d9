"""Amounts are read exactly as people write them, and an ambiguous decimal mark is never guessed."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets_tests.ingestion.files import PAYMENT, as_csv, column, records, refusal, with_each


def amounts(texts, separator=";", **reading):
    return column("amount", with_each("amount", texts, separator), **reading)


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (
            "1234.5",
            [
                "1234.50",
                "1234,5",
                "1,234.50",
                "1.234,50",
                "1 234,50",
                "1\u202f234,50",
                "1'234.50",
                "1’234.50",
            ],
        ),
        (
            "1234.5",
            ["€1,234.50", "1.234,50 €", "EUR 1234.50", "1234.50eur", "+1234.5", "1.2345E+3", "１２３４.５"],
        ),
        (
            "-2.5",
            ["-2.50", "(2.50)", "2,50-", "−2.50", "-€2.50", "€-2.50", "(€2.50)", "€ (2.50)", "(2,50 €)"],
        ),
        ("1234567", ["1,234,567", "1.234.567", "12,34,567", "1 234 567"]),
        ("12", ["12.-", "12,–", "12,- €"]),
        ("19.99", ["19.990000000000002", "19.989999999999998"]),
        ("0.125", ["0,125", ".125", "0.1250"]),
        ("1234.567", ["1234,567", "1 234,567"]),
        ("99999999999999.9999", ["99999999999999.9999"]),
    ],
)
def test_an_amount_is_read_as_people_write_it(expected, texts):
    assert [amounts([text])[0] for text in texts] == [Decimal(expected)] * len(texts)


def test_a_text_that_is_not_one_number_gives_a_null_amount_and_no_problem():
    texts = [
        "",
        "NaN",
        "inf",
        "n/a",
        "#DIV/0!",
        "about 5",
        "5 6",
        "1,23,4",
        "1.2.3",
        "--5",
        "(5",
        "(-5)",
        "5%",
        "5k",
        "10²",
    ]
    texts += ["$5.00", "5.00 USD", "£5", "€5 USD", "1_000", "0x10"]
    found = records(with_each("amount", texts, ";"))
    assert {(each["amount"], each["problem"]) for each in found} == {(None, None)}


@pytest.mark.parametrize("text", ["1e30", "100000000000000", "1.00001", "0.0000000001", "1e-9999", "1e9999"])
def test_an_amount_with_too_many_digits_is_a_problem(text):
    [found] = records(with_each("amount", [text]))
    assert (found["amount"], found["transaction_id"], found["currency"]) == (None, "t1", "EUR")
    assert "digits" in found["problem"]


@pytest.mark.parametrize(
    ("texts", "separator", "reading", "expected"),
    [
        pytest.param(["1,234", "12,50"], ";", {}, "1.234", id="another decimal comma"),
        pytest.param(["1,234", "12.50"], ";", {}, "1234", id="a decimal point"),
        pytest.param(["1.234", "1.234.567"], ";", {}, "1234", id="other thousands points"),
        pytest.param(["1.234 €", *["5"] * 400, "0,125"], "\t", {}, "1234", id="a decimal comma far down"),
        pytest.param(["1.234"], ",", {}, "1.234", id="a point in a comma-separated file"),
        pytest.param(["1,234", "1.234"], ",", {}, "1234", id="that point, for a comma in another row"),
        pytest.param(["1,234"], ";", {"decimal": ","}, "1.234", id="the setting"),
        pytest.param(["1.234"], ",", {"decimal": ","}, "1234", id="the setting, which overrides the format"),
    ],
)
def test_an_ambiguous_mark_is_resolved_by(texts, separator, reading, expected):
    assert amounts(texts, separator, **reading)[0] == Decimal(expected)


@pytest.mark.parametrize(
    ("texts", "separator"),
    [
        (["5", "1,234"], ","),
        (["5", "1.234"], ";"),
        (["1.5", "1,234", "1,5"], ";"),
        (["1.234,5", "1.234"], ","),
    ],
)
def test_a_mark_that_stays_ambiguous_refuses_the_file(texts, separator):
    message = refusal(with_each("amount", texts, separator))
    assert message.startswith(f'line 3: the mark in "{texts[1]}"')
    assert "decimal =" in message


def test_a_json_number_has_a_decimal_point_whatever_is_set():
    sent = json.dumps([PAYMENT | {"amount": 1.234}, PAYMENT | {"amount": "1,234"}])
    assert column("amount", sent, decimal=",") == [Decimal("1.234")] * 2


def test_minor_units_follow_the_currency():
    sent = [PAYMENT | {"amount": "1050", "currency": code} for code in ("eur", "JPY", "414", "EURO")]
    sent += [PAYMENT | {"amount": text} for text in ("1 050", "10.50")]
    found = records(as_csv(sent), amount_unit="minor")
    assert [each["amount"] for each in found] == [10.5, 1050, Decimal("1.05"), None, 10.5, None]
    assert "amount_unit" in found[-1]["problem"]


def test_a_negative_amount_may_be_a_refund():
    found = records(with_each("amount", ["5", "-5", "(5)", "-0", ""]), negative_is_refund=True)
    expected = [("payment", 5), ("refund", 5), ("refund", 5), ("payment", 0), ("payment", None)]
    assert [(each["type"], each["amount"]) for each in found] == expected


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.decimals(-(10**13), 10**13, places=2), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_amount_survives_any_locale(expected, marks):
    assert amounts([f"{each:,f}".translate(str.maketrans(",.", marks)) for each in expected]) == expected
