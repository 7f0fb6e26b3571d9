"""What the default policy queues, and what it leaves alone. All the scenarios share one lake."""

from datetime import timedelta

import pytest

from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.notifications import batches
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.risk.feature_model import START
from novapay_assets_tests.site import HEADER, Site, payment, payments


def paid(
    id,
    minutes,
    customer,
    amount=40,
    currency="EUR",
    merchant="Shop",
    device="",
    channel="web",
    card="",
    signed_up="",
    status="",
):
    at = (START + timedelta(minutes=minutes)).isoformat()
    return ",".join(
        [payment(id, amount, currency, at, merchant, customer), device, channel, card, signed_up, status]
    )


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
    paid("victim-splurge", 10 * DAY + 300, "victim", 400),
    *(
        paid(f"cards-{n}", 120 * n, "collector", 250, device="d-1", card=f"411111******000{n}")
        for n in range(5)
    ),
    *(paid(f"masked-{n}", DAY * n, "hopper", 40, card=f"************100{n}") for n in range(4)),
    *(paid(f"family-{n}", DAY * n, f"f{n % 2}", device="tablet-1") for n in range(6)),
    *(paid(f"farm-{n}", DAY * n, f"farm{n}", device="farm-1") for n in range(3)),
    *(paid(f"eager-{n}", 20 * n, "eager", 250) for n in range(3)),
    *(paid(f"spree-{n}", DAY * min(n, 5) + 600 + 90 * n, "spree", 30 if n < 5 else 600) for n in range(7)),
    *(
        paid(f"signed-up-{n}", 600 + n, f"n{n}", signed_up=(START + timedelta(minutes=600)).isoformat())
        for n in (1, 5)
    ),
    *(paid(f"probe-{n}", 5 + n / 10, "", 20, merchant="Probed", status="declined") for n in range(30)),
    paid("bystander", 7, "b", 20, merchant="Probed"),
    *(paid(f"steady-{n}", 24 * n, f"y{n}", 150, merchant="Steady") for n in range(600)),
    *(paid(f"calm-{n}", DAY * n, f"k{n}", 150, merchant="Bust") for n in range(10)),
    *(paid(f"bust-{n}", 10 * DAY + 5 * n, f"z{n}", 150, merchant="Bust") for n in range(200)),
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
                "transactions/a.csv": "\n".join(
                    [
                        f"{HEADER},Device Fingerprint,channel,card_number,Signup Time,status",
                        *sent.values(),
                        "",
                    ]
                ),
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
        *[("victim-4", "low"), ("victim-11", "low"), ("victim-splurge", "review")],
        *[("cards-1", "low"), ("cards-4", "alert"), ("masked-1", "low"), ("masked-3", "review")],
        *[("family-5", "low"), ("farm-1", "low"), ("farm-2", "review")],
        *[("eager-1", "low"), ("eager-2", "review"), ("spree-5", "low"), ("spree-6", "review")],
        *[("signed-up-1", "review"), ("signed-up-5", "low")],
        *[("probe-3", "low"), ("probe-29", "review"), ("bystander", "low")],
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


def test_a_merchant_s_jump_is_queued_a_few_times_and_a_large_steady_merchant_never(scored):
    queued = [
        id
        for id, (level, _) in scored.items()
        if level != "low" and id.startswith(("bust", "calm", "steady"))
    ]
    # 3,000 euros are 20 payments, and the last calm payment is in the first 24 hours.
    assert sorted(queued) == [f"bust-{n}" for n in (19, 39, 59, 79, 99)]


def test_the_list_cleared_excuses_only_the_frauds_that_were_known_by_then(site):
    def level_after(day, *commands, label=None):
        for command in commands:
            run(site, *command)
        files = {f"transactions/{day}.csv": payments(payment(day, 400, at=f"2025-03-{day}", customer="v"))}
        if label:
            files[f"labels/{day}.csv"] = (
                f"transaction_id,is_fraud,labelled_at\n{label},true,2025-03-{day - 1}\n"
            )
        site.book(files)
        return site.sql(f"select level <> 'low' from risk_scores where transaction_id = '{day}'")[0][0]

    clear = ("list", "add", "cleared", "v")
    assert not level_after(10)
    assert level_after(12, label=10)
    assert not level_after(14, clear)
    # A second label on the same fraud, as when its chargeback comes.
    assert not level_after(16, label=10)
    assert level_after(18, label=16)
    assert not level_after(19, clear)
    assert "no difference" in run(site, "replay")
    assert [row["alerts"] + row["reviews"] for row in rows(site, "backtest", site.home.policy_file)] == [
        2,
        2,
        0,
        0,
    ]


def test_the_word_blocked_is_never_shown_as_a_payment_s_outcome(site, tmp_path):
    assert "stops no payment" in run(site, "list", "add", "blocked", "c1")
    site.run({"transactions/a.csv": payments(payment("a", customer="c1"))})
    run(site, "report", "--out", report := tmp_path / "report.html")
    digest = batches.alert_digest(CommitLog(Lake.of(site.home)), 0, 1).body
    for shown in (run(site, "cases"), run(site, "case", "a"), report.read_text(), digest):
        assert "blocked" not in shown
        assert "on block list" in shown.replace("_", " ")
