"""Fixtures for the tests of unattended operation."""

import pytest

from novapay_assets.notifications import dispatch
from novapay_assets_tests.unattended.receivers import webhook


@pytest.fixture
def hook(monkeypatch):
    """Yields a webhook server that receives the test's notifications, through NOVAPAY_NOTIFY."""
    with webhook() as server:
        monkeypatch.setenv("NOVAPAY_NOTIFY", server.url)
        yield server
        server.answers.set()
        dispatch.finish()
