from deltalake import DeltaTable

from novapay_assets.reference import stored_customers


def test_a_change_rewrites_only_its_customers_file(site, monkeypatch):
    monkeypatch.setattr(stored_customers, "FILE_ROWS", 10)

    def land(day, ids, country):
        lines = "".join(f"c{n},{country},2025-03-{day:02}\n" for n in ids)
        files = {f"customers/{day}.csv": f"customer_id,country,effective_at\n{lines}"}
        site.book(files, assets=["bronze", "customer_scd2"])
        return DeltaTable(site.path / "lake/customer_scd2")

    before = set(land(1, range(80), "FR").file_uris())
    after = set(land(2, [7], "DE").file_uris())
    assert (len(before), len(before - after), len(after - before)) == (8, 1, 1)

    land(3, range(80, 200), "ES")
    grown = land(4, [7], "IT")
    assert len(grown.file_uris()) == 32
    rows = (
        grown.to_pyarrow_table(engine="datafusion")
        .select(["customer_id", "country", "is_current"])
        .to_pylist()
    )
    assert sorted(tuple(row.values()) for row in rows) == sorted(
        [
            *((f"c{n}", "FR" if n < 80 else "ES", n != 7) for n in range(200)),
            ("c7", "DE", False),
            ("c7", "IT", True),
        ]
    )
