import shutil

from novapay_assets.marts.definitions import MARTS
from novapay_assets_tests.site import payment, payments


def deliver(site):
    site.run(
        {
            "transactions/a.csv": payments(
                payment("a", "1"), payment("b", "2", at="2025-03-15"), payment("c", "8", "USD")
            )
        }
    )
    site.run({"transactions/b.csv": payments(payment("late", "16"))})
    site.run({"fx/a.csv": "currency,rate_date,rate\nUSD,2025-03-14,0.5\n"})


def test_marts_published_in_parts_equal_those_made_at_once(site):
    deliver(site)
    assert site.sql(
        "select day(business_date), currency, transactions, net_eur from mart_daily_totals order by 1, 2"
    ) == [
        (14, "EUR", 2, 17),
        (14, "USD", 1, 4),
        (15, "EUR", 1, 2),
    ]
    for each in MARTS:
        query = f"select * from {each.mart.name}"
        assert sorted(site.sql(query), key=str) == sorted(site.sql(query, as_of=3), key=str), each.mart.name


def test_a_lost_mart_is_filled_again(site):
    deliver(site)
    shutil.rmtree(site.path / "warehouse/mart_transactions")
    site.publish()
    assert site.sql("select count(*), sum(net_eur) from mart_transactions") == [(4, 23)]


def test_latency_has_each_stage_in_order(site):
    site.run({"transactions/a.csv": payments(payment("a"))})
    ((records, *stamps, total),) = site.sql(
        "select records, arrived_at, ingested_at, scored_at, published_at, arrival_to_score_s "
        "from mart_latency"
    )
    assert records == 1
    assert stamps == sorted(stamps)
    assert abs(total - (stamps[2] - stamps[0]).total_seconds()) <= 0.001
