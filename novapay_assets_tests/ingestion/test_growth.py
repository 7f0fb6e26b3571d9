"""Files that grow. Wherever an upload is truncated, the books end as the whole file would leave them."""

import hashlib
import json
import shutil
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.ingestion.landing import growth
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.reader import reading
from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.ingestion import files
from novapay_assets_tests.site import HEADER, payment, payments

BOOKS = """
select feed, transaction_id, sum(net_eur) from silver group by 1, 2 having sum(net_eur) <> 0 order by 1, 2
"""
OPEN = "select raw from quarantine where status = 'open'"
REGISTRY = "select path, status, records, taken_back from files where batch = {} order by path"


def failing(findings):
    return [name for name, finding in findings.items() if not finding.passed]


@st.composite
def uploads(draw):
    names = draw(
        st.lists(st.sampled_from(["Shop", "Café", 'Bar "Luna", 2', "Two\nlines\n3"]), min_size=1, max_size=6)
    )
    sent = [
        files.PAYMENT | {"transaction_id": f"t{n}", "merchant_name": name} for n, name in enumerate(names)
    ]
    as_lines = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in sent)
    as_list = '{"data": [\n' + ",\n".join(as_lines.splitlines()) + "\n]}\n"
    text = draw(st.sampled_from([files.as_csv(sent), as_lines, as_list, json.dumps({"data": sent})]))
    data = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))).encode(
        draw(st.sampled_from(["utf-8", "utf-16"]))
    )
    return data, names, sorted(draw(st.sets(st.integers(1, len(data) - 1), max_size=5)))


@settings(max_examples=200)
@given(uploads())
def test_the_unretracted_records_are_those_of_the_whole_file(upload):
    data, names, cuts = upload
    source, active, earlier = files.source(), [], None
    for size in (*cuts, len(data)):
        try:
            found = reading.survey(data[:size], source)
        except Refusal:
            continue
        records = files.records(data[:size])
        grown = earlier and growth.find_growth(data[:size], earlier, source, found.reading)
        kept = [each for each in active if grown and each["_line"] < grown.first_line]
        assert not grown or grown.was_truncated or kept == active
        active = kept + records[grown.records_before if grown else 0 :]
        earlier = growth.EarlierContent(
            size, hashlib.sha256(data[:size]).hexdigest(), Place("transactions", "a")
        )
    assert [(each["transaction_id"], each["merchant_name"], each["problem"]) for each in active] == [
        (f"t{n}", name, None) for n, name in enumerate(names)
    ]


def test_truncated_lines_are_retracted_in_every_folder(site):
    day, at = "2025-03-14", "2025-03-14T10:00:00Z"
    parts = {
        "transactions/amount/a.csv": (
            f"transaction_id,currency,transaction_date,merchant_name,amount\nA,EUR,{day},Shop,12",
            "34.56\n",
        ),
        "transactions/id/a.csv": (
            f"amount,currency,transaction_date,merchant_name,transaction_id\n500,EUR,{day},Shop,TX-10",
            "42\n",
        ),
        "transactions/line/a.csv": (f"{HEADER}\n{payment('K', 1)}\nL,7,EUR,2025-03", "-14,Shop,\n"),
        "transactions/whole/a.csv": (
            f"{HEADER}\n{payment('J', 16250, 'JPY')}",
            f"\n{payment('P', 10, 'GBP')}\n",
        ),
        "fx/a.csv": (f"currency,rate_date,per_eur\nJPY,{day},162", ".50\n"),
        "fx/b.csv": (f"currency,per_eur,rate_date\nGBP,0.8,{day}\nUSD,2,2025-03-1", "4\n"),
        "merchants/a.csv": ("merchant_name,merchant_id\nFirst,m1\nTenth,m1", "0\n"),
        "customers/a.csv": ("risk_level,customer_id\nlow,c1\nhigh,c1", "0\n"),
        "labels/a.csv": (f"is_fraud,labelled_at,transaction_id\ntrue,{at},TX-10", "42\n"),
    }
    # The real TX-10 has to wait, since the truncated line has its id.
    real = {"transactions/id/b.csv": payments(payment("TX-10", 3))}
    site.run({path: start for path, (start, _) in parts.items()} | real)
    for path, (_, rest) in parts.items():
        site.append(path, rest)
    assert failing(site.run()) == []

    assert [(id, str(euros)) for _, id, euros in site.sql(BOOKS)] == [
        ("A", "1234.56"),
        ("TX-10", "3.00"),
        ("TX-1042", "500.00"),
        ("K", "1.00"),
        ("L", "7.00"),
        ("J", "100.00"),
        ("P", "12.50"),
    ]
    assert site.sql(OPEN) == []
    assert site.sql("select distinct string(rate_date) from fx_rates") == [(day,)]
    assert site.sql("select merchant_id, merchant_name from merchants order by 1") == [
        ("m1", "First"),
        ("m10", "Tenth"),
    ]
    assert site.sql("select customer_id, risk_level, valid_from from customer_scd2 order by 1") == [
        ("c1", "low", None),
        ("c10", "high", None),
    ]
    assert site.sql("select transaction_id from labels") == [("TX-1042",)]
    assert site.sql("select count(*) from bronze where feed = 'whole'") == [(2,)]
    assert site.sql("select net_eur from silver where transaction_id = 'J'", as_of=1) == [
        (Decimal("100.31"),)
    ]
    assert "fx/a.csv" in run(site, "changes", "--since", 1)
    for command in ("proof", "verify", "replay"):
        run(site, command)


def test_a_booking_at_a_truncated_rate_is_reported_until_the_whole_rate_takes_effect(site):
    pesos = {"transactions/a.csv": payments(payment("J", 1000, "ARS"))}
    site.book(pesos | {"fx/a.csv": "currency,rate_date,per_eur\nARS,2025-03-13,1.5\nARS,2025-03-14,1"})
    site.append("fx/a.csv", "0\n")
    findings = site.book(checks=["missing_rates"])
    assert findings["missing_rates"].offenders == ["ARS, 2025-03-14: 1 booking at a truncated rate"]
    run(site, "accept", "plausible_rates", "--reason", "the peso did fall")
    assert site.book(checks=["missing_rates"])["missing_rates"].passed
    assert site.sql(BOOKS) == [("default", "J", 100)]


def test_decisions_survive_a_files_growth_and_a_void_covers_all_its_parts(site):
    path = "transactions/today.csv"
    site.book({path: payments(payment("voided", 900), payment("junk", 5, "XYZ"))})
    site.land({"decisions/a.csv": "action,transaction_id,decided_by,reason\nvoid,voided,ana,test\n"})
    site.append(path, payment("one", 1) + "\n")
    site.book()
    site.append("decisions/a.csv", "write_off,junk,ana,test\n")
    site.append(path, payment("two", 2) + "\n")
    site.book()
    assert site.sql(BOOKS) == [("default", "one", 1), ("default", "two", 2)]
    assert site.sql(OPEN) == site.sql("select * from decisions where not applied") == []
    stored = "select _line, substring_index(record_id, '-', -1) from bronze where feed = 'default' order by 1"
    assert site.sql(stored) == [(2, "1"), (3, "2"), (4, "3"), (5, "4")]

    run(site, "void", "--file", "today.csv", "--reason", "wrong unit")
    site.append(path, payment("three", 300) + "\n")
    site.book()
    assert site.sql(BOOKS) == [("default", "three", 300)]
    # Once the settings are fixed, a voided file is read from its start.
    run(site, "void", "--file", "today.csv", "--reason", "wrong unit")
    site.configure('[feeds.default]\namount_unit = "minor"')
    site.append(path, payment("four", 400) + "\n")
    site.book()
    assert [id for _, id, _ in site.sql(BOOKS)] == ["four", "one", "three", "two", "voided"]


def test_a_file_that_is_moved_stays_in_its_feed_and_adds_only_its_new_lines(site):
    landing = site.path / "landing"
    site.book({f"transactions/shop/{name}.csv": payments(payment(name)) for name in "abc"})
    site.append("transactions/shop/b.csv", payment("late", 5) + "\n")
    (landing / "transactions/shop").rename(landing / "transactions/archive")
    (landing / "transactions/archive/c.csv").rename(landing / "c.csv")
    assert failing(site.run()) == []
    assert site.sql(REGISTRY.format(2)) == [
        ("c.csv", "duplicate", 0, 0),
        ("transactions/archive/a.csv", "duplicate", 0, 0),
        ("transactions/archive/b.csv", "ingested", 1, 0),
    ]
    assert site.sql(BOOKS) == [("shop", "a", 10), ("shop", "b", 10), ("shop", "c", 10), ("shop", "late", 5)]


def test_a_truncated_second_upload_leaves_nothing_behind(site):
    first, second = (payments(*(payment(f"{name}{n}", 1234) for n in range(3))) for name in "ab")
    site.book({"transactions/a.csv": first, "transactions/b.csv": second})
    run(site, "void", "a0", "b0", "--reason", "test")
    site.book()
    before = site.sql(BOOKS)
    # One is copied to another feed. The other is overwritten, with one more line.
    site.book({"transactions/backup/a.csv": first[:-60], "transactions/b.csv": second[:-60]})
    assert len(site.sql(BOOKS)) > len(before)
    site.book({"transactions/backup/a.csv": first, "transactions/b.csv": second + payment("b3", 1) + "\n"})
    assert site.sql(REGISTRY.format(4)) == [
        ("transactions/b.csv", "ingested", 1, 2),
        ("transactions/backup/a.csv", "duplicate", 0, 2),
    ]
    assert (site.sql(BOOKS), site.sql(OPEN)) == ([*before, ("default", "b3", 1)], [])
    assert rows(site, "void", "--file", "b.csv", "--reason", "test", "--dry-run")[0]["applied"]
    run(site, "proof")


def test_a_file_is_read_again_if_a_truncated_number_showed_the_wrong_decimal_mark(site):
    header = "transaction_id;currency;transaction_date;merchant_name;amount\n"
    starts = {"misled": ("1,234", "1,2", "34.50"), "plain": ("100", "1.2", "34,50")}
    lines = "a;EUR;2025-03-14;Shop;{}\nb;EUR;2025-03-14;Shop;{}"
    site.book({f"transactions/{feed}/a.csv": header + lines.format(*each) for feed, each in starts.items()})
    for feed, each in starts.items():
        site.append(f"transactions/{feed}/a.csv", f"{each[2]}\n")
    site.book()
    assert [euros for *_, euros in site.sql(BOOKS)] == [1234, 1234.5, 100, 1234.5]
    assert site.sql("select feed, taken_back from files where batch = 2 order by 1") == [
        ("misled", 2),
        ("plain", 1),
    ]


def test_a_booking_that_a_truncated_line_replaced_is_restored(site):
    site.configure('[feeds.default]\non_conflict = "latest"')
    header = "currency,transaction_date,merchant_name,amount,transaction_id\n"
    first, second = (f"{header}EUR,2025-03-14,Shop,{rest}\n" for rest in ("10,TX-10", "42,TX-1042"))
    last = "transaction_id,currency,transaction_date,merchant_name,amount\nk,EUR,2025-03-14,Shop,1234\n"
    site.book({"transactions/1.csv": first, "transactions/3.csv": last})
    site.book({"transactions/2.csv": second[:-3], "transactions/3.csv": last[:-3]})
    assert site.sql(BOOKS) == [("default", "TX-10", 42), ("default", "k", 12)]
    site.book({"transactions/2.csv": second, "transactions/3.csv": last})
    site.publish()
    assert site.sql(BOOKS) == [("default", "TX-10", 10), ("default", "TX-1042", 42), ("default", "k", 1234)]
    assert site.sql("select transactions from mart_daily_totals") == [(3,)]
    # Only the line that replaces a truncated one gets an id that the whole file would not give it.
    assert site.sql("select substring_index(record_id, '-', -1) from bronze where batch = 3") == [("1.2",)]
    run(site, "proof")


def test_a_moved_file_is_ingested_again_only_if_it_was_voided_and_moved_to_a_feed_in_use(site):
    landing, levels = site.path / "landing", "customer_id,risk_level\nc,{}\n".format
    sales = {f"transactions/{name}.csv": payments(payment(name)) for name in ("test", "stray", "shop/kept")}
    site.book(sales | {"customers/1.csv": levels("low")})
    run(site, "void", "--file", "test.csv", "--file", "stray.csv", "--reason", "test")
    site.book({"customers/2.csv": levels("high")})
    for old, folder in (
        ("customers/1.csv", "old"),
        ("transactions/test.csv", "old"),
        ("transactions/stray.csv", "shop"),
    ):
        (target := (landing / old).parent / folder).mkdir(exist_ok=True)
        shutil.move(landing / old, target)
    site.book()
    assert site.sql(BOOKS) == [("shop", "shop/kept", 10), ("shop", "stray", 10)]
    assert site.sql("select risk_level from customer_scd2 where is_current") == [("high",)]


def test_a_decision_from_a_truncated_line_stays_applied_and_is_reported(site):
    site.book({"transactions/a.csv": payments(payment("TX-10"), payment("TX-1042"))})
    site.book({"decisions/a.csv": "action,decided_by,reason,transaction_id\nvoid,ana,test,TX-10"})
    site.append("decisions/a.csv", "42\n")
    (named,) = site.book(checks=["decisions_applied"])["decisions_applied"].offenders
    assert named.startswith("decisions/a.csv, line 2: void TX-10: it was applied from a truncated line")


def test_a_file_of_decisions_that_grows_does_not_void_again_what_has_landed_since(site):
    sale = {"transactions/a.csv": payments(payment("a"))}
    site.book(sale)
    site.book({"decisions/a.csv": "action,file,decided_by,reason\nvoid,a.csv,ana,test\n"})
    site.configure('[feeds.default]\ntimezone = "UTC"')
    site.book(sale)
    site.append("decisions/a.csv", "void,b.csv,ana,test\n")
    site.book({"transactions/copy.csv": sale["transactions/a.csv"]})
    assert site.sql(BOOKS) == [("default", "a", 10)]
