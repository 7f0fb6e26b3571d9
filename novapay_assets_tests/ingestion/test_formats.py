"""Every file format gives the same records. A malformed row is held alone, and a damaged file is refused."""

import csv
import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from novapay_assets.ingestion.reader import content
from novapay_assets.ingestion.reader.reading import survey
from novapay_assets_tests.ingestion.files import (
    HEADER,
    PAYMENT,
    ROW,
    as_csv,
    as_parquet,
    as_xlsx,
    as_zip,
    column,
    records,
    refusal,
    source,
    table,
)

SENT = [
    {
        "transaction_id": "007",
        "amount": "1234.50",
        "currency": "EUR",
        "transaction_date": "2025-03-14 11:00:00",
        "merchant_name": "Café d’Été",
    },
    {
        "transaction_id": "t2",
        "amount": "19.99",
        "currency": "USD",
        "transaction_date": "2025-07-01 00:00:00",
        "merchant_name": 'Two\nlines; "quoted", too',
    },
]
EXPECTED = [
    ("007", Decimal("1234.50"), "EUR", datetime(2025, 3, 14, 10, tzinfo=UTC), "Café d’Été", None),
    ("t2", Decimal("19.99"), "USD", datetime(2025, 6, 30, 22, tzinfo=UTC), 'Two\nlines; "quoted", too', None),
]
CSV = as_csv(SENT)
BODY = CSV.partition("\n")[2]
JSONL = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in SENT)
WALL = [datetime.fromisoformat(each["transaction_date"]) for each in SENT]
TYPED = [
    each | {"amount": float(each["amount"]), "transaction_date": wall}
    for each, wall in zip(SENT, WALL, strict=True)
]
SHEET = [list(SENT[0]), *(list(each.values()) for each in TYPED)]
TEXTS = {
    "csv": CSV,
    **{f"separated by {mark!r}": as_csv(SENT, mark) for mark in ";\t|~"},
    "all quoted": as_csv(SENT, quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + as_csv(SENT, ";"),
    "title": "Payments, March\n\n# Exported: 2025-07-02\n,,,,\n" + CSV,
    "empty rows": CSV.replace("\nt2", "\n\n,,,,\n   \nt2") + ",,,,\n\n\x1a",
    "repeated header": CSV.replace("\nt2", f"\n{HEADER.upper()}\nt2"),
    "words": " Transaction ID ,AMOUNT,currency,transactionDate,Merchant-Name\n" + BODY,
    "french": "transaction_id,Montant,Devise,Date de transaction,Libellé marchand\n" + BODY,
    "reordered": as_csv([dict(reversed(each.items())) for each in SENT]),
    "trailing separator": as_csv([each | {"": ""} for each in SENT]),
    "first column empty": as_csv([{"": ""} | each for each in SENT]),
    "no last line end": CSV.rstrip(),
    "json lines": JSONL,
    "json lines with gaps": "\n" + JSONL.replace("}\n", "} \n\n"),
    "json array": json.dumps(SENT),
    "json array, indented": json.dumps(SENT, indent=2),
    "json array, one a line": "[\n" + JSONL.replace("}\n", "},\n", 1) + "]",
    "json objects, indented": "\n".join(json.dumps(each, indent=2) for each in SENT),
    "json document": json.dumps(
        {"currency": "EUR", "links": [{"a": 1}], "result": {"items": SENT}}, indent=1
    ),
    "json pages": "\n".join(json.dumps({"data": [each]}) for each in SENT),
}


def parsed(data, **settings):
    return [(*(each[name] for name in SENT[0]), each["problem"]) for each in records(data, **settings)]


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_text_gives_the_same_records_however_it_is_saved(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for line_end in ("\n", "\r\n", "\r"):
            assert parsed(text.replace("\n", line_end).encode(encoding)) == EXPECTED, (encoding, line_end)
    assert parsed(gzip.compress(text.encode("utf-16"))) == EXPECTED
    assert parsed(as_zip({"day/a.dat": text, "__MACOSX/day/._a.dat": "x", ".DS_Store": "x"})) == EXPECTED


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(as_xlsx(Sheet=SHEET), id="xlsx"),
        pytest.param(
            as_xlsx(Sheet=[list(SENT[0]), *(list(each.values()) for each in SENT)]), id="xlsx of text"
        ),
        pytest.param(
            as_xlsx(Notes=[["Read me"]], Data=[["Title"], [], *([None, *row] for row in SHEET)]),
            id="xlsx with notes",
        ),
        pytest.param(as_xlsx(March=SHEET[:2], Empty=[], July=SHEET[::2]), id="a sheet a month"),
        pytest.param(as_zip({"a.xlsx": as_xlsx(Sheet=SHEET)}), id="zipped xlsx"),
        pytest.param(as_parquet(TYPED), id="parquet"),
        pytest.param(gzip.compress(as_parquet(SENT)), id="gzipped parquet of text"),
    ],
)
def test_typed_formats_give_the_same_records(data):
    assert parsed(data) == EXPECTED


def test_a_line_is_where_the_record_starts():
    assert column("_line", "Title\n\n" + as_csv(SENT[::-1])) == [4, 6]
    assert column("_line", json.dumps(SENT, indent=1)) == [2, 9]
    assert column("_line", as_xlsx(Sheet=[[], [], *SHEET])) == [4, 5]


def test_the_survey_records_how_a_file_is_read():
    text = "Export\ntransaction_id;montant;devise;date_transaction;Kanal\nt1;1,5;EUR;14/03/2025;é\n"
    found = survey(gzip.compress(text.encode("cp1252")), source())
    reading = json.loads(found.reading)
    file_format = {"format": "csv", "encoding": "windows-1252", "separator": ";", "header_line": 2}
    conventions = {"decimal": {"montant": ","}, "date_order": {"date_transaction": "day first"}}
    assert reading["archive"] == "gzip"
    assert reading["layout"].items() >= file_format.items()
    assert reading["conventions"].items() >= conventions.items()
    assert found.unplaced == ["Kanal"]


def test_a_setting_selects_another_encoding():
    data = f"{HEADER}\nt1,5,PLN,2025-03-14,Żółw\n".encode("cp1250")
    assert column("merchant_name", data, encoding="cp1250") == ["Żółw"]
    assert "encoding" in refusal(data, encoding="utf-8")


def test_an_accent_far_down_still_decides_the_encoding():
    data = (HEADER + "\n" + f"{ROW}\n" * 40_000 + ROW + "é\n").encode("cp1252")
    assert table(data)["raw"][-1].as_py().endswith("Shopé")


@pytest.mark.parametrize(
    "data", ["", "\n\n", "\ufeff", HEADER, "[]", '{"data": []}', gzip.compress(b""), as_xlsx(A=[])]
)
def test_a_file_may_hold_nothing(data):
    assert records(data) == []


@pytest.mark.parametrize("padding", [0, 400], ids=["few rows", "many rows"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param(["a,12,50,EUR,2025-03-14,Shop"], [None], id="a cell too many"),
        pytest.param(["a,12,EUR,2025-03-14"], [None], id="a cell too few"),
        pytest.param(["a,12,EUR,2025-03-14,Shop,"], [None], id="an empty cell too many"),
        pytest.param(['a,1,EUR,2025-03-14,Pipe 12" wide'], ['Pipe 12" wide'], id="a quote within a cell"),
        pytest.param(['a,1,EUR,2025-03-14,"Le Zinc" Bar'], ['"Le Zinc" Bar'], id="a quoted word first"),
        pytest.param(['a, 1, EUR, "2025-03-14" , "A, B" '], ["A, B"], id="spaces around quotes"),
        pytest.param(['a,1,EUR,2025-03-14,"Open', ROW], [None, "Shop"], id="an unclosed quote"),
        pytest.param(
            ['a,1,EUR,2025-03-14,"Open', ROW, 'b,1,EUR,2025-03-14,Pipe 12"'],
            [None, "Shop", 'Pipe 12"'],
            id="an unclosed quote, and a stray one further down",
        ),
        pytest.param(
            ['a,1,EUR,2025-03-14,"Open', 'b,1,EUR,2025-03-14,Pipe 12"'],
            [None, 'Pipe 12"'],
            id="an unclosed quote, and a stray one on the next line",
        ),
        pytest.param(
            ['"a","1","EU', '"b","1","EUR","2025-03-14","B"'], [None, "B"], id="a truncated, quoted row"
        ),
        pytest.param(
            ['a,1,EUR,2025-03-14,"1\n2,b,c,d,e\n\n3"'],
            ["1\n2,b,c,d,e\n\n3"],
            id="commas on a cell's own lines",
        ),
    ],
)
def test_a_malformed_row_does_not_affect_other_rows(lines, expected, padding):
    found = records("\n".join([HEADER, *[ROW] * padding, *lines, ROW]))[padding:]
    assert [each["merchant_name"] for each in found] == [*expected, "Shop"]
    for each in found:
        if each["merchant_name"] is None:
            assert each["problem"]
            assert each["raw"] in lines
            assert each["fields"] is each["amount"] is each["type"] is None


@pytest.mark.parametrize("count", [1, 400], ids=["few rows", "many rows"])
def test_a_field_keeps_its_padding_in_a_file_of_any_length(count):
    found = records(f"{HEADER}\n" + "t1, 5.00, EUR, 2025-03-14, Shop\n" * count)[0]
    assert (found["fields"]["merchant_name"], found["merchant_name"], found["amount"]) == (" Shop", "Shop", 5)


def test_a_quoted_line_break_may_cross_a_block(monkeypatch):
    monkeypatch.setattr(content, "BLOCK", 150)
    assert parsed(as_csv(SENT * 20)) == EXPECTED * 20


def test_a_value_under_no_header_is_not_booked():
    text = "transaction_id,currency,transaction_date,amount,\na,EUR,2025-03-14,12,50\nb,EUR,2025-03-14,7,\n"
    assert column("amount", text) == [None, 7]


@pytest.mark.parametrize("padding", [0, 400], ids=["few rows", "many rows"])
def test_json_keeps_each_value_as_written(padding):
    usual = '{"transaction_id":12345678901234567890,"amount":10.10,"currency":"EUR",'
    usual += '"transaction_date":1741946400,"shop":{"open":true,"note":null}}'
    odd = ['{"transaction_id":"cut","amou', "[1]", usual.replace('"amount"', '"amount":9,"amount"')]
    lines = [*[usual] * padding, *odd, usual.replace("null", '[1.50,{"a":"\\ud800"}]'), usual]
    found = records("\n".join(lines))
    assert [bool(each["problem"]) for each in found[padding:]] == [True, True, True, False, False]
    assert [each["raw"] for each in found] == lines
    assert found[-2]["extra"]["shop.note"] == '[1.50,{"a":"\ufffd"}]'
    assert found[-1]["extra"] == {"shop.open": "true"}
    assert found[-1]["fields"] == {
        "transaction_id": "12345678901234567890",
        "amount": "10.10",
        "currency": "EUR",
        "transaction_date": "1741946400",
        "shop.open": "true",
        "shop.note": "",
    }


@pytest.mark.parametrize("times", [1, 150], ids=["few rows", "many rows"])
def test_a_json_null_is_blank_and_an_absent_key_is_not(times):
    sent = [PAYMENT | {"channel": "pos"}, PAYMENT | {"channel": None}, PAYMENT] * times
    text = "\n".join(map(json.dumps, sent))
    assert column("channel", text, defaults={"channel": "web"}) == ["pos", None, "web"] * times


@pytest.mark.parametrize("first", ['{"transaction_id":"cut","amou', 'unt":5}', "[1]", "// exported today"])
def test_json_lines_may_start_with_a_malformed_line(first):
    assert column("transaction_id", f"{first}\n{JSONL}") == [None, "007", "t2"]


def test_json_records_may_spell_a_field_differently():
    rest = {name: text for name, text in PAYMENT.items() if name != "amount"}
    sent = [rest | {"amount": 1}, rest | {"Amount": 2}, rest | {"amount": 3, "montant": 4}]
    found = records(json.dumps(sent))
    assert [(each["amount"], bool(each["problem"])) for each in found] == [(1, False), (2, False), (3, True)]


def test_a_record_with_a_list_is_not_taken_for_an_envelope():
    line = json.dumps(PAYMENT | {"fees": [{"amount": 1, "currency": "EUR"}], "items": []})
    assert column("amount", f"{line}\n{line}") == [5, 5]
    assert column("amount", '{"header": {"notes": []}}\n' + line) == [None, 5]


def test_the_records_setting_chooses_one_of_two_lists_or_sheets():
    document = json.dumps({"booked": SENT, "pending": [PAYMENT]})
    assert 'records = "data"' in refusal(document)
    assert parsed(document, records="booked") == EXPECTED
    assert 'no list at "data"' in refusal(document, records="data")
    assert parsed(as_xlsx(Copy=SHEET, Booked=SHEET), records="booked") == EXPECTED


def test_parquet_types_are_read_by_their_meaning():
    instant = pa.array([EXPECTED[0][3]], pa.timestamp("ns", "Asia/Tokyo"))
    columns = {
        "transaction_id": [123456789012.0],
        "amount": [Decimal("1.234")],
        "currency": pa.array(["EUR"]).dictionary_encode(),
    }
    columns |= {
        "transaction_date": instant,
        "merchant": [{"name": "Shop", "since": date(2020, 1, 2)}],
        "tags": [[1, 2]],
        "key": [b"\xff"],
    }
    columns["meta"] = pa.array([[("a", "b")]], pa.map_(pa.string(), pa.string()))
    columns["items"] = [[{"name": "tea", "n": None}]]
    [found] = records(as_parquet(columns), decimal=",")
    assert (found["transaction_id"], found["amount"]) == ("123456789012", Decimal("1.234"))
    assert (found["transaction_date"], found["merchant_name"]) == (EXPECTED[0][3], "Shop")
    assert found["extra"] == {
        "merchant.since": "2020-01-02",
        "tags": "[1,2]",
        "key": "ff",
        "meta": '[["a","b"]]',
        "items": '[{"name":"tea","n":null}]',
    }


def test_a_sheets_numbers_are_unambiguous_and_its_rounded_ids_are_a_problem():
    rows = [
        [12345, 1.234, "KWD", WALL[0], "Shop"],
        [1234567890123450000, 0.1 + 0.2, 978, WALL[0].date(), "Shop"],
    ]
    first, second = records(as_xlsx(Sheet=[SHEET[0], *rows]))
    assert (first["transaction_id"], first["amount"], first["problem"]) == ("12345", Decimal("1.234"), None)
    assert (second["amount"], second["currency"]) == (Decimal("0.3"), "EUR")
    assert "rounded transaction_id" in second["problem"]


@pytest.mark.parametrize(
    ("data", "says"),
    [
        pytest.param(gzip.compress(CSV.encode())[:-4], "cut short", id="truncated gzip"),
        pytest.param(as_zip({"a.csv": CSV})[:-9], "cut short", id="truncated zip"),
        pytest.param(as_xlsx(Sheet=SHEET)[:-200], "cut short", id="truncated xlsx"),
        pytest.param(as_parquet(SENT)[:-9], "cut short", id="truncated parquet"),
        pytest.param(json.dumps(SENT, indent=1)[:-9], "line 14: the JSON is cut short", id="truncated array"),
        pytest.param('{"data": [\n' + JSONL.replace("}\n", "},\n", 1), "cut short", id="truncated document"),
        pytest.param("// export\n" + json.dumps(SENT, indent=1), "line 1: the JSON", id="a comment in JSON"),
        pytest.param(as_zip({"a.csv": CSV, "b.csv": CSV}), "holds 2 files", id="two files in a zip"),
        pytest.param(b"%PDF-1.7\n\xe2\xe3", "PDF", id="pdf"),
        pytest.param(CSV.encode("utf-16-le"), "encoding", id="UTF-16 with no mark"),
        pytest.param(
            CSV.replace("amount", "gross"),
            'line 1: no column "amount" (found: transaction_id, gross',
            id="a missing column",
        ),
        pytest.param('{"name": "Desk"}', 'no column "transaction_id"', id="JSON of something else"),
        pytest.param(
            as_parquet([{"amount": 1}]), 'no column "transaction_id"', id="Parquet of something else"
        ),
        pytest.param('{"ref": "a", "tags": []}', "(found: ref, tags)", id="unknown fields and an empty list"),
        pytest.param(
            '{"ref": "a", "fees": [{"amount": 1}]}\n' * 2,
            "(found: ref, fees)",
            id="unknown fields and a list",
        ),
        pytest.param('{"data": []}\n' + JSONL, "not each of its JSON documents", id="records after a page"),
        pytest.param(
            as_xlsx(A=SHEET, B=SHEET[1:]), 'sheet "B" seems to hold records', id="a sheet with no header"
        ),
        pytest.param(BODY, "no header", id="no header"),
        pytest.param(f"{ROW}\n{CSV}", "records stand above the header", id="a header too far down"),
        pytest.param(f"t0,5,€,45730,Shop\n{CSV}", "records stand above", id="an odd record above the header"),
        pytest.param(f"{HEADER},Montant\n{ROW},6", 'both "amount" and "Montant"', id="two amounts"),
        pytest.param(CSV + TEXTS["reordered"], "line 5: a second header", id="two files joined"),
    ],
)
def test_what_cannot_be_read_whole_is_refused_with_its_cause(data, says):
    assert says in refusal(data)


@pytest.mark.parametrize("padding", [0, 400])
@pytest.mark.parametrize("day", ["14 févr. 2025", "45730", "", "soon"])
@pytest.mark.parametrize("between", [0, 1])
def test_an_unclosed_quote_swallows_no_record_whatever_its_date(day, between, padding):
    lines = [f'a,1,EUR,{day},"Shop', *[f"b,1,EUR,{day},Bar"] * between, f'c,1,EUR,{day},TV 12"']
    found = column("merchant_name", "\n".join([HEADER, *[ROW] * padding, *lines]))
    assert found[padding:] == [None, *["Bar"] * between, 'TV 12"']


def test_an_unclosed_quote_swallows_no_customer_and_no_record_after_a_truncated_row():
    text = 'customer_id,effective_at,segment\nc1,,"a\nc2,,b\nc3,,12"\n'
    assert column("customer_id", text, "customers") == [None, "c2", "c3"]
    assert column("transaction_id", f'{HEADER}\na,1,"EU\nb,1,EUR,45730,TV 12"') == [None, "b"]


def test_an_address_with_as_many_commas_as_a_record_stays_one_cell():
    address = "Shop\nUnit 4, 12, High Street, Leeds, UK"
    assert column("merchant_name", as_csv([PAYMENT | {"merchant_name": address}])) == [address]
    text = 'customer_id,effective_at,address\nc1,,"1 High Street\nLeeds, Yorkshire, UK"\n'
    assert column("customer_id", text, "customers") == ["c1"]


@pytest.mark.parametrize("title", ["Export,from,2025-03-01,2025-03-14,", "Rows,2,exported,2025-03-14,"])
def test_a_padded_title_with_a_date_is_not_a_record(title):
    assert parsed(f"{title}\n{CSV}") == EXPECTED
    assert parsed(as_xlsx(Sheet=[title.split(","), *SHEET])) == EXPECTED
    text = "Exported,2025-03-14,\ncustomer_id,effective_at,segment\nc1,,a\n"
    assert column("customer_id", text, "customers") == ["c1"]


@pytest.mark.parametrize("write", [lambda rows: "\n".join(map(json.dumps, rows)), json.dumps, as_parquet])
@pytest.mark.parametrize("count", [1, 400])
def test_a_typed_nan_is_blank(write, count):
    names = ("transaction_id", "merchant_name", "merchant_id", "customer_id", "amount")
    found = records(write([PAYMENT | dict.fromkeys((*names, "type"), float("nan"))] * count))[0]
    assert [found[name] for name in names] == [None] * 5
    assert (found["type"], found["problem"]) == ("payment", "it has no transaction_id")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("name", ["Café", "Łódź", "Москва", "東京"])
def test_a_stray_windows_1252_byte_garbles_no_utf_8(name, mark):
    data = f"{mark}{HEADER}\n{ROW}{name}\n".encode() + f"{ROW}é\n".encode("cp1252")
    assert "Save it as UTF-8" in refusal(data)


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_the_other_encoding_may_come_far_down(encodings):
    data = (f"{HEADER}\n{ROW}é\n" + f"{ROW}\n" * 40_000).encode(encodings[0])
    assert "Save it as UTF-8" in refusal(data + f"{ROW}é\n".encode(encodings[1]))


def test_a_stray_byte_below_many_accents_is_named_by_its_line():
    data = (HEADER + "\n" + f"{ROW}é\n" * 600).encode() + f"{ROW}é\n".encode("cp1252")
    assert refusal(data).startswith("line 602: it is not utf-8 text")


def test_windows_1252_may_look_like_utf_8_by_chance():
    name = "«CAFÉ» «\xa0Thé\xa0»"
    assert column("merchant_name", f"{HEADER}\n{ROW}{name}\n".encode("cp1252")) == ["Shop«CAFÉ» « Thé »"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["", "é", "Łódź \u0441ā\u018f"])
def test_utf_16_without_a_byte_order_mark_needs_a_setting(name, encoding):
    data = f"{HEADER}\n{ROW}{name}\n".encode(encoding)
    for message in (refusal(data), refusal(data, encoding="utf-16")):
        assert "no byte-order mark" in message
        assert f'"{encoding}"' in message
    assert column("merchant_name", data, encoding=encoding) == [f"Shop{name}"]


@pytest.mark.parametrize(
    "lines",
    [
        ['{"transaction_id":"t0","amou', '{"transaction_id":"t0",', "{bad"],
        ["garbage", "more", "and more"],
        ["[1,2]", "[3", "[INFO] started", "{"],
        ['{"transaction_id":"t0","items":[{"amount":1,"currency":"EUR"}]}'],
    ],
    ids=str,
)
def test_json_lines_may_start_with_several_malformed_lines(lines):
    found = column("problem", "\n".join([*lines, json.dumps(PAYMENT)]))
    assert list(map(bool, found)) == [True] * len(lines) + [False]


def test_a_stray_json_line_does_not_make_a_table_json():
    assert column("transaction_id", f"{HEADER}\n{ROW}\n{json.dumps(PAYMENT)}") == ["t1", None]


def test_a_parquet_time_past_2262_that_is_stored_as_int96_keeps_its_year():
    far = datetime(9999, 1, 2, 3, 4, 5, tzinfo=UTC)
    data = as_parquet([PAYMENT | {"transaction_date": far}], use_deprecated_int96_timestamps=True)
    assert column("transaction_date", data, timezone="UTC") == [far]
