"""The queue of open cases, the details of one case, and verdicts."""

import shutil

import pytest

from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.notifications import batches
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.site import HEADER, Site, payment

POLICY = """
features.tries = { value = "count(*)", by = "device", within = "1h" }
signals.marked = { when = "extra['mark'] = 'x'", points = 70 }
"""


def paid(id, when, amount, customer, mark="x", currency="EUR", device="", more=",,"):
    return f"{payment(id, amount, currency, f'2025-03-{when}:00Z', customer=customer)},{mark},{device},{more}"


def file(*lines):
    return "\n".join([f"{HEADER},mark,device_id,status,type,original_transaction_id", *lines, ""])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lake") / "home")
    site.configure(policy=POLICY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site.book(
            {
                "customers/a.csv": "customer_id,effective_at,email\n"
                "ana,2025-01-01,a@x\nana,2025-03-14T07:00Z,b@x\n",
                "transactions/a.csv": file(
                    paid("usual", "10T10:00", 20, "ana", mark=""),
                    paid("probe", "14T08:00", 1, "ana", mark=""),
                    paid("a1", "14T10:00", 70_000, "ana", device="d1"),
                    paid("a2", "14T10:30", 5000, "ana"),
                    paid("a3", "14T11:00", 900, "ana"),
                    paid("a4", "14T11:30", 80_000, "ana", more="declined,,"),
                    paid("back", "14T10:40", 60_000, "di", more=",refund,mistake"),
                    paid("disputed", "20T11:00", 900, "", more=",chargeback,a3"),
                    paid("mule", "12T10:00", 5, "bo", mark="", device="d1"),
                    paid("dollars", "14T10:00", 50_000, "cy", currency="USD"),
                    paid("mistake", "14T10:00", 60_000, "di"),
                    *(paid(f"small-{n}", "15T10:00", 1, f"s{n}" * (n < 10), device="bot") for n in range(20)),
                ),
                "transactions/b.csv": file(paid("a2", "14T10:30", 4000, "ana")),
            }
        )
    return site


@pytest.fixture
def site(built, tmp_path):
    return Site(shutil.copytree(built.path, tmp_path / "home"))


def exposures(site):
    return [
        (each["customer_id"], each["at_stake_eur"], each["no_rate"])
        for each in rows(site, "cases", "--limit", 3)
    ]


def test_cases_are_ranked_by_exposure_count_each_payment_once_and_close_when_voided(site):
    assert exposures(site) == [
        ("ana", "75000.00", []),
        ("cy", "0.00", ["50,000.00 USD"]),
        (None, "10.00", []),
    ]
    status = run(site, "status")
    assert "14 open cases, with 75,020.00 EUR at stake, and 1 amount with no rate. The 5 with" in status
    digest = batches.alert_digest(CommitLog(Lake.of(site.home)), 0, 1)
    assert (
        digest.body.splitlines()[0] == "- a1, a2 +1: 75,000.00 EUR, at Shop, customer ana, score 70: marked"
    )

    run(site, "void", "mistake", "back", "--reason", "a test payment")
    site.book({"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"})
    assert exposures(site) == [("ana", "75000.00", []), ("cy", "40000.00", []), (None, "10.00", [])]
    assert len(rows(site, "cases", "--as-of", 1)) == 14
    assert rows(site, "cases", "--level", "review") == []


def test_a_case_has_its_alerts_its_timeline_and_who_shares_its_device(built):
    (found,) = rows(built, "case", "a2")
    assert found == rows(built, "case", "ana")[0] == rows(built, "case", found["case_id"])[0]
    assert (found["at_stake_eur"], found["open_transactions"]) == ("75000.00", 3)
    assert [each["verdict_reason"] for each in found["alerts"] if each["verdict"]] == ["chargeback disputed"]
    assert [each.get("transaction_id", each["event"]) for each in found["timeline"]] == [
        *("usual", "record changed: email", "probe", "a1", "a2", "a3", "a4", "disputed")
    ]
    assert [(each["by"], each["key"], each["customer_id"]) for each in found["sharing"]] == [
        ("device", "d1", "bo")
    ]
    assert "open, with 75,000.00 EUR at stake" in run(built, "case", "a1")
    with pytest.raises(UsageError, match="No case, transaction or customer"):
        run(built, "case", "nobody")


@pytest.mark.parametrize("id", ["bo", "mule"])
def test_a_customer_who_was_never_flagged_can_be_opened(built, id):
    (found,) = rows(built, "case", id)
    assert (found["case_id"], found["customer_id"], found["alerts"]) == (None, "bo", [])
    assert [each["transaction_id"] for each in found["timeline"]] == ["mule"]
    assert [(each["key"], each["customer_id"]) for each in found["sharing"]] == [("d1", "ana")]
    assert "Customer bo, outside any case" in run(built, "case", id)


def test_the_queue_is_filtered_by_date_and_merchant_and_lists_older_cases_last(site):
    today = (
        f"{payment('today', 3, at='2025-06-01T10:00:00Z', merchant='Corner Bakery', customer='eve')},x,,,,"
    )
    site.book({"transactions/c.csv": file(today)})

    def customers(*options):
        return [each["customer_id"] for each in rows(site, "cases", "--limit", 3, *options)]

    assert customers() == ["eve", "ana", "cy"]
    assert "The 14 from over 7 days before the newest come last" in run(site, "cases")
    assert customers("--merchant", "bakery") == customers("--from", "2025-04-01") == ["eve"]
    assert customers("--to", "2025-03-14") == ["ana", "cy", "di"]


def test_when_two_analysts_disagree_both_verdicts_show(site):
    for outcome, analyst in (("fraud", "eve"), ("good", "max")):
        run(site, "verdict", "dollars", outcome, "--by", analyst, "--reason", f"{analyst} rang")
    site.book()
    (found,) = rows(site, "case", "dollars")
    assert [(each["judged"], each["by"]) for each in found["verdicts"]] == [("fraud", "eve"), ("good", "max")]
    assert found["alerts"][0]["verdict"] == "good"
    for command in ("case", "explain"):
        assert all(f"{name} rang" in run(site, command, "dollars") for name in ("eve", "max"))


def test_a_verdict_on_a_case_spares_a_chargeback_and_one_on_a_payment_says_what_it_overturns(site):
    assert "stays open for 2 other transactions" in run(site, "verdict", "a1", "good")
    site.book()
    assert ("ana", "5000.00", []) in exposures(site)
    assert "a3 is left as it is" in run(site, "verdict", "a1", "good", "--case", "--by", "eve")
    site.book()
    site.publish()
    query = "select distinct transaction_id, verdict, verdict_by from mart_alerts"
    query += " where customer_id = 'ana' order by 1"
    assert site.sql(query) == [
        ("a1", "good", "eve"),
        ("a2", "good", "eve"),
        ("a3", "fraud", None),
        ("a4", "good", "eve"),
    ]
    assert "ana" not in run(site, "cases")
    assert "closed" in run(site, "case", "ana")
    assert "overturns the fraud label of 2025-03-20 (chargeback disputed)" in run(
        site, "verdict", "a3", "good"
    )


def test_a_verdict_can_cover_the_payments_before_the_first_alert(site):
    run(site, "verdict", "a2", "fraud", "--case", "--since", "2025-03-14")
    site.book()
    assert site.sql("select transaction_id from labels order by 1") == [("a1",), ("a2",), ("a4",), ("probe",)]
    with pytest.raises(UsageError, match="is no time"):
        run(site, "verdict", "a2", "fraud", "--since", "yesterday")


def test_one_verdict_closes_all_the_cases_of_a_device(site):
    (found,) = rows(site, "case", "small-19")
    assert (found["transactions"], found["sharing"][0]["customers_in_all"]) == (10, 10)
    run(site, "verdict", "small-3", "fraud", "--same", "device")
    site.book()
    assert [each["customer_id"] for each in rows(site, "cases")] == ["ana", "cy", "di"]
    with pytest.raises(UsageError, match="has no email"):
        run(site, "verdict", "a1", "fraud", "--same", "email")
