"""One backlog, one file of decisions on it, and what each transaction should come to."""

import csv
import io
from decimal import Decimal

import pytest

from novapay_assets_tests.site import Site, payment, payments

FUTURE = "2099-01-01T10:00:00Z"
DAY = "2025-03-14"


def fix(**values):
    return {"action": "fix", **values}


WRITE_OFF, ACCEPT, VOID, RESTATE = ({"action": each} for each in ("write_off", "accept", "void", "restate"))

# id: its records, the decisions on it, whether each applies, its entries in euros, its quarantine rows.
CASES = {
    "two fixes add up": (
        [("-5", "EURO")],
        [fix(currency="EUR"), fix(amount="5")],
        ("yy", ["booking 5"], ["released"]),
    ),
    "a booked fix is out of reach": (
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
    "or is not": ([("5", "EUR", "soon")], [fix(amount="6")], ("y", [], ["open E01"])),
    "a rounded id stays in doubt": (
        [("5", "EUR", DAY, "Shop", "1.23457E+15")],
        [fix(amount="6")],
        ("y", [], ["open E01"]),
    ),
    "a future date is accepted": ([("5", "EUR", FUTURE)], [ACCEPT], ("y", ["booking 5"], ["released"])),
    "and then waits for its rate": ([("5", "USD", FUTURE)], [ACCEPT], ("y", [], ["open E02"])),
    "accept waives no other rule": ([("-5",)], [ACCEPT], ("n", [], ["open R03"])),
    "nor for a conflict": ([("5",), ("-6",)], [ACCEPT], ("n", ["booking 5"], ["open R03 E03"])),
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
    "unless that is written off": (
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
                "transactions/b.csv": payments("cut short,1", *(payment("same", -n) for n in range(1, 31))),
                "transactions/other/a.csv": payments(payment("same", "1", "EURO")),
            }
        )
        broken, *same = (
            id
            for (id,) in site.sql("select record_id from bronze where _file like '%b.csv' order by position")
        )
        whole = fix(
            transaction_id="mended", amount="3", currency="EUR", transaction_date=DAY, merchant_name="Shop"
        )
        made = decisions(
            *({"transaction_id": id} | each for id, (_, wishes, _) in CASES.items() for each in wishes),
            *({"record_id": id} | WRITE_OFF for id in same),
            {"record_id": broken} | whole,
            {"transaction_id": "same", "feed": "other"} | WRITE_OFF,
            {"action": "close", "period": "2025-13"},
            WRITE_OFF,
        )
        files = {
            "fx/b.csv": f"currency,rate_date,rate\nUSD,{DAY},0.8\nGBP,{DAY},1.2\n",
            "decisions/a.csv": made,
        }
        findings = site.book(files, checks=["decisions_applied"])
    queries = (
        "select transaction_id, if(applied, 'y', 'n') from decisions order by position",
        "select transaction_id, entry || ' ' || cast(net_eur as int) from silver "
        "order by position, revision, entry = 'reversal'",
        "select transaction_id, status, open_rules from quarantine order by position",
    )
    return site, findings, *map(site.sql, queries)


@pytest.mark.parametrize("id", CASES)
def test_decisions_apply_in_record_order(decided, id):
    _, _, outcomes, entries, held = decided
    assert (
        "".join(applied for its, applied in outcomes if its == id),
        [entry for its, entry in entries if its == id],
        [" ".join([status, *(code[:3] for code in codes)]) for its, status, codes in held if its == id],
    ) == CASES[id][2]


def test_many_records_of_one_id_are_written_off_together(decided):
    assert [status for id, status, _ in decided[4] if id == "same"] == ["written_off"] * 31


def test_a_line_that_could_not_be_split_is_given_all_its_values(decided):
    assert ("mended", "booking 3") in decided[3]


def test_a_fixed_record_is_scored_again(decided):
    scores = "select batch, inputs.amount_eur from risk_scores where transaction_id = 'fixed then voided'"
    assert sorted(decided[0].sql(scores)) == [(1, None), (2, 5)]


def test_those_that_did_not_apply_are_reported(decided):
    finding = decided[1]["decisions_applied"]
    assert finding.figures["not_applied"] == sum(case[2][0].count("n") for case in CASES.values()) + 2
    assert (
        "decisions/a.csv, line 5: write_off a booked fix is out of reach: it names no open record"
        in finding.offenders
    )


def test_a_voided_file_lands_again_in_the_batch_of_its_void(site):
    file = {"transactions/acme/a.csv": payments(payment("a", "1050"), payment("a", "2000"))}
    site.book(file | {"transactions/acme/b.csv": payments(payment("b", "300"))})
    site.configure('[feeds.acme]\namount_unit = "minor"')
    voids = (VOID | {"file": name} for name in ("acme/a.csv", "a.csv", "landing/transactions/acme/b.csv"))
    site.book(file | {"decisions/a.csv": decisions(*voids)})
    # The file that was left alone stays void, until it lands again too.
    assert site.sql("select batch, entry, cause, net_eur from silver order by batch, position") == [
        (1, "booking", "file", 1050),
        (1, "booking", "file", 300),
        (2, "reversal", "void", -1050),
        (2, "reversal", "void", -300),
        (2, "booking", "file", Decimal("10.50")),
    ]
    assert site.sql("select amount, status from quarantine order by position") == [
        (20, "written_off"),
        (20, "open"),
    ]
    assert site.sql("select applied from decisions order by position") == [(True,), (False,), (True,)]

    site.book(file | {"transactions/acme/b.csv": payments(payment("b", "300"))})
    assert site.sql("select transaction_id, net_eur from silver where batch = 3") == [("b", 3)]


@pytest.mark.parametrize(
    ("column", "right"), [("provider_fee", "1.50"), ("direction", "in"), ("settled_amount", "9")]
)
def test_a_fix_of_one_unreadable_value_lets_no_default_stand_in_for_another(site, column, right):
    header = f"transaction_id,amount,currency,transaction_date,merchant_name,{column}"
    site.book({"transactions/a.csv": f"{header}\na,10,EUR,soon,Shop,unknown\n"})
    decision = "action,decided_by,reason,transaction_id,{}\nfix,ana,asked,a,{}\n"
    site.book({"decisions/date.csv": decision.format("transaction_date", DAY)})
    assert site.sql("select status from quarantine") == [("open",)]
    site.book({"decisions/rest.csv": decision.format(column, right)})
    assert site.sql(f"select {column} = '{right}' from silver") == [(True,)]
