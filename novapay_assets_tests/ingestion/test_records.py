"""The records that each kind of file gives, and how stored fields are parsed again under new settings."""

import json
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from novapay_assets.ingestion.reader.reading import read, reread, survey
from novapay_assets_tests.ingestion.files import (
    HEADER,
    PAYMENT,
    ROW,
    as_csv,
    as_zip,
    column,
    records,
    refusal,
    source,
    table,
    with_each,
)

ECB_XML = """<?xml version="1.0" encoding="UTF-8"?>
<gesmes:Envelope xmlns:gesmes="http://www.gesmes.org/xml/2002-08-01"><Cube><Cube time='2025-03-14'>
<Cube currency='USD' rate='1.0889'/><Cube currency='CZK' rate='25.032'/>
</Cube></Cube></gesmes:Envelope>"""


@pytest.mark.parametrize(
    ("name", "texts", "expected"),
    [
        ("currency", [" eur ", "978", "36", "EURO", "", "000"], ["EUR", "EUR", "AUD", "EURO", None, "000"]),
        ("type", ["", "REFUND", "Payment"], ["payment", "refund", "payment"]),
        ("status", ["", " Declined"], ["approved", "declined"]),
        ("country", ["fr", " "], ["FR", None]),
        ("merchant_name", ["Cafe\u0301", " Shop\xa0\0"], ["Café", "Shop"]),
        ("transaction_id", ["007", "1E5", "12E345", "1.5"], ["007", "1E5", "12E345", "1.5"]),
    ],
)
def test_texts_are_normalized(name, texts, expected):
    assert [(each[name], each["problem"]) for each in records(with_each(name, texts))] == [
        (each, None) for each in expected
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("transaction_id", text) for text in (" ", "1.23457E+15", "1,23457E+15", "1E+15")),
        *(
            ("customer_id", "1.23457E+15"),
            ("transaction_date", ""),
            ("type", "gift"),
            ("status", "pending"),
        ),
    ],
)
def test_an_unusable_transaction_keeps_what_could_be_read(name, text):
    [found] = records(with_each(name, [text]))
    assert name in found["problem"]
    assert (found["amount"], found["currency"]) == (5, "EUR")


def test_a_feeds_settings_map_translate_and_fill():
    sent = [
        {"Ref": "a", "sum": {"value": 5}, "amount": 9, "transaction_date": "2025-03-14", "Kind": "Charge"},
        {"Ref": "b", "sum": {"value": 6}, "transaction_date": "2025-03-14", "currency": None, "note": " "},
    ]
    first, second = records(
        json.dumps(sent),
        columns={"transaction_id": "ref", "amount": "sum.value", "type": "Kind"},
        values={"type": {"charge": "refund"}},
        defaults={"currency": "usd"},
    )
    assert (first["amount"], first["currency"], first["type"], first["extra"]) == (
        5,
        "USD",
        "refund",
        {"amount": "9"},
    )
    assert (second["currency"], second["extra"]) == (None, {}), "a default fills no blank"


def test_a_missing_mapped_column_is_not_replaced_by_another():
    assert 'no column "Gross"' in refusal(f"{HEADER}\n{ROW}", columns={"amount": "Gross"})


def test_a_customer_states_clears_or_leaves_each_attribute():
    sent = '{"customerId":"c1","country":"fr","segment":null,"Loyalty Tier":"gold"}\n'
    sent += '{"customer_id":"c2","deleted":"Yes"}\n'
    first, second, third = records(sent + '{"customer_id":"c3","deleted":"maybe"}', "customers")
    assert first["attributes"] == {"country": "FR", "segment": None, "loyalty_tier": "gold"}
    assert (first["deleted"], second["deleted"], second["attributes"]) == (False, True, {})
    assert third["problem"] == "deleted is not true or false: translate it in values"


def test_a_merchant_needs_an_id_and_a_name():
    found = column("problem", "merchant_id,merchant_name\nm1,Shop\nm2,\n,Shop\n", "merchants")
    assert found == [None, "it has no merchant_name", "it has no merchant_id"]


def test_the_usual_spellings_of_true_and_false():
    texts = ["TRUE", "1", "1.0", "y", "Oui", "VRAI", "false", "0", "No", "FAUX", "", "2", "-1"]
    sent = as_csv([{"transaction_id": "t1", "is_fraud": text} for text in texts])
    assert column("is_fraud", sent, "labels") == [True] * 6 + [False] * 4 + [None] * 3


def test_a_decision_states_only_what_it_changes():
    lines = [
        "Write Off,me,why,",
        "write-off,me,why,",
        "fix,me,why,12.5",
        "fix,me,why,lots",
        "undo,me,why,",
        "fix,,why,",
    ]
    found = records("\n".join(["action,decided_by,reason,amount", *lines]), "decisions")
    assert [(each["action"], each["amount"], each["type"]) for each in found[:3]] == [
        ("write_off", None, None),
        ("write_off", None, None),
        ("fix", 12.5, None),
    ]
    assert [bool(each["problem"]) for each in found] == [False] * 3 + [True] * 3


def quotes(data):
    return [
        each["problem"] or [tuple(quote.values()) for quote in each["quotes"]] for each in records(data, "fx")
    ]


def test_a_quote_is_kept_as_published():
    day = date(2025, 3, 14)
    lines = [
        "usd,2025-03-14,,1.0889",
        "IDR,2025-03-14T23:30:00Z,0.000056123456789012,",
        "RUB,2025-03-14,,N/A",
    ]
    lines += [
        "USD,2025-03-14,1,1",
        "USD,2025-03-14,0,",
        "USD,2025-03-14,-1,",
        "USD,2025-03-14,,2e9",
        "USD,2025-03-14,,",
    ]
    found = quotes("\n".join(["currency,rate_date,rate,per_eur", *lines]))
    assert found[:3] == [
        [("USD", day, None, Decimal("1.0889"))],
        [("IDR", day, Decimal("0.000056123456789012"), None)],
        [],
    ]
    assert all(isinstance(each, str) for each in found[3:])


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(
            as_zip({"eurofxref-hist.csv": "Date,USD,CYP,CZK,\n2025-03-14,1.0889,N/A,25.032,\n"}), id="history"
        ),
        pytest.param("Date, USD, CZK, \n14 March 2025, 1.0889, 25.032, \n", id="daily"),
        pytest.param(ECB_XML, id="XML"),
        pytest.param("Date;USD;CZK\n14/03/2025;1,0889;25,032\n", id="saved in France"),
    ],
)
def test_the_ecbs_wide_files(data):
    day = date(2025, 3, 14)
    assert quotes(data) == [[("USD", day, None, Decimal("1.0889")), ("CZK", day, None, Decimal("25.032"))]]


def test_xml_is_read_only_whole_and_only_for_rates():
    assert "cut short" in refusal(ECB_XML[:-9], "fx")
    assert "not valid" in refusal(ECB_XML.replace("\n", '<!DOCTYPE a [<!ENTITY b "c">]>', 1), "fx")
    assert "only for the ECB's rates" in refusal(ECB_XML)


def test_files_read_together_keep_their_own_settings_and_order():
    major, minor = source(), pickle.loads(pickle.dumps(source(amount_unit="minor")))
    sent = [(with_each("amount", ["1", "2"]), major), (with_each("amount", ["300"]), minor), ("", major)]
    sent += [(json.dumps(PAYMENT), major), (with_each("amount", ["6"]), major)]
    batches = list(
        read((text.encode(), origin, survey(text.encode(), origin).reading) for text, origin in sent)
    )
    found = sorted(
        (each["file"], each["ordinal"], each["transaction"]["amount"])
        for batch in batches
        for each in batch.to_pylist()
    )
    assert found == [(0, 0, 1), (0, 1, 2), (1, 0, 3), (3, 0, 5), (4, 0, 6)]
    assert len(batches) == 3, "files that are read in the same way are parsed together"


def test_stored_fields_are_read_again_under_new_settings():
    sent = "transaction_id;amount;currency;transaction_date;type;Shop\n"
    sent += "a;1,5;EUR;14/03/2025;sale;A\nb;1,234;EUR;03/04/2025;sale;B\n"
    stored, reading = table(sent), survey(sent.encode(), source()).reading
    assert stored["problem"].null_count == 0
    changed = source(values={"type": {"sale": "payment"}}, columns={"merchant_name": "Shop"}, timezone="UTC")
    problems, _, values = reread(stored["fields"].combine_chunks().slice(1), changed, reading)
    assert problems == pa.nulls(1, pa.string())
    [found] = values.to_pylist()
    assert (found["amount"], found["merchant_name"], found["extra"]) == (Decimal("1.234"), "B", [])
    assert found["transaction_date"] == datetime(2025, 4, 3, tzinfo=UTC)


def test_reading_again_does_not_guess_the_decimal_mark_of_a_newly_mapped_column():
    sent = as_csv([PAYMENT | {"Net": "1,234"}], ";")
    stored, reading = table(sent)["fields"].combine_chunks(), survey(sent.encode(), source()).reading
    assert "set decimal" in reread(stored, source(columns={"amount": "Net"}), reading)[0][0].as_py()
