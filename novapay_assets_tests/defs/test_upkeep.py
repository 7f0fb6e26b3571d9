from unittest.mock import Mock

import dagster as dg

from novapay_assets.defs import jobs
from novapay_assets.defs.definitions import build_definitions
from novapay_assets.defs.sensors.trim_history import trim_history


def test_only_our_own_old_and_ended_runs_are_deleted(site, monkeypatch):
    definitions = build_definitions(site.path)
    ours = definitions.resolve_job_def(jobs.publish.name)
    namesake = dg.GraphDefinition("publish", node_defs=[]).to_job()
    with dg.instance_for_test() as instance:

        def add(job, status):
            return instance.create_run_for_job(
                job, status=dg.DagsterRunStatus(status), tags=job.run_tags
            ).run_id

        def tick():
            trim_history(dg.build_sensor_context(instance=instance, resources=definitions.resources))
            return set(instance.get_run_ids())

        old = {add(ours, "SUCCESS"), add(ours, "FAILURE")}
        kept = {add(namesake, "SUCCESS"), add(ours, "STARTED"), add(ours, "SUCCESS")}
        assert tick() == old | kept
        site.configure("[upkeep]\nkeep_runs_days = 1e-9")
        with monkeypatch.context() as patch:
            # The words of dagster-cloud 1.13.
            refusal = Exception("Not allowed to delete runs from user cloud")
            patch.setattr(instance.run_storage, "delete_run", Mock(side_effect=refusal))
            assert tick() == old | kept
        assert tick() == kept
