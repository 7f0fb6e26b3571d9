"""Fixtures that give each test its own bucket on the Cloud Storage emulator."""

import pytest

from novapay_assets.lake.storage.folders import open_folder
from novapay_assets_tests.gcs.emulator import CloudSite, running


@pytest.fixture(scope="session")
def emulator():
    with running() as emulator:
        yield emulator


@pytest.fixture(autouse=True)
def only_the_emulator(emulator, monkeypatch, tmp_path):
    """Points every client at the emulator. A client that looks for credentials fails on a missing file."""
    for name, value in emulator.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "no-credentials.json"))
    emulator.set_rules()


@pytest.fixture
def bucket(emulator, only_the_emulator):
    return emulator.new_bucket()


@pytest.fixture
def cloud(tmp_path, bucket):
    return CloudSite(tmp_path / "cloud", bucket)


@pytest.fixture
def folder(bucket):
    return open_folder(f"gs://{bucket.name}/top")
