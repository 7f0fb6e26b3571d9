"""A file that exceeds a limit is refused. Extreme files are read in a process with capped memory and CPU."""

import gzip
import io
import json
import re
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest

from novapay_assets.ingestion.reader import limits
from novapay_assets_tests.ingestion.files import (
    HEADER,
    PAYMENT,
    ROW,
    as_parquet,
    as_xlsx,
    as_zip,
    records,
    refusal,
)
from novapay_assets_tests.site import payment, payments

MIB = 2**20
RECORD = json.dumps(PAYMENT)
CAPPED = """
import pathlib, resource, sys
from novapay_assets.ingestion.reader.reading import read, survey
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.file_settings import Feed
resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
source = Source("transactions", Feed(), "UTC", None)
for path in sys.argv[1:]:
    data = pathlib.Path(path).read_bytes()
    try:
        print(sum(map(len, read([(data, source, survey(data, source).reading)]))), "records", flush=True)
    except Refusal as refusal:
        print(refusal, flush=True)
"""


def packed(start, repeated, mebibytes):
    """Returns a large gzip file that is quick to build, because it repeats one compressed member."""
    return (
        gzip.compress(start.encode()) + gzip.compress(repeated.encode() * (MIB // len(repeated))) * mebibytes
    )


def sheet_with(cell):
    book = zipfile.ZipFile(io.BytesIO(as_xlsx(Sheet=[list(PAYMENT), list(PAYMENT.values())])))
    parts = {name: book.read(name) for name in book.namelist()}
    name = "xl/worksheets/sheet1.xml"
    return as_zip(parts | {name: parts[name].replace(b"</sheetData>", cell + b"</sheetData>")})


def parquet_with(note, count):
    return as_parquet(
        {name: pa.repeat(text, count) for name, text in PAYMENT.items()} | {"note": note}, store_schema=False
    )


def one_text(size, count):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, count), ["x" * size])


CASES = {
    "a gzip bomb": (lambda: packed(HEADER, "\0", 1100), "unpacks to more than the limit"),
    "an endless line": (lambda: packed(f"{HEADER}\n{ROW}", "x", 30), "line 2: a record is longer"),
    "an endless JSON text": (lambda: packed(f'[{RECORD},\n{{"a":"', "x", 300), "line 2: a record is longer"),
    "an endless JSON list": (lambda: packed(f'[{RECORD},\n{{"a":[', "1,", 30), "line 2: a record is longer"),
    "endless empty lines": (lambda: packed(HEADER, "\n", 300), "20,000,000 lines"),
    "deep JSON": (lambda: "[" * 200_000, "nested deeper"),
    "deep JSON Lines": (lambda: f"{RECORD}\n" + '{"a":' * 40 + "1" + "}" * 40, "line 2: nested deeper"),
    "too many columns": (lambda: HEADER + ",a" * 100_000, "1,000 fields"),
    "a very long name": (
        lambda: f"{HEADER},{'n' * 100_000}\n" + f"{ROW},1\n" * 25_000,
        f'^the name of the field "{"n" * 59}…" is longer than the limit of 500',
    ),
    "a new key in each record": (lambda: "".join(f'{{"k{n}":1}}\n' for n in range(100_000)), "1,000 fields"),
    "a value in a sheet's far corner": (
        lambda: sheet_with(b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
        "20,000,000 cells",
    ),
    "a sheet's far corner, by its row": (
        lambda: sheet_with(b'<row r="1048576">' + b"<c><v>1</v></c>" * 900 + b"</row>"),
        "20,000,000 cells",
    ),
    "a Parquet dictionary bomb": (lambda: parquet_with(one_text(500_000, 30_000), 30_000), "unpacks to more"),
    "a Parquet dictionary bomb, nested": (
        lambda: parquet_with(pa.StructArray.from_arrays([one_text(500_000, 30_000)], ["a"]), 30_000),
        "unpacks to more",
    ),
    "unclosed quotes throughout": (
        lambda: f"{HEADER}\n" + 'a",1,EUR,2025-03-14,"Shop\n' * 5_000,
        "^5000 records",
    ),
    "a line of quotes and spaces": (
        lambda: f"{HEADER}\n" + '"a" b,' * 100_000 + ' "' * 100_001,
        "^1 records",
    ),
    "a first line of spaces": (lambda: " " * 500_000 + f"\n{{\n{RECORD[1:]}", "^1 records"),
    "a note of digits": (lambda: f"{HEADER}\n{ROW}" + " 4" * 50_000, "^1 records"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("limits"), []
    for number, (make, _) in enumerate(CASES.values()):
        data = make()
        paths.append(folder / str(number))
        paths[-1].write_bytes(data.encode() if isinstance(data, str) else data)
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    return dict(zip(CASES, [*run.stdout.splitlines(), run.stderr[-300:]], strict=False))


@pytest.mark.parametrize("name", CASES)
def test_an_extreme_file_is_read_or_refused_within_the_caps(outcomes, name):
    assert re.search(CASES[name][1], outcomes[name])


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    assert "larger than the limit" in refusal(HEADER)


def test_a_list_past_its_limit_is_refused_and_does_not_delay_scoring(site):
    entries = "".join(f"blocked,{number}x\n" for number in range(limits.MAX_LIST_ENTRIES + 1))
    site.land({"lists/all.csv": "list,value\n" + entries, "transactions/a.csv": payments(payment("a"))})
    site.book()
    ((reason,),) = site.sql("select reason from files where status = 'refused'")
    assert "more than the limit of 1,000,000 list entries" in reason
    assert site.sql("select transaction_id from risk_scores") == [("a",)]


def test_a_file_at_the_limits_is_read():
    wide = HEADER + "".join(f",f{n}" for n in range(limits.MAX_FIELDS - 5)) + "\n"
    assert len(records(wide + ROW + ",1" * (limits.MAX_FIELDS - 5))[0]["extra"]) == limits.MAX_FIELDS - 5
    long = ROW.ljust(limits.MAX_RECORD_CHARS, "p")
    assert records(f"{HEADER}\n{long}\n")[0]["raw"] == long
    levels = limits.MAX_NESTING - 1
    assert records(RECORD[:-1] + ',"a":' + '{"a":' * levels + "1" + "}" * (levels + 1))[0]["problem"] is None
