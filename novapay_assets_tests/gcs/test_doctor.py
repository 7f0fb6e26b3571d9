"""Tests what `novapay doctor` reports about buckets, permissions and credentials."""

import pytest

from novapay_assets.doctor import gcs, storage


def findings(site):
    return dict(storage.probes(site.home))


def test_a_reachable_bucket_passes_and_is_left_as_it_was(cloud):
    cloud.land({"fx/a.csv": "x"})
    found = findings(cloud)
    assert {"landing", "lake", "tables"} <= set(found)
    assert [name for name, finding in found.items() if not finding.passed] == []
    assert [blob.name for blob in cloud.bucket.list_blobs()] == ["landing/fx/a.csv"]


@pytest.mark.parametrize(
    ("denied", "target", "permission", "role"),
    [
        ("GET .*prefix=landing", "landing", "list", "objectViewer"),
        ("GET .*/o/landing/", "landing", "get", "objectViewer"),
        ("GET .*prefix=lake", "lake", "list", "objectUser"),
        ("GET /download/.*trial", "lake", "get", "objectUser"),
        ("POST /upload/", "lake", "create", "objectUser"),
        ("DELETE ", "lake", "delete", "objectUser"),
    ],
)
def test_a_missing_permission_is_named_with_its_role(cloud, emulator, denied, target, permission, role):
    emulator.set_rules(faults=[{"request": denied, "status": 403}])
    ((name, finding),) = [each for each in findings(cloud).items() if not each[1].passed]
    assert (name, finding.severity) == (target, "error")
    assert f"storage.objects.{permission}" in finding.summary
    assert f"gs://{cloud.bucket.name} " in finding.remedy
    assert finding.remedy.endswith(f"roles/storage.{role}")


def test_the_engines_client_is_tried_too(cloud, emulator):
    emulator.set_rules(faults=[{"request": "list-type=2", "status": 403}])
    assert not findings(cloud)["lake"].passed


def test_a_landing_that_decisions_cannot_be_written_to_is_a_warning(cloud, emulator):
    emulator.set_rules(denied=["storage.objects.create"])
    landing = findings(cloud)["landing"]
    assert (landing.passed, landing.severity) == (False, "warn")


def test_a_misspelt_bucket_and_an_outage_are_told_apart(site, emulator, monkeypatch):
    monkeypatch.setattr(gcs, "TIMEOUT_SECONDS", 0.5)
    site.configure('landing = "gs://misspelt/landing"\nlake = "gs://down/lake"')
    emulator.set_rules(faults=[{"request": "/b/down/", "status": 503}])
    found = findings(site)
    assert "no such bucket" in found["landing"].summary
    assert "did not answer" in found["lake"].summary
    assert found["policy"].passed


@pytest.mark.parametrize("kind", ["external_account", "impersonated_service_account"])
def test_credentials_that_the_engines_cannot_use_are_named_before_any_call(kind, tmp_path, monkeypatch):
    for name in ("STORAGE_EMULATOR_HOST", "GOOGLE_SERVICE_ACCOUNT_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setattr(gcs, "_open", lambda _: pytest.fail("a client was made"))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file := tmp_path / "credentials.json"))
    file.write_text(f'{{"type": "{kind}"}}')
    assert (
        f"of the type {kind}, which Sail and deltalake cannot use"
        in gcs.check_lake("gs://bucket/lake").summary
    )
    file.write_text('{"type": "service_account"}')
    assert gcs.credentials_problem() is None
