import dagster as dg

from novapay_assets.defs.assets import lake
from novapay_assets.defs.definitions import build_definitions
from novapay_assets.defs.marts import marts
from novapay_assets.pipeline.chain import STEP_OF
from novapay_assets_tests.site import payment, payments


def materialize(site, *selection):
    resources = build_definitions(site.path).resources
    return dg.materialize(
        [lake, marts], selection=selection or None, resources=resources, raise_on_error=False
    )


def test_assets_materialized_one_by_one_and_out_of_order_end_where_a_pass_ends(site):
    site.land({"transactions/a.csv": payments(payment("a"), payment("b", "-1"))})
    for asset in ["bigquery_marts", "quarantine", "bronze", "risk_scores", "silver", "bigquery_marts"]:
        assert materialize(site, asset).success
    assert site.sql("select count(*) from mart_transactions") == [(0,)]
    for asset in [*STEP_OF, "bigquery_marts"]:
        assert materialize(site, asset).success
    assert site.sql("select count(*) from mart_transactions") == [(1,)]
    assert site.sql("select count(*) from quarantine") == [(1,)]


def test_with_a_row_lost_and_another_doubled_the_marts_stay_put_even_alone(site):
    site.run({"transactions/a.csv": payments(payment("a"), payment("b"))})
    site.damage("silver", lambda rows: [rows[0], rows[0]])
    site.land({"transactions/b.csv": payments(payment("c"))})

    result = materialize(site)
    (check,) = (each for each in result.get_asset_check_evaluations() if each.check_name == "reconciliation")
    assert (result.success, check.passed, check.metadata["unaccounted"].value) == (False, False, 2)
    materialize(site, "risk_scores", "bigquery_marts")
    materialize(site, "bigquery_marts")
    assert site.sql("select transaction_id from mart_transactions order by 1") == [("a",), ("b",)]


def test_the_schedule_runs_the_checks_that_time_can_break(site):
    site.run({"transactions/a.csv": payments(payment("a", "-1"))})
    site.configure("[quarantine]\nfail_after_hours = 0")
    result = build_definitions(site.path).resolve_job_def("timed_checks").execute_in_process()
    failed = [
        (each.check_name, each.severity.value)
        for each in result.get_asset_check_evaluations()
        if not each.passed
    ]
    assert (result.success, failed) == (True, [("quarantine_age", "ERROR")])
