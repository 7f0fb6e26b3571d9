"""Counts the requests that the sensor makes when landing is in a bucket."""

import dagster as dg

from novapay_assets.defs.definitions import build_definitions
from novapay_assets.defs.sensors import backoff
from novapay_assets.defs.sensors.new_files import new_files
from novapay_assets_tests.site import payment, payments


def test_an_idle_tick_is_one_listing_and_misses_no_change(cloud, emulator, monkeypatch):
    cloud.land({"transactions/a.csv": payments(payment("a"))})
    definitions = build_definitions(cloud.path)

    def tick(cursor):
        emulator.set_rules()
        context = dg.build_sensor_context(
            instance, cursor, definitions=definitions, resources=definitions.resources
        )
        return new_files.evaluate_tick(context), len(emulator.requests())

    with dg.instance_for_test() as instance:
        definitions.resolve_job_def("chain").execute_in_process(instance=instance)
        idle, _ = tick("not one of ours")
        again, requests = tick(idle.cursor)
        assert (again.skip_message, again.cursor, requests) == (idle.skip_message, idle.cursor, 1)
        with monkeypatch.context() as patch:
            patch.setattr(backoff, "MAX_SKIP_SECONDS", 0)
            assert tick(idle.cursor)[1] > 1

        policy = cloud.home.policy_file.read_text()
        cloud.configure(policy="alert = 71")
        assert len(tick(idle.cursor)[0].run_requests) == 1
        cloud.configure(policy=policy)
        cloud.land({"transactions/b.csv": payments(payment("b"))})
        assert len(tick(idle.cursor)[0].run_requests) == 1
