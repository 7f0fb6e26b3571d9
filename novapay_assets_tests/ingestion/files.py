"""Builds files in each format, and reads them as the bronze step does but without an engine."""

import csv
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from novapay_assets.file_settings import Feed
from novapay_assets.ingestion.reader.reading import read, schema, survey
from novapay_assets.ingestion.reader.source import Refusal, Source

HEADER = "transaction_id,amount,currency,transaction_date,merchant_name"
ROW = "t1,5.00,EUR,2025-03-14T10:00:00Z,Shop"
PAYMENT = dict(zip(HEADER.split(","), ROW.split(","), strict=True))


def source(kind="transactions", card_key=None, **settings):
    return Source(kind, Feed(**settings), "Europe/Paris", card_key)


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def table(data, kind="transactions", **settings):
    """Surveys and reads one file, and returns its records as an Arrow table."""
    data, origin = as_bytes(data), source(kind, **settings)
    try:
        surveyed = survey(data, origin)
    except Refusal as refused:
        # A refusal that only wraps an unexpected error is a bug, so that error is raised instead.
        raise refused.__cause__ or refused from None
    rows = pa.Table.from_batches(read([(data, origin, surveyed.reading)]), schema(kind)).sort_by("ordinal")
    rows.validate(full=True)
    assert rows["ordinal"].to_pylist() == list(range(surveyed.records))
    return rows


def records(data, kind="transactions", **settings):
    """Returns each record as a dict of its parsed values, with its `_line`, `raw`, `fields` and `problem`."""
    rows = table(data, kind, **settings)
    rows = rows.flatten().rename_columns([name.rpartition(".")[2] for name in rows.flatten().column_names])
    return rows.to_pylist(maps_as_pydicts="strict")


def column(name, data, kind="transactions", **settings):
    return [record[name] for record in records(data, kind, **settings)]


def refusal(data, kind="transactions", **settings):
    """Returns the message with which the file is refused."""
    with pytest.raises(Refusal) as refused:
        survey(as_bytes(data), source(kind, **settings))
    assert refused.value.__cause__ is None
    return str(refused.value)


def as_csv(rows, separator=",", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def with_each(name, texts, separator=",", **others):
    """Returns a CSV file with one payment for each of `texts`, which is its value in the column `name`."""
    return as_csv([PAYMENT | others | {name: text} for text in texts], separator)


def as_zip(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def as_xlsx(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def as_parquet(rows, **options):
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows), data, **options)
    return data.getvalue()
