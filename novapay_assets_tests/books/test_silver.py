"""The silver step across batches: releases, resends, changed settings and voids."""

from decimal import Decimal

from deltalake import DeltaTable

from novapay_assets_tests.site import payment, payments

HELD = "select transaction_id, status, open_rules from quarantine order by position"


def test_a_held_record_is_released_by_the_batch_that_supplies_what_it_lacks(silver_site):
    silver_site.book(
        {
            "transactions/a.csv": "transaction_id,amount,currency,transaction_date,merchant_id\n"
            "t,100,USD,2025-03-15,m1\n"
        }
    )
    silver_site.book({"merchants/m.csv": "merchant_id,merchant_name\nm1,Librairie\n"})
    silver_site.book({"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"})
    assert silver_site.sql(HELD, as_of=1) == [("t", "open", ["R04_UNKNOWN_MERCHANT", "E02_MISSING_RATE"])]
    assert silver_site.sql(HELD, as_of=2) == [("t", "open", ["E02_MISSING_RATE"])]
    assert silver_site.sql(HELD) == [("t", "released", [])]
    assert silver_site.sql("select merchant_name, amount_eur, applied_rate, cause, batch from silver") == [
        ("Librairie", 80, Decimal("0.8"), "rate", 3)
    ]
    stored = DeltaTable(silver_site.path / "lake/quarantine").to_pyarrow_table(engine="datafusion")
    assert stored["status"].to_pylist() == ["released"]


def test_resends_across_batches(silver_site):
    silver_site.book(
        {
            "transactions/a.csv": payments(
                payment("same", "10.1"), payment("other"), payment("bad", "-1"), payment("completed", "")
            )
        }
    )
    silver_site.book(
        {
            "transactions/b.csv": payments(
                payment("same", "10.10"), payment("other", "11"), payment("bad", "-1.0"), payment("completed")
            )
        }
    )
    assert silver_site.sql(HELD) == [
        ("bad", "open", ["R03_AMOUNT_NEGATIVE"]),
        ("completed", "superseded", []),
        ("same", "duplicate", []),
        ("other", "open", ["E03_CONFLICTING_DUPLICATE"]),
        ("bad", "duplicate", []),
    ]
    assert silver_site.sql("select sum(net_eur) from silver") == [(Decimal("30.10"),)]


def test_a_corrected_rate_changes_no_booking(silver_site):
    for name, rate in (("first", "0.5"), ("second", "0.7")):
        silver_site.book(
            {
                "fx/usd.csv": f"currency,rate_date,rate\nUSD,2025-03-14,{rate}\n",
                f"transactions/{name}.csv": payments(payment(name, currency="USD")),
            }
        )
    assert silver_site.sql("select transaction_id, amount_eur from silver order by 1") == [
        ("first", 5),
        ("second", 7),
    ]


def test_changed_settings_read_open_records_again(site):
    site.book(
        {
            "transactions/acme/a.csv": payments(
                payment("booked", "5"), payment("held", "-2"), payment("junk", "x")
            )
        }
    )
    site.configure("[feeds.acme]\nnegative_is_refund = true")
    assert site.book(checks=["reconciliation"])["reconciliation"].passed
    assert site.sql("select transaction_id, net_eur, cause from silver order by 1") == [
        ("booked", 5, "file"),
        ("held", -2, "settings"),
    ]
    assert site.sql("select transaction_id, batch from risk_scores order by 1") == [
        ("booked", 1),
        ("held", 2),
    ]


def test_a_setting_of_another_feed_leaves_held_records_alone(silver_site):
    silver_site.book(
        {"transactions/a.csv": payments(payment("a", "-1"), payment("b", "-1"), payment("c", "x"))}
    )
    silver_site.configure("[feeds.acme]\nnegative_is_refund = true")
    silver_site.book({"transactions/acme/a.csv": payments(payment("d"))})
    assert silver_site.sql("select batch, count(*) from quarantine_events group by 1") == [(1, 3)]


def test_a_record_that_a_setting_only_releases_is_not_scored_again(site):
    site.book({"transactions/a.csv": payments(payment("t")).replace("merchant_name", "enseigne_du_lieu")})
    site.configure('[feeds.default]\ncolumns = { merchant_name = "enseigne_du_lieu" }')
    site.book()
    assert site.sql("select status from quarantine") == [("released",)]
    assert site.sql("select batch from risk_scores") == [(1,)]


def test_a_fix_of_one_rounded_id_leaves_the_record_held_for_another(silver_site):
    silver_site.book({"transactions/a.csv": payments(payment("1.23457E+15", customer="4.56789E+15"))})
    ((record,),) = silver_site.sql("select record_id from quarantine")
    silver_site.book(
        {"decisions/a.csv": f"action,record_id,transaction_id,decided_by,reason\nfix,{record},t,ana,asked\n"}
    )
    assert silver_site.sql("select status, problem from quarantine") == [
        ("open", "a spreadsheet has rounded customer_id")
    ]


def test_a_voided_files_held_record_is_not_booked_by_a_later_rate(silver_site):
    silver_site.book({"transactions/a.csv": payments(payment("t", "1050", "GBP"))})
    silver_site.book(
        {"decisions/a.csv": "action,file,decided_by,reason\nvoid,transactions/a.csv,ana,cents\n"}
    )
    rate = "currency,rate_date,rate\nGBP,2025-03-14,2\n"
    silver_site.book({"fx/a.csv": rate, "transactions/b.csv": payments(payment("t", "10.50", "GBP"))})
    assert silver_site.sql("select net_eur from silver") == [(21,)]


def test_a_new_field_is_kept_and_reported_once(silver_site):
    def with_wallet(id):
        return payments(payment(id) + ",phone").replace("customer_id", "customer_id,wallet")

    def finding_after(id):
        return silver_site.book({f"transactions/{id}.csv": with_wallet(id)}, checks=["new_fields"])[
            "new_fields"
        ]

    assert finding_after("a").offenders[0].count("wallet") == 1
    assert finding_after("b").is_repeat
    assert silver_site.sql("select extra from silver") == [({"wallet": "phone"},)] * 2
