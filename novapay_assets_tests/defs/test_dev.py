"""`dagster dev`, as a newcomer meets it: the real daemon, and a real browser."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

from novapay_assets.pipeline.chain import STEP_OF
from novapay_assets_tests.browser import browsing
from novapay_assets_tests.daemon import eventually, serving
from novapay_assets_tests.site import Site, payment, payments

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
        page.locator("foreignObject").get_by_text("delivery").wait_for()
        page.keyboard.press("Alt+e")  # expands the groups
        page.locator("foreignObject").get_by_text("Latest event").first.wait_for()
        page.reload()
        places = {}
        for asset in ("landing", *STEP_OF, "bigquery_marts"):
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
            if "novapay_assets.defs.worker" in each.as_dict(["cmdline"], [])["cmdline"]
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
