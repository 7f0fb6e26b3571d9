"""`dagster dev`, as a newcomer meets it: the real daemon, and a real browser."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

from novapay_assets_tests.browser import browsing
from novapay_assets_tests.daemon import eventually, serving
from novapay_assets_tests.site import ASSETS, Site, payment, payments

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    site = Site(folder / "home")
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(CHECKOUT / name, folder)
    with serving([Path(sys.executable).with_name("dagster"), "dev"], site, cwd=folder) as server:
        yield site, server


def drop(dev, name, *lines):
    site, server = dev
    passes = server.runs().count(("publish", "SUCCESS"))
    site.land({f"transactions/{name}.csv": payments(*lines)})
    eventually(lambda: server.runs().count(("publish", "SUCCESS")) > passes)


def test_a_dropped_file_reaches_the_marts_and_its_run_and_checks_show(dev):
    site, server = dev
    with browsing() as page:
        # Only what fits is drawn.
        page.set_viewport_size({"width": 2900, "height": 2200})
        page.goto(f"{server.url}/asset-groups")
        page.locator("foreignObject").get_by_text("Latest event").first.wait_for()
        page.reload()
        places = {}
        for asset in ("landing", *ASSETS, "bigquery_marts"):
            node = page.locator("foreignObject").get_by_text(asset, exact=True)
            places[asset] = node.first.bounding_box()["x"]
        order = [
            places[name]
            for name in ("landing", "bronze", "fx_rates", "silver", "risk_scores", "bigquery_marts")
        ]
        assert order == sorted(set(order))

        drop(dev, "a", payment("a", "12.50"), payment("b", currency="USD"))
        assert site.sql("select net_eur from mart_transactions where transaction_id = 'a'") == [(12.5,)]
        page.goto(f"{server.url}/runs")
        page.get_by_text("new_files").first.wait_for()
        page.get_by_text("Success", exact=True).first.wait_for()
        page.goto(f"{server.url}/assets/fx_rates?view=checks")
        page.get_by_text("USD, 2025-03-14: 1 record").first.wait_for()
        page.get_by_text("Put those days' rates in landing/fx.").first.wait_for()


def test_one_worker_serves_each_job_and_another_follows_its_death(dev):
    site, server = dev

    def workers():
        children = psutil.Process(server.process.pid).children(recursive=True)
        return [
            each
            for each in children
            if "novapay_assets.defs.launcher.worker" in each.as_dict(["cmdline"], [])["cmdline"]
        ]

    drop(dev, "first", payment("w1"))
    first = workers()
    assert sorted(each.cmdline()[-1] for each in first) == ["book", "publish"]
    drop(dev, "second", payment("w2"))
    assert set(workers()) == set(first)
    for worker in first:
        worker.kill()
    drop(dev, "third", payment("w3"))
    assert site.sql("select count(*) from mart_transactions where transaction_id like 'w%'") == [(3,)]


def test_the_manuals_own_asset_runs_after_a_pass(site, tmp_path):
    manual = (CHECKOUT / "docs/dagster.md").read_text("utf-8")
    (tmp_path / "project.py").write_text(manual.partition("```python\n")[2].partition("```")[0])
    shutil.copy(CHECKOUT / "dagster.yaml", tmp_path)
    command = [Path(sys.executable).with_name("dagster"), "dev", "--python-file", "project.py"]
    evaluated = """{ assetConditionEvaluationRecordsOrError(assetKey: {path: ["fees"]}, limit: 1) {
        ... on AssetConditionEvaluationRecords { records { id } } } }"""
    fees = """{ assetNodeOrError(assetKey: {path: ["fees"]}) { ... on AssetNode {
        assetMaterializations { metadataEntries { ... on TextMetadataEntry { text } } } } } }"""
    with serving(command, site, cwd=tmp_path) as server:
        # The condition reacts to what happens after it was first evaluated.
        eventually(lambda: server.graphql(evaluated)["assetConditionEvaluationRecordsOrError"]["records"])
        site.land({"transactions/a.csv": payments(payment("a", "150"))})
        eventually(lambda: "2.10" in str(server.graphql(fees)), 600)
