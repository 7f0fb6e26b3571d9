import pytest

from novapay_assets.notifications import dispatch
from novapay_assets_tests.unattended.receivers import webhook


@pytest.fixture
def hook(monkeypatch):
    """A receiver that NOVAPAY_NOTIFY names."""
    with webhook() as server:
        monkeypatch.setenv("NOVAPAY_NOTIFY", server.url)
        yield server
        server.answers.set()
        dispatch.finish()
