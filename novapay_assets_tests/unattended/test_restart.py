"""Kills `novapay dev` with all its child processes during a pass, and starts it again."""

from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets_tests.daemon import eventually, serving
from novapay_assets_tests.site import NOVAPAY, payment, payments
from novapay_assets_tests.unattended.traffic import POLICY

RUNS = "{ runsOrError { ... on Runs { results { tags { key value } } } } }"


def test_novapay_dev_resumes_after_a_kill_and_notifies_the_failure_and_the_recovery(site, hook):
    site.configure(policy=POLICY)
    site.land({"transactions/a.csv": payments(payment("a", "500"))})
    lake = Lake.of(site.home)
    # Holding the writer's lock keeps the pass waiting until the end of `serving` kills it.
    with lake.writing(LAKE_SCHEMA), serving([NOVAPAY, "dev"], site):
        eventually(lambda: list(site.path.glob("outbox/pass.*.running")))

    site.land({"transactions/b.csv": payments(payment("b", "600"))})
    with serving([NOVAPAY, "dev"], site) as server:
        eventually(lambda: ("publish", "SUCCESS") in server.runs() and len(hook.taken) >= 3, 600)
        assert server.runs()[0] == ("book", "FAILURE")
        # Upkeep uses this tag to find the old runs that it deletes.
        for run in server.graphql(RUNS)["runsOrError"]["results"]:
            assert {"key": "product", "value": "novapay"} in run["tags"]
    assert sorted(hook.titles()) == [
        "2 fraud alerts, 1100.00 EUR at stake",
        "A pass failed",
        "Passes succeed again",
    ]
    assert "Its process was killed" in hook.taken[0]["message"]
    assert site.sql("select transactions, net_eur from mart_daily_totals") == [(2, 1100)]
