import pytest

from novapay_assets_tests.books.silver_site import SilverSite


@pytest.fixture
def silver_site(tmp_path):
    return SilverSite(tmp_path / "home")
