import json
import re

import pytest
from click.testing import CliRunner

from novapay_assets.cli.feed import feed
from novapay_assets.errors import UsageError
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.pipeline.feed_try import try_file
from novapay_assets_tests.site import payment, payments

EXPORT = "Ref;Gross;Ccy;Created (UTC);Store;Kind\na;12,50;EUR;14/03/2025 23:30;Shop;sale\n"
EXPORT += "b;-3;EUR;14/03/2025 10:00;Shop;gift\n"


@pytest.fixture
def command(site, tmp_path, monkeypatch):
    def run(content, *options):
        monkeypatch.setenv("NOVAPAY_HOME", str(site.path))
        (tmp_path / "export").write_text(content, "utf-8")
        return CliRunner().invoke(feed, ["try", str(tmp_path / "export"), *options], catch_exceptions=False)

    return run


def everything_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_trial_routes_as_a_pass_does_and_writes_nothing(site):
    references = {"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,2\n"}
    site.book(references | {"transactions/acme/a.csv": payments(payment("same"), payment("other"))})
    lines = [payment("same"), payment("other", "11"), payment("rated", currency="USD")]
    site.land({"transactions/acme/b.csv": payments(*lines, payment("unrated", currency="GBP"), "cut,1")})
    before = everything_in(site.path)
    trial = try_file(site.home, site.path / "landing/transactions/acme/b.csv")
    assert everything_in(site.path) == before
    assert [(row["line"], row["outcome"], row["why"][:3]) for row in trial.rows] == [
        (2, "duplicate", "E04"),
        (3, "held", "E03"),
        (4, "booked", ""),
        (5, "held", "E02"),
        (6, "held", "E01"),
    ]
    site.book()
    stored = site.sql("select _line, substring(rules_violated[0], 1, 3) from quarantine order by 1")
    assert stored == [(row["line"], row["why"][:3]) for row in trial.rows if row["why"]]


def test_the_suggested_settings_read_the_file(site, command):
    refused = command(EXPORT, "--feed", "new shop")
    assert refused.exit_code == 1
    assert 'no column "transaction_id"' in refused.stderr
    suggestion = refused.stdout.split("novapay.toml:")[1]
    assert "# negative_is_refund = true" in suggestion
    assert '"gift"' in suggestion

    site.configure(suggestion)
    shown = command(EXPORT, "--feed", "new shop")
    assert shown.exit_code == 0
    lines = [" ".join(line.split()) for line in shown.stdout.splitlines()]
    assert "amount Gross" in lines
    assert "2 a 12.50 EUR 2025-03-14T23:30:00Z payment approved Shop booked" in lines
    assert not any((site.path / "lake").glob("*"))


def test_nested_json_gets_suggestions_too(command):
    sent = {"data": [{"id": "a", "amount": {"value": 1050, "currency": "eur"}, "created": 1741946400}]}
    said = command(json.dumps(sent)).stdout
    assert 'amount = "amount.value", currency = "amount.currency", transaction_date = "created"' in said
    assert '# amount_unit = "minor"' in said


def test_a_trial_prints_no_card_and_no_escape_code(command):
    sent = payments(payment("a", merchant="\x1b[2JShop 4111111111111111")).replace(
        "customer_id", "\x1b[31mnote"
    )
    said = command(sent).output
    assert "************1111" in said
    assert "\x1b" not in said


def test_a_file_of_another_folder_can_be_tried(command):
    said = command(
        "Date, USD, JPY, \n14 March 2025, 1.0889, 161.88, \nsoon, 1, 1, \n", "--folder", "fx"
    ).stdout
    assert "1.0889" in said
    assert "rate_date is not a date" in said


def test_a_trial_says_how_the_file_is_read(command):
    said = command("Export\ntransaction_id;amount;currency;transaction_date\na;1,5;EUR;14/03/2025\n").stdout
    assert """Read as csv, utf-8, separated by ';', header on line 2, decimal mark ",", day first.""" in said


def test_a_file_in_a_bucket_gets_its_feed_from_its_path(site, tmp_path, monkeypatch):
    def bucket(url):
        return LocalFolder(url.replace("gs://", f"{tmp_path}/"))

    monkeypatch.setattr("novapay_assets.pipeline.feed_try.open_folder", bucket)
    site.configure('landing = "gs://bank/in"\n[feeds.acme]\ncontrol = { manifest = ".ctl", count = 1 }')
    bucket("gs://bank/in").write("transactions/acme/a.csv", payments(payment("a")).encode())
    bucket("gs://bank/in").write("transactions/acme/a.csv.ctl", b"1")
    monkeypatch.setenv("NOVAPAY_HOME", str(site.path))
    shown = CliRunner().invoke(feed, ["try", "gs://bank/in/transactions/acme/a.csv"], catch_exceptions=False)
    assert shown.exit_code == 0
    assert "as a file of feed acme" in shown.stdout
    assert "control totals agree" in shown.stdout


@pytest.mark.parametrize(
    ("file", "says"),
    [
        ("absent.csv", "does not exist"),
        ("s3://bank/a.csv", "gs://bucket/name"),
        ("gs://bank", "gs://bucket/name"),
    ],
)
def test_a_path_that_is_not_a_file_is_a_usage_error(site, file, says):
    with pytest.raises(UsageError, match=says):
        try_file(site.home, file)


@pytest.mark.parametrize(
    ("sent", "says", "omits"),
    [
        pytest.param(
            "ID,Date (UTC),Orig currency,Orig amount,Payment currency,Amount,Fee currency\n"
            "a,2025-03-14 10:00,JPY,15000,EUR,92.70,EUR\n",
            ['currency = "Payment currency"', '"Orig currency" goes with "Orig amount"'],
            ['currency = "Orig currency"', "Fee currency"],
            id="a currency of another amount",
        ),
        pytest.param(
            "Reference Txn ID,Invoice,Date,Time,TimeZone,Gross,Currency\nx,1,2025-03-14,10:00,PDT,5,EUR\n",
            [
                'original_transaction_id = "Reference Txn ID"',
                '"Date + Time + TimeZone"',
                "No field seems to be",
            ],
            [' transaction_id = "Reference'],
            id="another transaction's id",
        ),
        pytest.param(
            "Their ID,Payment Reference,Date,Amount (EUR),Foreign Total,Foreign Currency,Card Type\n"
            "a,rent,2025-03-14,5,800,JPY,debit\n",
            [
                '"Payment Reference" or transaction_id = "Their ID"',
                '"Amount (EUR)" or',
                'goes with "Foreign Total"',
            ],
            ["columns = { transaction_id", "Card Type"],
            id="uncertain names",
        ),
        pytest.param(
            "transaction_id,Withdrawal Amount,Deposits,currency,Transaction Date,Transaction Time\n"
            "a,5,,EUR,2025-03-14,10:00\n",
            ['amount = "Deposits - Withdrawal Amount"', '"Transaction Date + Transaction Time"'],
            [],
            id="one side of an amount, and a time of day",
        ),
        pytest.param(
            "ID,Date started,Date completed,Debit,Credit,Currency\na,2025-03-14,2025-03-15,5,,EUR\n",
            ['"Date started" or transaction_date = "Date completed"', 'amount = "Credit - Debit"'],
            [],
            id="two dates",
        ),
    ],
)
def test_an_uncertain_field_is_offered_as_a_choice(command, sent, says, omits):
    said = command(sent).stdout.split("novapay.toml:")[1]
    assert ([text for text in says if text not in said], [text for text in omits if text in said]) == ([], [])


def test_a_trial_refuses_what_a_pass_refuses(command):
    tried = command(
        "transaction_id,amount,currency,transaction_date,D/C,Event\na,5,EUR,2025-03-14,D,Refund issued\n"
    )
    assert tried.exit_code == 1
    assert 'add amount = "amount + D/C"' in tried.output
    assert '"Event" is not read, and holds "Refund issued"' in tried.output


def test_a_bank_line_that_is_not_booked_is_shown_as_left_out(command):
    lines = [f"FR760001,2025-03-14,10,EUR,{status}" for status in ("booked", "pending", "cancelled")]
    shown = command("\n".join(["account,booking_date,amount,currency,status", *lines]), "--folder", "bank")
    outcomes = re.findall(r"(booked|pending|cancelled) +(used|left out)", shown.stdout)
    assert outcomes == [("booked", "used"), ("pending", "left out"), ("cancelled", "left out")]
