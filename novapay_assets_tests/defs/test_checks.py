from datetime import timedelta

import pytest

from novapay_assets.lake.clock import now
from novapay_assets_tests.site import payment, payments


def test_quarantine_age(site, monkeypatch):
    site.book({"transactions/a.csv": payments(payment("stays", "-1"), payment("leaves", "-1"))})
    site.book({"transactions/b.csv": payments(payment("leaves"))})

    summaries = []

    def after(hours):
        monkeypatch.setattr("novapay_assets.lake.snapshot.now", lambda: now() + timedelta(hours=hours))
        finding = site.book(assets=(), checks=["quarantine_age"])["quarantine_age"]
        assert finding.figures["oldest_record"] == "transactions/a.csv, line 2"
        assert (finding.figures["backlog"], finding.figures["exit_rate"]) == (1, 0.5)
        summaries.append(finding.summary)
        return "passed" if finding.passed else finding.severity

    assert [after(hours) for hours in (23, 25, 73)] == ["passed", "warn", "error"]
    site.configure("[quarantine]\nwarn_above_records = 0")
    assert after(0) == "warn"
    assert after(73) == "error"
    assert "past fail_after_hours = 72, more than warn_above_records = 0" in summaries[-1]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        pytest.param(lambda rows: [*rows, rows[2]], "two versions overlap", id="a doubled version"),
        pytest.param(lambda rows: [rows[0], rows[2]], "a version is missing", id="a gap"),
        pytest.param(lambda rows: rows[:2], "a version is missing", id="no current row"),
    ],
)
def test_customer_intervals(site, change, fault):
    changes = "customer_id,effective_at,country,deleted\nc,,FR,\nc,2025-02-01,DE,\nc,2025-03-01,ES,\n"
    changes += "d,,FR,\nd,2025-01-01,,true\n"
    assert site.book({"customers/a.csv": changes}, checks=["customer_intervals"])["customer_intervals"].passed
    order = ["FR", "DE", "ES"]
    site.damage(
        "customer_scd2",
        lambda rows: change(
            sorted((r for r in rows if r["customer_id"] == "c"), key=lambda r: order.index(r["country"]))
        ),
    )
    assert site.book(checks=["customer_intervals"])["customer_intervals"].offenders == [
        f"customer c: {fault}"
    ]


def test_missing_rates_and_unusable_references(site):
    findings = site.run(
        {
            "transactions/a.csv": payments(payment("t", currency="USD")),
            "fx/a.csv": "currency,rate_date,rate\nGBP,2025-03-14,1.2\nUSD,2025-03-14,-1\n",
        }
    )
    assert findings["missing_rates"].offenders == ["USD, 2025-03-14: 1 record"]
    assert findings["usable_references"].offenders[0].startswith("fx/a.csv, line 3: ")
    findings = site.run({"fx/b.csv": "currency,rate_date,rate\nUSD,2025-03-14,1\n"})
    assert findings["missing_rates"].passed
    assert findings["usable_references"].passed
