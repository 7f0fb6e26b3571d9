"""Which alerts make one case."""

from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.lake.engine.frames import collect
from novapay_assets.risk.cases.grouping import with_case
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets_tests import commands
from novapay_assets_tests.frames import frame
from novapay_assets_tests.site import HEADER, payment

START = datetime(2025, 3, 14, tzinfo=UTC)


def case_ids(spark, alerts):
    """Takes (minutes, customer, keys) for each alert, and returns the index of each one's first alert."""
    times = [START + timedelta(minutes=minutes) for minutes, _, _ in alerts]
    rows = [
        {"position": n, "batch": 1, "record_id": str(n), "as_at": at, "business_date": at.date()}
        | {"customer_id": customer, "case_keys": keys}
        for n, (at, (_, customer, keys)) in enumerate(zip(times, alerts, strict=True))
    ]
    found = collect(with_case(frame(spark, RISK_SCORES, rows), ["position"]).orderBy("position"))
    return [int(row["case_id"]) for row in found]


@pytest.mark.parametrize(
    ("alerts", "expected"),
    [
        pytest.param(
            [(0, "a", None), (180, "a", None), (361, "a", None)], [0, 0, 2], id="three hours apart at most"
        ),
        pytest.param([(1430, "a", None), (1450, "a", None)], [0, 0], id="past midnight"),
        pytest.param([(0, None, None), (1, None, None)], [0, 1], id="an earlier release's guests stay apart"),
        pytest.param([(0, "d", None), (1, None, ["device:d"])], [0, 1], id="a customer's id is no device"),
        pytest.param(
            [(0, None, ["device:d"]), (1, None, ["card:k"]), (2, None, ["device:d", "card:k"])],
            [0, 0, 0],
            id="a third alert joins two",
        ),
        pytest.param(
            [(n, None, [f"device:{device}", "probes_at:m"]) for n, device in enumerate("aabbcd")],
            [0, 0, 2, 2, 4, 4],
            id="two bots stay apart, and the probes that share nothing are one case",
        ),
    ],
)
def test_alerts_that_share_a_key_and_are_close_in_time_are_one_case(spark, alerts, expected):
    assert case_ids(spark, alerts) == expected


KEYS = st.lists(
    st.sampled_from([f"{kind}:{n}" for kind in ("card", "device") for n in range(8)]), max_size=2, unique=True
)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 1000), st.none(), KEYS), min_size=1, max_size=40))
def test_cases_are_those_that_comparing_every_pair_finds(spark, alerts):
    cases = [{n} for n in range(len(alerts))]
    for (a, one), (b, other) in combinations(enumerate(alerts), 2):
        if set(one[2]) & set(other[2]) and abs(one[0] - other[0]) <= 180:
            merged = cases[a] | cases[b]
            cases = [merged if n in merged else each for n, each in enumerate(cases)]
    assert case_ids(spark, alerts) == [min(case, key=lambda n: (alerts[n][0], n)) for case in cases]


def test_a_pass_groups_guests_by_their_fields_but_not_by_a_till(site):
    site.configure(policy='signals.any = { when = "true", points = 70 }')
    sent = {
        "e1": "A@x.fr,,web",
        "e2": "a@X.fr,,web",
        "t1": ",till-1,pos",
        "t2": ",till-1,pos",
        "n1": ",,web",
        "n2": ",,web",
    }
    lines = [f"{payment(id, 50)},{more}" for id, more in sent.items()]
    site.run({"transactions/a.csv": "\n".join([f"{HEADER},Email,device_id,channel", *lines])})
    grouped = site.sql("select sort_array(collect_list(transaction_id)) from mart_alerts group by case_id")
    assert sorted(ids for (ids,) in grouped) == [["e1", "e2"], ["n1"], ["n2"], ["t1"], ["t2"]]


def test_a_guests_resend_is_not_taken_for_someone_else_on_the_device(site):
    header = "transaction_id,amount,currency,transaction_date,merchant_name,device_id\n"
    line = "{},{},EUR,2025-03-14T10:00:00Z,Shop,d-2\n".format
    site.configure(policy='signals.large = { when = "amount_eur >= 1000", points = 80 }')
    site.book({"transactions/a.csv": header + line("g1", 2000) + line("g3", 5)})
    site.book(
        {"transactions/b.csv": header + line("g1", 20), "labels/a.csv": "transaction_id,is_fraud\ng1,true\n"}
    )
    (case,) = commands.rows(site, "case", "g1")
    assert [(each["transactions"], each["frauds"]) for each in case["sharing"]] == [(1, 0)]
