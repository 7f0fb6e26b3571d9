import csv
import io
import json
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from novapay_assets.cli.output import print_rows


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+cmd|x", "'-2+cmd|x"),
        ("\t=1", "'\t=1"),
        ("-12.50", "-12.50"),
        (Decimal("-12.50"), "-12.50"),
        (None, ""),
    ],
)
def test_csv_output_escapes_spreadsheet_formulas(capsys, value, written):
    print_rows([{"id": 1, "value": value}], "csv")
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == ["1", written]


@pytest.mark.parametrize("style", ["table", "csv", "json"])
def test_control_characters_are_escaped(capsys, style):
    hostile = "\x1b[2J\x9b31m\u202e\r"
    print_rows([{hostile: hostile, "list": [hostile], "map": {hostile: hostile}}], style)
    assert not set(capsys.readouterr().out) & set("\x1b\x9b\u202e\r")


def test_json_output_keeps_every_value_exact(capsys):
    moment = datetime(2025, 3, 14, 11, tzinfo=ZoneInfo("Europe/Paris"))
    print_rows([{"eur": Decimal("0E-18"), "at": moment, "codes": ["a"], "text": "é\x9b"}], "json")
    assert json.loads(capsys.readouterr().out) == [
        {"eur": "0.000000000000000000", "at": "2025-03-14T10:00:00Z", "codes": ["a"], "text": "é\x9b"}
    ]
