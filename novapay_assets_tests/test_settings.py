import re
from pathlib import Path

import pytest

from novapay_assets.errors import UsageError
from novapay_assets.settings import Home, Settings, parse_settings, template


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('timzone = "UTC"', 'line 1: unknown key "timzone" (did you mean "timezone"?)'),
        (
            "[feeds.a]\ndecimal = ','\n[feeds.control]\n# decimals = ','\ndecimals = ','",
            'line 5: unknown key "feeds.control.decimals" (did you mean "decimal"?)',
        ),
        (
            "[feeds.a]\r\ncontrol.trailer = 'T'\r\ncontrol.cuont = 2\r\n",
            'line 3: unknown key "feeds.a.control.cuont" (did you mean "count"?)',
        ),
        (
            "[feeds.a]\noverrides = [\n{ set = { type = 'x' } },\n{ sett = { type = 'x' } },\n]",
            'line 4: unknown key "feeds.a.overrides.1.sett" (did you mean "set"?)',
        ),
        ("[feeds.a]\n[feeds.'shop.fr']\ncolumns = { amout = 'x' }", "line 3: feeds.shop.fr.columns.amout"),
        ("[accounts]\nsales = 1\nfee = 2", "line 3: accounts.fee: not one of sales"),
        ("\n[folders.rates]", "line 2: folders.rates"),
        ('timezone = "Paris"', 'line 1: timezone: "Paris" is no IANA time zone'),
        ('[fx]\npolicy = "latest"', "line 2: fx.policy"),
        ('lake = "s3://bucket"', "line 1: lake: give a folder, or a gs:// URL"),
        ("\nengine = spark", "line 2"),
    ],
)
def test_a_wrong_setting_is_named(text, named):
    with pytest.raises(UsageError, match=re.escape(named)):
        parse_settings(text)


def test_the_template_means_the_defaults_and_its_examples_are_valid():
    text = template("novapay.toml")
    assert parse_settings(text) == Settings()
    uncommented = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE)
    assert parse_settings(uncommented).feed("acme").amount_unit == "minor"


def test_the_checkout_runs_dagster_as_a_home_does():
    assert (Path(__file__).parents[1] / "dagster.yaml").read_text() == template("dagster.yaml")


@pytest.mark.parametrize("is_prepared", [False, True], ids=["a new folder", "an empty folder"])
def test_a_new_home_is_closed_to_other_accounts(tmp_path, is_prepared):
    if is_prepared:
        (tmp_path / "home").mkdir(0o755)
    assert Home.create(tmp_path / "home").path.stat().st_mode & 0o007 == 0


def test_in_a_folder_with_other_uses_only_the_data_is_closed_and_only_at_first(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    Home.create(tmp_path)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in (".", "landing", "lake")] == [
        0o755,
        0o700,
        0o700,
    ]
    (tmp_path / "lake").chmod(0o755)
    Home.create(tmp_path)
    assert (tmp_path / "lake").stat().st_mode & 0o777 == 0o755
