import json

import pytest

from novapay_assets.ingestion.reader.reading import survey
from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets_tests.ingestion.files import PAYMENT, records, refusal, source, with_each

BODY = with_each("amount", ["1,000.50", "(0.25)", "n/a"])
BY_CELL = {"trailer": "TOTAL", "count": 2, "total": 3}


@pytest.mark.parametrize(
    ("data", "control", "count"),
    [
        pytest.param(BODY + "TOTAL,3,1000.25\n", BY_CELL, 3, id="by cell"),
        pytest.param(
            BODY + 'END,"1,000.25",3,,\n',
            {"trailer": "END", "count": "Currency", "total": "amount"},
            3,
            id="by column",
        ),
        pytest.param(
            with_each("amount", ["0.10"] * 1000) + 'TOTAL,"1,000",100\n', BY_CELL, 1000, id="many rows"
        ),
        pytest.param(
            f"{json.dumps(PAYMENT)}\n" * 400 + '{"record":"T","n":400,"sum":2000}',
            {"trailer": "T", "count": "n", "total": "sum"},
            400,
            id="JSON",
        ),
    ],
)
def test_a_trailer_that_agrees_is_not_a_record(data, control, count):
    assert len(records(data, control=control)) == count
    assert json.loads(survey(data.encode(), source(control=control)).reading)["control"]["count"] == count


@pytest.mark.parametrize(
    ("end", "says"),
    [
        ("", 'no trailer row starting with "TOTAL"'),
        ("TOTAL,4,1000.25", "line 5: the trailer states 4 records, and the file has 3"),
        ("TOTAL,3,1000.26", "a total of 1,000.26, and the amounts add up to 1,000.25"),
        ("TOTAL,3", "no number at 3"),
        ("TOTAL,3,4111111111111111", "no number at 3"),
        ("TOTAL,3,1000.25\nTOTAL,3,1000.25", "2 trailer rows"),
    ],
)
def test_a_trailer_that_differs_refuses_the_file(end, says):
    assert says in refusal(BODY + end, control=BY_CELL)


@pytest.mark.parametrize(
    ("manifest", "count", "total"),
    [
        pytest.param('{"file": {"records": 3, "sum": 1000.25}}', "file.records", "file.sum", id="JSON"),
        pytest.param("\ufeffRECORDS = 3\r\nSum: 1.000,25\r\n", "records", "sum", id="named lines"),
        pytest.param("file;records;sum\nday.csv;3;1000,25\n", "records", "sum", id="a table"),
        pytest.param("day.csv,2025-03-14T10:00:00Z,3,1000.25\n", 3, 4, id="a row"),
        pytest.param("3 1000.25", 1, 2, id="two numbers"),
    ],
)
def test_a_manifest_states_the_same_figures(manifest, count, total):
    origin = source(control={"manifest": ".ctl", "count": count, "total": total})
    reading = json.loads(survey(BODY.encode(), origin, manifest.encode()).reading)
    assert reading["control"] == {"count": 3, "total": "1000.25"}
    with pytest.raises(Refusal, match="its manifest states 3 records, and the file has 4"):
        survey(f"{BODY}cut,1".encode(), origin, manifest.encode())


@pytest.mark.parametrize(
    ("manifest", "says"), [(None, "has not arrived"), (b"", "no number"), (b'{"n": ', "cannot be read")]
)
def test_a_file_without_a_readable_manifest_is_refused(manifest, says):
    with pytest.raises(Refusal, match=says):
        survey(BODY.encode(), source(control={"manifest": ".ctl", "count": 1}), manifest)
