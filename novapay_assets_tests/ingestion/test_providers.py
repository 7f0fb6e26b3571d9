"""The settings and the rows that docs/feeds.md gives for real providers."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from novapay_assets.settings import parse_settings
from novapay_assets_tests.ingestion.files import records

PAGE = (Path(__file__).parents[2] / "docs" / "feeds.md").read_text("utf-8")


def blocks(heading):
    section = PAGE.split(f"### {heading}\n")[1].split("\n##")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.mark.parametrize("provider", ["Stripe", "Adyen", "PayPal"])
def test_a_payment_and_its_refund_are_read_and_a_payout_is_held(provider):
    settings, export = blocks(provider)
    payment, refund, payout = records(export, **parse_settings(settings).feed(provider.lower()).model_dump())
    assert [
        (each["type"], each["status"], each["amount"], each["currency"], f"{each['transaction_date']:%F %R}")
        for each in (payment, refund)
    ] == [
        ("payment", "approved", Decimal("49.90"), "EUR", "2025-03-14 10:00"),
        ("refund", "approved", Decimal("15.00"), "EUR", "2025-03-14 11:00"),
    ]
    assert payment["problem"] is refund["problem"] is None
    assert payment["merchant_name"]
    assert payment["transaction_id"] != refund["transaction_id"]
    assert payout["problem"].startswith("type is not payment or refund")


def test_the_control_settings_are_valid():
    [settings] = blocks("Control totals")
    assert all(feed.control for feed in parse_settings(settings).feeds.values())
