"""Each addition of docs/extending.md, on the first release's home. Its 13 batches keep their results."""

import shutil
from decimal import Decimal

import pytest
from deltalake import DeltaTable

from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.released.edited import carry_on, differences, edited, released_home
from novapay_assets_tests.site import HEADER, Site, payment, payments

TOTAL = "select sum(net_eur) from mart_daily_totals"
APRIL = "2025-04-01T10:00:00Z"


def before(file, text, added):
    return file, text, added + text


RULE = before(
    "books/rules.py",
    ")\nCODES = ",
    """    Rule("R06_OVER_LIMIT", lambda _: F.col("transaction.amount") > 9, "a smaller amount"),\n""",
)
TYPE = before("ingestion/transaction_types.py", '    "refund": -1,', '    "chargeback": -1,\n')
DEFAULT = ("settings.py", '"previous_day"] = "same_day"', '"previous_day"] = "previous_day"')
COLUMN = before(
    "folders.py", '    Column("channel", ', '    Column("provider_fee", "amount", "What it cost."),\n'
)
FEATURE = before(
    "risk/own_features.py",
    '    Feature("channel", ',
    '    Feature("weekday", COUNT, "From 0, Monday.", lambda _, at: F.weekday(at)),\n',
)
FOLDER = (
    before(
        "folders.py",
        '    "labels": LandingFolder(',
        """    "terminals": LandingFolder("terminal", "A terminal's values.", (
        Column("terminal_id", "id", "Its id.", required=True),
        Column("installed_on", "date", "When it was installed."),
        Column("rent", "amount", "What it costs a month."),
    )),\n""",
    ),
    before(
        "reference/steps.py",
        "STEPS = (",
        """from novapay_assets.ingestion.tables import values_of
from novapay_assets.lake.schema import BATCH, POSITION, Table

TERMINALS = Table("terminals", "Each terminal.", (*values_of("terminals"), POSITION, BATCH))

def _terminals(commit_log, batch):
    if "terminals" in batch.kinds:
        values = usable_values(Snapshot(commit_log, batch.batch), "terminals")
        commit_log.lake.put(TERMINALS, batch.batch, values)

""",
    ),
    before("reference/steps.py", '    Step("labels", ', '    Step("terminals", (TERMINALS,), _terminals),\n'),
    before(
        "defs/reference.py",
        "@dg.asset_check(asset=fx_rates",
        """from novapay_assets.reference.steps import TERMINALS

@dg.asset(deps=[bronze], output_required=False, **delta_table(TERMINALS))
def terminals(context: dg.AssetExecutionContext, novapay: HomeResource):
    yield from advance(context, novapay)

""",
    ),
)
MART = (
    before(
        "marts/definitions/books.py",
        "MERCHANTS = Definition(",
        """CUSTOMERS = Definition(
    Mart(
        "mart_customers",
        "The books by day and customer.",
        (BUSINESS_DATE, SILVER.schema.field("customer_id"), *_TOTALS),
        sliced_by="business_date",
    ),
    lambda snapshot, after: _totals(snapshot, after, "customer_id"),
)

""",
    ),
    before("marts/definitions/__init__.py", "    books.MERCHANTS,", "    books.CUSTOMERS,\n"),
)


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    """A fault of that release spoiled some scores, so `verify` passes only after the changelog's rebuild."""
    site = released_home(tmp_path_factory.mktemp("mended"))
    run(site, "rebuild")
    return site


@pytest.fixture
def site(mended, tmp_path):
    return Site(shutil.copytree(mended.path, tmp_path / "home"))


def fates(call, site, *ids):
    listed = ", ".join(f"'{id}'" for id in ids)
    held = "select transaction_id, status, array_join(rules_violated, ' ') from quarantine"
    return call(site.sql, f"{held} where transaction_id in ({listed}) order by position")


def test_a_sixth_rule_holds_new_records_and_no_old_one(site, tmp_path):
    with edited(tmp_path, RULE) as call:
        new = payments(payment("large", "10", at=APRIL), payment("small", "9", at=APRIL))
        call(carry_on, site, {"transactions/new.csv": new})
        assert fates(call, site, "large", "small", "sound-1") == [("large", "open", "R06_OVER_LIMIT")]
        assert "a smaller amount" in call(run, site, "quarantine", "list")
        assert call(differences, site) == {}
        call(run, site, "rebuild")
    # Every old payment in euros is over the limit. They came to 116 euros at the close, and 100 came late.
    assert (site.sql(TOTAL, "2025-03"), site.sql(TOTAL)) == ([(116,)], [(225,)])
    # This version has no advice for that code.
    assert "R06_OVER_LIMIT" in run(site, "quarantine", "list")
    assert "R06_OVER_LIMIT" in run(site, "quarantine", "show", "large")


def test_a_changed_default_applies_to_new_batches_alone(site, tmp_path):
    with edited(tmp_path, DEFAULT) as call:
        # The home has a rate for 14 March, at which its dollars of that day were booked, and none before.
        call(carry_on, site, {"transactions/new.csv": payments(payment("new", "5", "USD"))})
        assert fates(call, site, "new", "dollars-1") == [("new", "open", "E02_MISSING_RATE")]
        assert call(differences, site) == {}


def test_a_new_folder_fills_its_table_from_the_next_batch_on(site, tmp_path):
    terminals = "select terminal_id, string(installed_on), rent, batch from terminals"
    with edited(tmp_path, *FOLDER) as call:
        assert call(site.sql, terminals) == []
        site.configure('[folders.terminals]\ncolumns = { terminal_id = "TID" }')
        landed = 'TID,installed_on,rent\n007,31/03/2025,"19,90"\n,01/04/2025,1\n'
        call(carry_on, site, {"terminals/all.csv": landed})
        assert call(site.sql, terminals) == [("007", "2025-03-31", Decimal("19.90"), 14)]
        unusable = "select problem from bronze where kind = 'terminals' and problem is not null"
        assert call(site.sql, unusable) == [("it has no terminal_id",)]
        assert call(site.sql, TOTAL) == [(216,)]
        assert call(differences, site) == {}


def test_a_new_type_is_booked_with_its_sign_from_the_batch_that_knows_it(site, tmp_path):
    def chargeback(id, amount):
        return {f"transactions/{id}.csv": f"{HEADER},type\n{payment(id, amount, at=APRIL)},chargeback\n"}

    carry_on(site, chargeback("early", "30"))
    # New settings read the held record again, in a batch that must go on finding it unreadable.
    site.configure('[feeds.default]\ntimezone = "UTC"')
    carry_on(site)
    with edited(tmp_path, TYPE) as call:
        call(carry_on, site, chargeback("new", "4"))
        booked = "select transaction_id, net_eur, batch from silver where type = 'chargeback' order by 1"
        assert call(site.sql, booked) == [("early", -30, 16), ("new", -4, 16)]
        assert fates(call, site, "early") == [("early", "released", "E01_UNREADABLE_RECORD")]
        assert call(differences, site) == {}
    # To a version that lacks the type, those entries are no income: they do not add up at all.
    run(site, "proof", code=1)


def test_a_new_feature_is_null_in_old_scores(site, tmp_path):
    scores = "select inputs.weekday, inputs.channel, inputs.type, score from risk_scores where "
    with edited(tmp_path, FEATURE) as call:
        site.configure(policy='review = 40\nalert = 70\n[signals.tuesday]\nwhen = "weekday = 1"\npoints = 45')
        call(carry_on, site, {"transactions/new.csv": payments(payment("new", at=APRIL))})
        assert call(site.sql, scores + "batch = 14") == [(1, None, "payment", 45)]
        assert {row[:3] for row in call(site.sql, scores + "batch < 14")} == {(None, None, "payment")}
        call(run, site, "replay")
        call(run, site, "explain", "sound-1")
        assert call(differences, site) == {}


def test_a_new_mart_is_filled_from_the_start(site, tmp_path):
    totals = "select customer_id, sum(net_eur) from mart_customers group by 1 order by 1"
    with edited(tmp_path, *MART) as call:
        assert call(site.sql, totals) == []
        call(carry_on, site)
        assert call(site.sql, totals) == [("c", 216)]
        call(carry_on, site, {"transactions/new.csv": payments(payment("new", "3", at=APRIL, customer="e"))})
        assert (call(site.sql, totals), call(site.sql, TOTAL)) == ([("c", 216), ("e", 3)], [(219,)])
        assert call(differences, site) == {}


def test_a_new_column_leaves_a_resend_a_duplicate(site, tmp_path):
    def with_fees(**fees):
        return "\n".join(
            [f"{HEADER},provider_fee", *(f"{payment(id, at=APRIL)},{fees[id]}" for id in fees), ""]
        )

    # This version keeps the fee among the fields that have no meaning.
    carry_on(site, {"transactions/a.csv": with_fees(old="0.30")})
    with edited(tmp_path, COLUMN) as call:
        sound = payment("sound-1", at="2025-03-14T10:01:00Z", customer="c")
        files = {
            "b.csv": with_fees(old="0.3", new="0.25"),
            "c.csv": payments(sound, payment("sound-2", "11")),
        }
        call(carry_on, site, {f"transactions/{name}": text for name, text in files.items()})
        call(carry_on, site, {"transactions/d.csv": with_fees(new="0.26")})
        assert fates(call, site, "old", "new", "sound-1", "sound-2") == [
            ("old", "duplicate", "E04_EXACT_DUPLICATE"),
            ("sound-1", "duplicate", "E04_EXACT_DUPLICATE"),
            ("sound-2", "open", "E03_CONFLICTING_DUPLICATE"),
            ("new", "open", "E03_CONFLICTING_DUPLICATE"),
        ]
        fees = "select transaction_id, provider_fee from mart_transactions where provider_fee is not null"
        assert call(site.sql, fees) == [("new", Decimal("0.25"))]
        assert call(differences, site) == {}


def test_with_all_of_them_the_home_is_read_as_it_is_and_its_first_pass_adds_the_columns(tmp_path):
    site = released_home(tmp_path / "home")
    lacking = (
        "select count(provider_fee) from silver union all select count(provider_fee) from mart_transactions "
        "union all select count(inputs.weekday) from risk_scores union all select count(rules) from batches "
        "union all select count(terminal) + count(transaction.provider_fee) from bronze"
    )
    with edited(tmp_path, RULE, TYPE, COLUMN, FEATURE, *FOLDER, *MART) as call:
        assert call(site.sql, lacking) == [(0,)] * 5
        call(run, site, "proof")
        assert call(rows, site, "quarantine", "list") != []
        assert "provider_fee" not in DeltaTable(site.path / "lake/silver").schema().to_json()
        call(carry_on, site, {"transactions/new.csv": payments(payment("new", "1", at=APRIL))})
        assert call(site.sql, TOTAL) == [(217,)]
    for table, added in (("bronze", "terminal_id"), ("silver", "provider_fee"), ("risk_scores", "weekday")):
        delta = DeltaTable(site.path / "lake" / table)
        assert added in delta.schema().to_json()
        assert (delta.protocol().min_reader_version, delta.protocol().min_writer_version) == (1, 2)
