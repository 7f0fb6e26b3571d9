"""A Dagster instance that keeps its history in a home."""

from pathlib import Path

import yaml

from novapay_assets.settings import Home, template


def prepare_instance(home: Home) -> Path:
    """Returns the folder for DAGSTER_HOME. An existing dagster.yaml belongs to the user, and is kept."""
    folder = home.path / "dagster"
    folder.mkdir(exist_ok=True)
    config = folder / "dagster.yaml"
    if not config.exists():
        # All events go into one file, because only that storage reuses the space of deleted runs.
        storage = {
            "module": "dagster._core.storage.event_log",
            "class": "ConsolidatedSqliteEventLogStorage",
            "config": {"base_dir": {"env": "DAGSTER_HOME"}},
        }
        config.write_text(template("dagster.yaml") + "\n" + yaml.safe_dump({"event_log_storage": storage}))
    return folder
