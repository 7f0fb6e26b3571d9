"""One backlog, one file of decisions on it, and the result that each transaction should have."""

import csv
import io
from decimal import Decimal
from types import SimpleNamespace

import pytest

from novapay_assets_tests.books.silver_site import SilverSite
from novapay_assets_tests.site import Site, payment, payments

FUTURE = "2099-01-01T10:00:00Z"
DAY = "2025-03-14"


def fix(**values):
    return {"action": "fix", **values}


WRITE_OFF, ACCEPT, VOID, RESTATE = ({"action": each} for each in ("write_off", "accept", "void", "restate"))

# Each key is a transaction id. Its value has the transaction's records, the decisions on it, and the expected
# result: whether each decision applies (y or n), the entries in euros, and the rows of `quarantine`.
CASES = {
    "two fixes add up": (
        [("-5", "EURO")],
        [fix(currency="EUR"), fix(amount="5")],
        ("yy", ["booking 5"], ["released"]),
    ),
    "a booked record cannot be written off": (
        [("5", "EURO")],
        [fix(currency="EUR"), WRITE_OFF],
        ("yn", ["booking 5"], ["released"]),
    ),
    "a write-off is final": ([("5", "EURO")], [WRITE_OFF, fix(currency="EUR")], ("yn", [], ["written_off"])),
    "fixed then voided": (
        [("5", "EURO")],
        [fix(currency="EUR"), VOID],
        ("yy", ["booking 5", "reversal -5"], ["released"]),
    ),
    "a fix with no new value": ([("-5",)], [fix(amount="-5.00")], ("n", [], ["open R03"])),
    "a fix takes this batch's rate": (
        [("10", "US")],
        [fix(currency="USD")],
        ("y", ["booking 8"], ["released"]),
    ),
    "a write-off goes before this batch's rate": ([("10", "GBP")], [WRITE_OFF], ("y", [], ["written_off"])),
    "two open records need a record_id": (
        [("-1",), ("-2",)],
        [WRITE_OFF],
        ("n", [], ["open R03", "open R03"]),
    ),
    "an unreadable date is given": (
        [("5", "EUR", "soon")],
        [fix(transaction_date=DAY)],
        ("y", ["booking 5"], ["released"]),
    ),
    "an unreadable date is not given": ([("5", "EUR", "soon")], [fix(amount="6")], ("y", [], ["open E01"])),
    "a rounded id stays unreadable": (
        [("5", "EUR", DAY, "Shop", "1.23457E+15")],
        [fix(amount="6")],
        ("y", [], ["open E01"]),
    ),
    "a future date is accepted": ([("5", "EUR", FUTURE)], [ACCEPT], ("y", ["booking 5"], ["released"])),
    "an accepted record still needs a rate": ([("5", "USD", FUTURE)], [ACCEPT], ("y", [], ["open E02"])),
    "accept waives no other rule": ([("-5",)], [ACCEPT], ("n", [], ["open R03"])),
    "accept waives no other rule of a conflict": (
        [("5",), ("-6",)],
        [ACCEPT],
        ("n", ["booking 5"], ["open R03 E03"]),
    ),
    "accept takes this batch's rate": (
        [("5",), ("10", "GBP")],
        [ACCEPT],
        ("y", ["booking 5", "reversal -5", "correction 12"], ["released"]),
    ),
    "a void frees the id for a conflict": (
        [("5",), ("6",)],
        [VOID],
        ("y", ["booking 5", "reversal -5", "booking 6"], ["released"]),
    ),
    "a conflict that is written off is not booked": (
        [("5",), ("6",)],
        [VOID, WRITE_OFF],
        ("yy", ["booking 5", "reversal -5"], ["written_off"]),
    ),
    "a restatement is voided at its new rate": (
        [("10", "USD")],
        [RESTATE, VOID],
        ("yy", ["booking 5", "reversal -5", "correction 8", "reversal -8"], []),
    ),
    "euros have no other rate": ([("5",)], [RESTATE], ("n", ["booking 5"], [])),
    "voiding twice": ([("5",)], [VOID, VOID], ("yn", ["booking 5", "reversal -5"], [])),
}


def decisions(*rows):
    text = io.StringIO()
    names = dict.fromkeys(["action", "decided_by", "reason", *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, list(names))
    writer.writeheader()
    writer.writerows({"decided_by": "ana", "reason": "checked"} | row for row in rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site = Site(tmp_path_factory.mktemp("decided"))
        lines = [payment(id, *record) for id, (records, *_) in CASES.items() for record in records]
        site.book(
            {
                "fx/a.csv": f"currency,rate_date,rate\nUSD,{DAY},0.5\n",
                "transactions/a.csv": payments(*lines),
                "transactions/b.csv": payments("truncated,1", *(payment("same", -n) for n in range(1, 31))),
                "transactions/other/a.csv": payments(payment("same", "1", "EURO")),
            }
        )
        broken, *same = (
            id
            for (id,) in site.sql("select record_id from bronze where _file like '%b.csv' order by position")
        )
        full_fix = fix(
            transaction_id="repaired", amount="3", currency="EUR", transaction_date=DAY, merchant_name="Shop"
        )
        decisions_file = decisions(
            *({"transaction_id": id} | each for id, (_, rows, _) in CASES.items() for each in rows),
            *({"record_id": id} | WRITE_OFF for id in same),
            {"record_id": broken} | full_fix,
            {"transaction_id": "same", "feed": "other"} | WRITE_OFF,
            {"action": "close", "period": "2025-13"},
            WRITE_OFF,
        )
        files = {
            "fx/b.csv": f"currency,rate_date,rate\nUSD,{DAY},0.8\nGBP,{DAY},1.2\n",
            "decisions/a.csv": decisions_file,
        }
        findings = site.book(files, checks=["decisions_applied"])
    queries = (
        "select transaction_id, if(applied, 'y', 'n') from decisions order by position",
        "select transaction_id, entry || ' ' || cast(net_eur as int) from silver "
        "order by position, revision, entry = 'reversal'",
        "select transaction_id, status, open_rules from quarantine order by position",
    )
    outcomes, entries, held = map(site.sql, queries)
    return SimpleNamespace(site=site, findings=findings, outcomes=outcomes, entries=entries, held=held)


@pytest.mark.parametrize("id", CASES)
def test_decisions_apply_in_record_order(decided, id):
    assert (
        "".join(applied for row_id, applied in decided.outcomes if row_id == id),
        [entry for row_id, entry in decided.entries if row_id == id],
        [
            " ".join([status, *(code[:3] for code in codes)])
            for row_id, status, codes in decided.held
            if row_id == id
        ],
    ) == CASES[id][2]


def test_many_records_of_one_id_are_written_off_together(decided):
    assert [status for id, status, _ in decided.held if id == "same"] == ["written_off"] * 31


def test_a_line_that_could_not_be_split_is_given_all_its_values(decided):
    assert ("repaired", "booking 3") in decided.entries


def test_a_fixed_record_is_scored_again(decided):
    scores = "select batch, inputs.amount_eur from risk_scores where transaction_id = 'fixed then voided'"
    assert sorted(decided.site.sql(scores)) == [(1, None), (2, 5)]


def test_decisions_that_did_not_apply_are_reported(decided):
    finding = decided.findings["decisions_applied"]
    assert finding.figures["not_applied"] == sum(case[2][0].count("n") for case in CASES.values()) + 2
    assert (
        "decisions/a.csv, line 5: write_off a booked record cannot be written off: it names no open record"
        in finding.offenders
    )


def test_a_voided_file_lands_again_in_the_batch_of_its_void(silver_site):
    file = {"transactions/acme/a.csv": payments(payment("a", "1050"), payment("a", "2000"))}
    silver_site.book(file | {"transactions/acme/b.csv": payments(payment("b", "300"))})
    silver_site.configure('[feeds.acme]\namount_unit = "minor"')
    voids = (VOID | {"file": name} for name in ("acme/a.csv", "a.csv", "landing/transactions/acme/b.csv"))
    silver_site.book(file | {"decisions/a.csv": decisions(*voids)})
    # b.csv was voided too, but has not landed again, so it stays voided for now.
    assert silver_site.sql("select batch, entry, cause, net_eur from silver order by batch, position") == [
        (1, "booking", "file", 1050),
        (1, "booking", "file", 300),
        (2, "reversal", "void", -1050),
        (2, "reversal", "void", -300),
        (2, "booking", "file", Decimal("10.50")),
    ]
    assert silver_site.sql("select amount, status from quarantine order by position") == [
        (20, "written_off"),
        (20, "open"),
    ]
    assert silver_site.sql("select applied from decisions order by position") == [(True,), (False,), (True,)]

    silver_site.book(file | {"transactions/acme/b.csv": payments(payment("b", "300"))})
    assert silver_site.sql("select transaction_id, net_eur from silver where batch = 3") == [("b", 3)]


# Columns that have a default, each with its right value. For each there is one record, with the column's name
# as its id, in which both the date and that column are unreadable.
RIGHT_VALUES = {"provider_fee": "1.50", "direction": "in", "settled_amount": "9"}


@pytest.fixture(scope="module")
def fixed_twice(tmp_path_factory):
    """Batch 2 fixes the date of each record of RIGHT_VALUES, and batch 3 fixes its other column."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site = SilverSite(tmp_path_factory.mktemp("fixed_twice"))
        header = "transaction_id,amount,currency,transaction_date,merchant_name"
        site.book(
            {
                f"transactions/{id}.csv": f"{header},{id}\n{id},10,EUR,soon,Shop,unknown\n"
                for id in RIGHT_VALUES
            }
        )
        dates = (fix(transaction_id=id, transaction_date=DAY) for id in RIGHT_VALUES)
        site.book({"decisions/date.csv": decisions(*dates)})
        values = (fix(transaction_id=id, **{id: value}) for id, value in RIGHT_VALUES.items())
        site.book({"decisions/rest.csv": decisions(*values)})
    return site


@pytest.mark.parametrize("column", RIGHT_VALUES)
def test_fixing_one_unreadable_value_does_not_release_a_record_that_has_another(fixed_twice, column):
    where, value = f"where transaction_id = '{column}'", RIGHT_VALUES[column]
    assert fixed_twice.sql(f"select status from quarantine {where}", as_of=2) == [("open",)]
    assert fixed_twice.sql(f"select {column} = '{value}' from silver {where}") == [(True,)]
