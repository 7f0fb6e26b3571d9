"""A resend of a booking that an older version read otherwise."""

from novapay_assets.ingestion import batch_config
from novapay_assets_tests.released.edited import edited
from novapay_assets_tests.site import payment, payments

CARD = "4242424242424242"
OUTCOMES = "select transaction_id, array_join(rules_violated, ' ') from quarantine order by position"


def test_a_card_that_was_stored_in_the_clear_and_is_now_a_token(site, monkeypatch):
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(batch_config, "__version__", "0.1.0")
        site.configure("[folders.transactions]\nids_look_like_cards = true")
        old = (
            payment("same", customer=CARD),
            payment("dearer", customer=CARD),
            payment("other", customer="c"),
        )
        site.book({"transactions/a.csv": payments(*old)})
    site.configure("")
    monkeypatch.setenv("NOVAPAY_CARD_KEY", "a key that is long enough for a test")
    resent = (
        payment(id, amount, customer=CARD) for id, amount in (("same", 10), ("dearer", 11), ("other", 10))
    )
    site.book({"transactions/b.csv": payments(*resent)})
    assert site.sql("select count(*) from bronze where transaction.customer_id like 'card%'") == [(3,)]
    assert site.sql(OUTCOMES) == [
        ("same", "E04_EXACT_DUPLICATE"),
        ("dearer", "E03_CONFLICTING_DUPLICATE"),
        ("other", "E03_CONFLICTING_DUPLICATE"),
    ]


def test_the_same_line_is_a_duplicate_unless_the_settings_read_it_otherwise(site, tmp_path):
    site.book({f"transactions/{feed}/a.csv": payments(payment(feed)) for feed in ("kept", "set")})
    version = ("__init__.py", '__version__ = "', '__version__ = "1')
    capitals = ("folders.py", '"merchant_name", "text"', '"merchant_name", "code"')
    site.configure('[feeds.set]\namount_unit = "minor"')
    with edited(tmp_path, version, capitals) as call:
        call(
            site.book, {f"transactions/{feed}/b.csv": payments(payment(feed), "") for feed in ("kept", "set")}
        )
    assert site.sql("select distinct transaction.merchant_name from bronze where batch = 2") == [("SHOP",)]
    assert site.sql(OUTCOMES) == [("kept", "E04_EXACT_DUPLICATE"), ("set", "E03_CONFLICTING_DUPLICATE")]
