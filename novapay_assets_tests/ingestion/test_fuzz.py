"""Damages files of every format at random, from fixed seeds. Set NOVAPAY_FUZZ_ROUNDS for more rounds."""

import gzip
import json
import os
import random
from contextlib import suppress

import pytest

from novapay_assets.ingestion.reader.formats import delimited, json_lines, json_record
from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets_tests.ingestion.files import PAYMENT, as_csv, as_parquet, as_xlsx, as_zip, records, table

ROUNDS = int(os.environ.get("NOVAPAY_FUZZ_ROUNDS", 30))
PIECES = [
    *'"",,;\t\n\r\\{}[]:.-+()e 09é€\0\ufeff\u2028٣²',
    '""',
    "\\u",
    "\\ud800",
    "null",
    "true",
    "1e999",
    "NaN",
    "1,234",
    "03/04/2025",
    "4111111111111111",
    '"cvv":',
    "T25:61",
    "+99",
    "9" * 30,
    '"amount":1,',
    "transaction_id",
    "Z",
]
ROWS = [
    PAYMENT
    | {
        "transaction_id": f"t{n}",
        "amount": 1.5 * n,
        "customer_id": f"c{n}",
        "transaction_date": day,
        "note": note,
    }
    for n, (day, note) in enumerate(
        [
            ("2025-03-14T10:00:00+01:00", "a, b"),
            ("14/03/2025 10:00", 'say "hi"'),
            ("1741946400", ""),
            ("2025-03-14", "é"),
        ]
        * 2
    )
]
JSONL = "".join(json.dumps(row | {"shop": {"open": True, "since": None}}) + "\n" for row in ROWS)
TEXTS = {
    "csv": ("transactions", as_csv(ROWS)),
    "semicolons and cards": (
        "transactions",
        as_csv([row | {"pan": "4111111111111111"} for row in ROWS], ";"),
    ),
    "jsonl": ("transactions", JSONL),
    "jsonl with cards": ("transactions", JSONL.replace('"open"', '"cvv": 737, "tags": [1], "open"')),
    "document": ("transactions", json.dumps({"data": ROWS, "more": False}, indent=1)),
    "ecb": ("fx", "Date, USD, CZK, \n14 March 2025, 1.0889, 25.032, \n2025-03-13, N/A, 25.1, \n"),
    "fx": ("fx", "currency,rate_date,rate,per_eur\nUSD,2025-03-14,0.9,\nJPY,2025-03-14,,161.5\n"),
    "customers": ("customers", '{"customer_id":"c1","deleted":false,"a":{"b":1}}\n{"customer_id":"c2"}\n'),
    "decisions": ("decisions", "action,decided_by,reason,amount\nfix,me,why,1.5\nvoid,me,why,\n"),
}
BINARIES = {
    "gzip": gzip.compress(JSONL.encode(), mtime=0),
    "zip": as_zip({"a.csv": as_csv(ROWS)}),
    "parquet": as_parquet([row | {"shop": {"tags": [1]}} for row in ROWS], compression="none"),
    "xlsx": as_xlsx(Sheet=[list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
    "utf-16": as_csv(ROWS).encode("utf-16"),
}


def damaged(text, rng, start=0):
    for _ in range(rng.randint(1, 5)):
        at = rng.randint(min(start, len(text)), len(text))
        piece = rng.choice(PIECES) if isinstance(text, str) else rng.randbytes(1)
        cut = rng.choice([0, 0, 1, 1, 8]) if isinstance(text, str) else 1
        text = text[:at] + piece[: rng.choice([0, 99, 99, 99, 99])] + text[at + cut :]
    return text


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_text_is_read_or_refused(name):
    (kind, text), rng, accepted = TEXTS[name], random.Random(name), 0
    for _ in range(ROUNDS):
        settings = rng.choice([{}, {}, {"amount_unit": "minor"}, {"decimal": ",", "date_format": "%d/%m/%Y"}])
        with suppress(Refusal):
            table(damaged(text, rng), kind, **settings)
            accepted += 1
    assert accepted


@pytest.mark.parametrize("name", BINARIES)
def test_damaged_bytes_are_read_or_refused(name):
    rng, refused = random.Random(name), 0
    for _ in range(ROUNDS):
        try:
            table(damaged(BINARIES[name], rng))
        except Refusal:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", ["csv", "jsonl"])
def test_no_line_is_lost_and_the_fast_paths_agree_with_reading_by_record(name, monkeypatch):
    text, rng, compared = TEXTS[name][1], random.Random(name), 0
    settings = {"decimal": ".", "date_format": "%d/%m/%Y"}

    def reading(sent, few_rows, by_column):
        with monkeypatch.context() as patch:
            for module in (delimited, json_lines):
                patch.setattr(module, "FEW_ROWS", few_rows)
            if not by_column:
                patch.setattr(json_record, "_read_by_column", lambda *_: None)
            found = records(sent, **settings)
        # Python's csv drops the spaces at the start of a cell in a line with quotes, and Arrow keeps them.
        return [
            each | {"fields": each["fields"] and {k: v.strip(" ") for k, v in each["fields"].items()}}
            for each in found
        ]

    for _ in range(ROUNDS):
        first, _, body = text.partition("\n")
        sent = f"{first}\n{body * 6}{damaged(body, rng)}".replace("\r", "\n")
        with suppress(Refusal):
            by_record = reading(sent, 10**6, by_column=False)
            assert reading(sent, 40, by_column=True) == reading(sent, 10**6, by_column=True) == by_record
            covered = {
                each["_line"] + more for each in by_record for more in range(each["raw"].count("\n") + 1)
            }
            lines = list(enumerate(sent.split("\n"), start=1))[name == "csv" :]
            assert covered >= {number for number, line in lines if any(map(str.isalnum, line))}
            compared += 1
    assert compared > ROUNDS / 2
