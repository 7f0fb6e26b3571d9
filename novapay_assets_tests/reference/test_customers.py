import pytest

from novapay_assets.lake.engine.frames import collect
from novapay_assets.reference import customers
from novapay_assets.reference.tables import CUSTOMER_CHANGES
from novapay_assets_tests.frames import at, frame


def change(month=None, arrived=12, deleted=False, **attributes):
    return {
        "effective_at": month and at(f"2025-{month:02}-01"),
        "arrived_at": at(f"2025-{arrived:02}-01"),
        "deleted": deleted,
        "attributes": attributes,
    }


# Each case has a customer's records in order of arrival, and then the expected versions: the months of
# valid_from and valid_to, the country, and the other attributes.
HISTORIES = {
    "a first version without a date applies from the start": (
        [change(arrived=6, country="FR"), change(arrived=7, country="DE")],
        [(None, 7, "FR", {}), (7, None, "DE", {})],
    ),
    "an unchanged snapshot starts no version": (
        [change(1, country="FR"), change(2, country="FR")],
        [(1, None, "FR", {})],
    ),
    "a late change is inserted between earlier versions": (
        [change(1, country="FR"), change(5, country="FR"), change(3, country="DE")],
        [(1, 3, "FR", {}), (3, 5, "DE", {}), (5, None, "FR", {})],
    ),
    "an absent column keeps its value, and an empty cell clears it": (
        [change(1, country="FR", tier="gold"), change(2, country=None), change(3, tier=None)],
        [(1, 2, "FR", {"tier": "gold"}), (2, 3, None, {"tier": "gold"}), (3, None, None, {})],
    ),
    "of two records for one date, the last wins": (
        [change(1, country="FR"), change(1, country="DE")],
        [(1, None, "DE", {})],
    ),
    "of two undated records in the first file, the last wins": (
        [change(country="FR"), change(country="DE")],
        [(None, None, "DE", {})],
    ),
    "a deletion closes the last interval": (
        [change(1, country="FR"), change(4, deleted=True)],
        [(1, 4, "FR", {})],
    ),
    "a deleted customer can return": (
        [change(1, country="FR"), change(4, deleted=True), change(6)],
        [(1, 4, "FR", {}), (6, None, "FR", {})],
    ),
}


@pytest.fixture(scope="module")
def versions(spark):
    stated = [{"customer_id": name, **row} for name, (rows, _) in HISTORIES.items() for row in rows]
    changes = frame(spark, CUSTOMER_CHANGES, [{"position": n, **row} for n, row in enumerate(stated)])
    return collect(customers.intervals(changes).orderBy("valid_from"))


@pytest.mark.parametrize("name", HISTORIES)
def test_intervals(versions, name):
    own = [row for row in versions if row["customer_id"] == name]
    found = [
        (
            *(row[end] and row[end].month for end in ("valid_from", "valid_to")),
            row["country"],
            row["attributes"],
        )
        for row in own
    ]
    assert found == HISTORIES[name][1]
    assert [row["is_current"] for row in own] == [row["valid_to"] is None for row in own]
