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
        ("di", "60000.00", []),
        ("cy", "0.00", ["50,000.00 USD"]),
    ]
    status = run(site, "status")
    assert "23 open cases, with 135,020.00 EUR at stake, and 1 amount with no rate. The 5 with" in status
    digest = batches.alert_digest(CommitLog(Lake.of(site.home)), 0, 1)
    assert (
        digest.body.splitlines()[0] == "- a1, a2 +1: 75,000.00 EUR, at Shop, customer ana, score 70: marked"
    )

    run(site, "void", "mistake", "back", "--reason", "a test payment")
    site.book({"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"})
    assert exposures(site) == [("ana", "75000.00", []), ("cy", "40000.00", []), ("s0", "1.00", [])]
    assert len(rows(site, "cases", "--as-of", 1)) == 23
    assert rows(site, "cases", "--level", "review") == []


def test_a_case_has_its_alerts_its_timeline_and_who_shares_its_device(built):
    (found,) = rows(built, "case", "a2")
    assert found == rows(built, "case", "ana")[0] == rows(built, "case", found["case_id"])[0]
    assert (found["at_stake_eur"], found["open_transactions"]) == ("75000.00", 3)
    assert [each["verdict_reason"] for each in found["alerts"] if each["verdict"]] == ["chargeback disputed"]
    assert [each.get("transaction_id", each["event"]) for each in found["timeline"]] == [
        *("usual", "record changed: email", "probe", "a1", "a2", "a3", "a4")
    ]
    assert [(each["by"], each["key"], each["customer_id"]) for each in found["sharing"]] == [
        ("device", "d1", "bo")
    ]
    assert "open, with 75,000.00 EUR at stake" in run(built, "case", "a1")
    for id, says in (("usual", "scored low"), ("nobody", "No case has")):
        with pytest.raises(UsageError, match=says):
            run(built, "case", id)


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
    assert (found["sharing"][0]["customer_id"], found["sharing"][0]["transactions"]) == (None, 9)
    run(site, "verdict", "small-3", "fraud", "--same", "device")
    site.book()
    assert [each["customer_id"] for each in rows(site, "cases")] == ["ana", "di", "cy"]
    with pytest.raises(UsageError, match="has no email"):
        run(site, "verdict", "a1", "fraud", "--same", "email")
