"""A check is red for as long as its cause remains. An event stays for a day."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from novapay_assets.checks.declaration import check as declare
from novapay_assets.checks.evaluation import evaluate as evaluate_check
from novapay_assets.checks.findings import Finding
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import now
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline import all_checks
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import HEADER, payment, payments

REFUND = f"{HEADER},type,original_transaction_id\n{payment('back', '5')},refund,paid\n"
TWO_FEEDS = {f"transactions/{feed}/a.csv": payments(payment("t", amount)) for feed, amount in ("a1", "b2")}
# The check, what breaks it, and what fixes it.
CAUSES = {
    "a refund before its payment": (
        "refunds_match",
        {"transactions/a.csv": REFUND},
        {"transactions/paid.csv": payments(payment("paid"))},
    ),
    "a rate that is no number": (
        "usable_references",
        {"fx/a.csv": "currency,rate_date,rate\nUSD,2025-03-14,-1\n"},
        {"fx/b.csv": "rate_date,currency,rate\n2025-03-14,usd,1\n"},
    ),
    "a merchant with no name": (
        "usable_references",
        {"merchants/a.csv": "merchant_id,merchant_name\nm,\n"},
        {"merchants/b.csv": "merchant_id,merchant_name\nm,Shop\n"},
    ),
    "a customer with no id, in a file that is then corrected": (
        "usable_references",
        {"customers/a.csv": "customer_id,country\n,FR\n"},
        {"customers/a.csv": "customer_id,country\nc,FR\n"},
    ),
    "a payment in two feeds": (
        "one_feed_each",
        {f"transactions/{feed}/a.csv": payments(payment("t"), payment(feed)) for feed in "ab"},
        {"decisions/a.csv": "action,feed,transaction_id,decided_by,reason\nvoid,b,t,ana,twice\n"},
    ),
    "a label for an id of two feeds": (
        "labels_unambiguous",
        TWO_FEEDS | {"labels/a.csv": "transaction_id,is_fraud\nt,true\n"},
        {"labels/b.csv": "transaction_id,is_fraud,feed\nt,true,a\n"},
    ),
}
UNRELATED = {
    "transactions/other.csv": payments(payment("other")),
    "fx/other.csv": "currency,rate_date,rate\nGBP,2025-03-14,1\n",
    "merchants/other.csv": "merchant_id,merchant_name\nother,Shop\n",
}


def passes(site, check, files=None):
    return site.book(files, checks=[check])[check].passed


@pytest.mark.parametrize(("check", "breaks", "fixes"), CAUSES.values(), ids=CAUSES)
def test_a_check_stays_red_until_its_cause_is_fixed(site, check, breaks, fixes):
    assert [passes(site, check, files) for files in (breaks, {}, UNRELATED)] == [False] * 3
    (site.path / f"lake/_novapay/notes/check-{check}.json").unlink()
    assert not passes(site, check)
    assert passes(site, check, fixes)


@pytest.mark.parametrize(("check", "breaks"), {check: breaks for check, breaks, _ in CAUSES.values()}.items())
def test_a_cause_that_cannot_be_fixed_can_be_accepted(site, check, breaks):
    assert not passes(site, check, breaks)
    entries = site.sql("select * from silver order by position")
    assert "accept: it is no longer reported" in run(site, "accept", check, "--reason", "too old")
    findings = site.book(checks=[check, "decisions_applied"])
    assert [finding.passed for finding in findings.values()] == [True, True]
    assert site.sql("select * from silver order by position") == entries


def test_a_further_refund_is_reported_though_the_first_was_accepted(site):
    site.book({"transactions/a.csv": REFUND})
    run(site, "accept", "refunds_match", "--reason", "too old")
    assert passes(site, "refunds_match")
    assert not passes(site, "refunds_match", {"transactions/b.csv": REFUND.replace("back", "again")})


def test_an_event_is_new_once_and_stays_for_a_day(site, monkeypatch):
    def evaluate(files=None, hours=0):
        for module in ("lake.clock", "checks.evaluation"):
            monkeypatch.setattr(f"novapay_assets.{module}.now", lambda: now() + timedelta(hours=hours))
        return site.book(files, checks=["new_fields"])["new_fields"]

    event = "feed default: device (from transactions/a.csv)"
    first = evaluate({"transactions/a.csv": f"{HEADER},device\n{payment('a')},d1\n"})
    assert (first.offenders, "an event" in first.summary) == ([event], True)
    later = evaluate({"transactions/b.csv": payments(payment("b"))}, hours=23)
    assert (later.passed, later.is_repeat, later.earlier[0].endswith(event)) == (False, True, True)
    assert evaluate(hours=25).passed


def test_accepting_a_held_refund_does_not_hide_it_from_the_check(site):
    site.book({"transactions/a.csv": REFUND + payment("paid") + ",,\n"})
    assert passes(site, "refunds_match", {"transactions/b.csv": REFUND.replace(",5,", ",5000,")})
    run(site, "quarantine", "accept", "back", "--reason", "the provider confirms it")
    assert not passes(site, "refunds_match")


def test_a_record_on_another_subject_fixes_nothing_even_under_the_same_name(site):
    site.configure('[folders.fx]\ncolumns = { currency = "ccy" }')
    rates = "ccy,rate_date,rate\nUSD,2025-03-14,oops\nGBP,2025-03-14,1\n"
    site.book({"fx/a.csv": rates, "labels/a.csv": "transaction_id,is_fraud\nt1,maybe\n"})
    found = site.book({"labels/a.csv": "transaction_id,is_fraud\nt2,true\n"}, checks=["usable_references"])
    assert found["usable_references"].figures == {"unusable_records": 2}


def test_the_newest_offender_is_named_however_many_there_are(site):
    site.book({"merchants/a.csv": "merchant_id,merchant_name\n" + "".join(f"m{n},\n" for n in range(12))})
    found = site.book({"merchants/b.csv": "merchant_id,merchant_name\nnew,\n"}, checks=["usable_references"])
    assert found["usable_references"].offenders[0].startswith("merchants/b.csv")


def test_an_incremental_check_examines_each_batch_once_and_all_again_after_a_rebuild_or_an_edit(site):
    examined = []

    @declare(step="bronze", remedy="", incremental=True)
    def probe(context):
        examined.append((context.seen, context.batch))
        return Finding(True, "")

    def evaluate():
        evaluate_check(probe, site.home, CommitLog(Lake.of(site.home)))

    for name in "ab":
        site.book({f"transactions/{name}.csv": payments(payment(name))}, assets=["bronze"])
        evaluate()
        evaluate()
    Lake.of(site.home).start_generation()
    evaluate()
    vars(probe)["code_hash"] += 1
    evaluate()
    assert examined == [(0, 1), (1, 2), (0, 2), (0, 2)]


@pytest.mark.parametrize(
    ("steps", "error"),
    [(["quarantine"], "Give one of bronze, "), (["silver", "silver"], "Two checks are named <lambda>")],
)
def test_a_mistake_in_a_declaration_stops_the_definitions_from_loading(monkeypatch, steps, error):
    modules = [SimpleNamespace(check=declare(step=step, remedy="")(lambda _: None)) for step in steps]
    monkeypatch.setattr(all_checks, "_check_modules", lambda: modules)
    with pytest.raises(ValueError, match=error):
        all_checks.all_checks.__wrapped__()
