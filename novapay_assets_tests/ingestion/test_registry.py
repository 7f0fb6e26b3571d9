import pytest

from novapay_assets.ingestion.landing.paths import place_of
from novapay_assets.ingestion.landing.registry import FileRegistry
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.store import Lake


@pytest.mark.parametrize(
    ("path", "feed"),
    [
        ("a.csv", "default"),
        ("acme/a.csv", "acme"),
        ("4711/a.csv", "4711"),
        ("mars/a.csv", "mars"),
        ("acme-2025/a.csv", "acme-2025"),
        ("acme/2025/03/a.csv", "acme"),
        ("3c-payments/a.csv", "3c-payments"),
        *(
            (f"{folder}/a.csv", "default")
            for folder in (
                "2025",
                "2025-03",
                "2025-03-14",
                "20250314",
                "14.03.2025",
                "dt=x",
                "14032025",
                "250314",
                "14-03-25",
                "14-Mar-2025",
                "March 2025",
                "2025-W11",
                "2025-03-14T10:00:00+01:00",
            )
        ),
    ],
)
def test_the_feed_is_the_first_folder_unless_that_is_a_date(path, feed):
    assert place_of(f"transactions/{path}") == ("transactions", feed)


def test_only_temporary_files_are_skipped(site):
    ingested = ["_day[1].csv", ".march.csv", "no-extension", "part-0001.parquet"]
    skipped = [
        "a.csv.tmp",
        "a.PART",
        ".a.csv.crc",
        "~$a.xlsx",
        ".DS_Store",
        "._a.csv",
        ".a.csv.Xy12Zq",
        "_SUCCESS",
    ]
    site.land(
        {
            f"fx/{name}": ""
            for name in [*ingested, *skipped, "_temporary/0/a.csv", ".staging/a.csv", "a.csv.tmp.123"]
        }
    )
    registry = FileRegistry(CommitLog(Lake.of(site.home)), site.home.settings)
    assert {entry.path for entry in registry.waiting(open_folder(site.home.landing))} == {
        f"fx/{name}" for name in ingested
    }
