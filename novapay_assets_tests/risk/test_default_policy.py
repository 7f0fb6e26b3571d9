"""What the default policy queues, and what it leaves alone. All the scenarios share one lake."""

from datetime import timedelta

import pytest

from novapay_assets_tests.risk.feature_model import START
from novapay_assets_tests.site import HEADER, Site, payment


def paid(id, minutes, customer, amount=40, currency="EUR", merchant="Shop", device="", channel="web"):
    at = (START + timedelta(minutes=minutes)).isoformat()
    return f"{payment(id, amount, currency, at, merchant, customer)},{device},{channel}"


DAY = 1440
HEALTHY = [paid(f"healthy-{n}", 30 * n, f"h{n}", merchant="Healthy") for n in range(1000)]
SKIMMED = [paid(f"skimmed-{n}", 720 * n, f"s{n}", merchant="Skimmed") for n in range(40)]
SCENARIOS = [
    *(paid(f"bot-{n}", n / 20, f"b{n}", device="f00d") for n in range(200)),
    *(paid(f"till-{n}", n, f"t{n}", device="till-1", channel="POS") for n in range(50)),
    *(paid(f"blank-{n}", n / 20, f"u{n}", device="unknown") for n in range(50)),
    *(paid(f"victim-{n}", n * DAY, "victim") for n in range(14)),
    *(paid(f"crook-{n}", n * DAY, "crook") for n in (0, 8)),
    *(paid(f"sleeper-{n}", n * DAY, "sleeper") for n in (0, 100)),
    *(paid(who, 10 * DAY, who, 600) for who in ("login", "moved", "new-column")),
    paid("dirhams", 0, "m1", 50_000, "MAD"),
    paid("few-dirhams", 0, "m2", 200, "MAD"),
]
FRAUDS = [*(f"healthy-{n}" for n in range(0, 1000, 20)), *(f"skimmed-{n}" for n in range(20, 30))]
CUSTOMERS = """customer_id,effective_at,email,last_login,last_login_device,phone
login,2025-01-01,a@x.fr,2025-01-01,d1,1
login,2025-03-10T20:00:00Z,a@x.fr,2025-03-10,d2,1
moved,2025-01-01,b@x.fr,2025-01-01,d1,1
moved,2025-03-10T20:00:00Z,thief@x.fr,2025-01-01,d1,1
moved,2025-03-10T21:00:00Z,thief@x.fr,2025-03-10,d1,1
new-column,2025-01-01,c@x.fr,2025-01-01,d1,
new-column,2025-03-10T20:00:00Z,c@x.fr,2025-01-01,d1,1
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lake") / "home")
    sent = {line.split(",")[0]: line for line in (*HEALTHY, *SKIMMED, *SCENARIOS)}
    labels = [f"{id},true,{sent[id].split(',')[3]}" for id in FRAUDS]
    labels += [f"{who}-0,true,2025-03-06T00:00:00Z" for who in ("victim", "crook", "sleeper")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site.book(
            {
                "customers/a.csv": CUSTOMERS,
                "labels/a.csv": "\n".join(["transaction_id,is_fraud,labelled_at", *labels, ""]),
                "transactions/a.csv": "\n".join([f"{HEADER},Device Fingerprint,channel", *sent.values(), ""]),
            }
        )
    return {
        id: (level, reasons)
        for id, level, reasons in site.sql("select transaction_id, level, reasons from risk_scores")
    }


@pytest.mark.parametrize(
    ("id", "level"),
    [
        *[("bot-10", "alert"), ("bot-199", "alert"), ("till-49", "low"), ("blank-49", "low")],
        *[("victim-4", "low"), ("victim-11", "review"), ("victim-13", "low")],
        *[("crook-8", "alert"), ("sleeper-100", "alert")],
        *[("login", "low"), ("new-column", "low"), ("moved", "alert")],
        *[("dirhams", "review"), ("few-dirhams", "low")],
    ],
)
def test_each_scenario_reaches_its_level(scored, id, level):
    assert scored[id][0] == level


def test_where_only_frauds_are_labelled_a_healthy_shop_is_not_compromised(scored):
    shops = {id.split("-")[0] for id, (_, reasons) in scored.items() if "compromised_merchant" in reasons}
    assert shops == {"skimmed"}
