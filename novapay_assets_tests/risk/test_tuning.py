"""backtest and policy fit, on traffic whose fraud follows rules that the test knows."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.risk.policy import read_policy
from novapay_assets_tests.commands import rows, run, stamps
from novapay_assets_tests.site import HEADER, Site, payment, payments

START = datetime(2025, 1, 1, tzinfo=UTC)
DAYS, PER_DAY, WAIT = 25, 120, timedelta(5)


def policy(when):
    return f'review = 1\nalert = 1\n[signals.only]\nwhen = "{when}"\npoints = 1\n'


def traffic():
    """Fraud is a large amount, or a middling one by a channel whose name needs quoting."""
    pick = random.Random(0)
    for n in range(DAYS * PER_DAY):
        amount = pick.choices([pick.randint(5, 60), pick.randint(100, 200), 900], [80, 18, 2])[0]
        channel = pick.choice(["pos", "pos", "web", "l'app"])
        fraud = amount == 900 or (amount >= 100 and channel == "l'app")
        yield {
            "id": n,
            "amount": amount,
            "channel": channel,
            "fraud": fraud,
            "at": START + timedelta(n / PER_DAY),
        }


TRAFFIC = list(traffic())
# Only frauds are ever labelled, and those of the last days not yet.
LABELLED = [each for each in TRAFFIC if each["fraud"] and each["at"] + WAIT < START + timedelta(DAYS)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lake") / "home")
    site.configure('timezone = "UTC"', policy("amount_eur >= 900"))
    sent = [f"{e['id']},{e['amount']},EUR,{e['at'].isoformat()},Shop,{e['channel']}\n" for e in TRAFFIC]
    labels = [f"{each['id']},true,{(each['at'] + WAIT).isoformat()}\n" for each in LABELLED]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site.book(
            {
                "transactions/a.csv": HEADER.replace("customer_id", "channel\n") + "".join(sent),
                "labels/a.csv": "transaction_id,is_fraud,labelled_at\n" + "".join(labels),
            }
        )
    return site


def test_backtest_counts_nothing_recent_as_good(site, tmp_path):
    def expected(name, holds):
        alerts = [each for each in TRAFFIC if holds(each)]
        judged = [each for each in alerts if each["at"] <= LABELLED[-1]["at"]]
        frauds = [each for each in judged if each["fraud"]]
        return {
            "policy": name,
            "alerts": len(alerts),
            "per_day": round(len(alerts) / DAYS, 1),
            "frauds": len(frauds),
            "too_recent": len(alerts) - len(judged),
            "precision": f"{Decimal(len(frauds)) / len(judged):.3f}",
            "recall": f"{Decimal(len(frauds)) / len(LABELLED):.3f}",
            "fraud_eur_caught": f"{sum(each['amount'] for each in frauds)}.00",
        }

    (file := tmp_path / "new.toml").write_text(policy("amount_eur >= 100 and channel <> 'web'"))
    before = stamps(site)
    assert rows(site, "backtest", file) == [
        expected("in force", lambda each: each["amount"] == 900),
        expected("candidate", lambda each: each["amount"] >= 100 and each["channel"] != "web"),
        expected("gained", lambda each: 100 <= each["amount"] < 900 and each["channel"] != "web"),
        expected("lost", lambda each: each["amount"] == 900 and each["channel"] == "web"),
    ]
    shown = run(site, "backtest", file, "--from", "2025-01-24")
    assert "240 transactions, 0 frauds worth 0.00 euros, 240 too recent" in shown
    assert "flatter precision" in shown
    assert all(title in shown for title in ("by threshold", "by signal", "Load by day", "gained and lost"))
    assert stamps(site) == before


def test_fit_finds_the_rules_and_activates_nothing(site, tmp_path):
    in_force = site.home.policy_file.read_text()
    shown = run(site, "policy", "fit", "--out", out := tmp_path / "fit.toml", "--alerts-per-day", 10)
    assert "held out      2025-01-17  2025-01-20" in shown
    assert len(read_policy(out).signals) <= 3
    assert "is valid" in run(site, "policy", "check", out)
    candidate = rows(site, "backtest", out, "--from", "2025-01-17")[1]
    assert (candidate["precision"], candidate["recall"]) == ("1.000", "1.000")
    assert site.home.policy_file.read_text() == in_force


def test_fit_and_backtest_say_what_they_lack(site, tmp_path):
    out = tmp_path / "fit.toml"
    with pytest.raises(NovapayError, match="too few labels"):
        run(site, "policy", "fit", "--to", "2025-01-03", "--out", out)
    assert not out.exists()
    with pytest.raises(UsageError, match="is the policy in force"):
        run(site, "policy", "fit", "--out", site.home.policy_file)
    with pytest.raises(UsageError, match="cannot be read"):
        run(site, "backtest", out)
    with pytest.raises(UsageError, match="is after --to"):
        run(site, "replay", "--from", "2025-01-03", "--to", "2025-01-02")
    empty = Site(tmp_path / "empty")
    with pytest.raises(NovapayError, match="There is no score"):
        run(empty, "backtest", empty.home.policy_file)
    assert "Replayed 0 scores" in run(empty, "replay")


def test_with_two_feeds_a_label_that_names_none_counts_in_every_tool(site, tmp_path):
    def feed(name):
        lines = (
            payment(
                f"{name}{n}",
                900 if n % 4 == 0 else 9,
                at=f"2025-03-{1 + n % 20:02}T10:00:00Z",
                customer=f"c{n}",
            )
            for n in range(200)
        )
        return {f"transactions/{name}/a.csv": payments(*lines)}

    labels = "".join(f"a{n},{n % 4 == 0},2025-03-25\nb{n},{n % 4 == 0},2025-03-25\n" for n in range(200))
    site.configure(policy='[signals.large]\nwhen = "amount_eur > 500"\npoints = 80')
    site.book(feed("a") | feed("b") | {"labels/a.csv": f"transaction_id,is_fraud,labelled_at\n{labels}"})
    assert rows(site, "explain", "a0")[0]["label"]["is_fraud"] is True
    assert "1.000" in run(site, "backtest", site.home.policy_file)
    run(
        site, "policy", "fit", "--from", "2025-03-01", "--to", "2025-03-20", "--out", tmp_path / "fitted.toml"
    )
    assert "amount_eur" in (tmp_path / "fitted.toml").read_text()
