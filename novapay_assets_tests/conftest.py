import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from novapay_assets.lake.engine import sessions
from novapay_assets.settings import Settings
from novapay_assets_tests.site import Site

pytest.register_assert_rewrite("novapay_assets_tests.books.machine")

# Shrinking an example that runs on an engine takes minutes.
settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# A Google client that sought default credentials stops at this missing file, before any metadata server.
os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = f"{__file__}.no-credentials"
os.environ.pop("GOOGLE_SERVICE_ACCOUNT_KEY", None)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test reaches the home, the receivers or the history of whoever runs it."""
    for name in list(os.environ):
        if name == "DAGSTER_HOME" or (name.startswith("NOVAPAY_") and name != "NOVAPAY_ENGINE"):
            monkeypatch.delenv(name)
    # Tests land whole files. Those about a file that is still being written set this back.
    monkeypatch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)


@pytest.fixture(scope="session")
def spark():
    """The engine that NOVAPAY_ENGINE names. `make test` runs these tests on each."""
    return sessions.start(Settings(engine=os.environ.get("NOVAPAY_ENGINE", "embedded"))).spark


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("transform")
    # The longest files start first, so that no worker is left alone with one at the end.
    items.sort(
        key=lambda item: item.path.stem not in ("test_aged_lake", "test_additions", "test_every_write")
    )


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "home")


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and parallel workers must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None
