"""A copy of the package that a developer has edited, run in a process of its own."""

import multiprocessing
import shutil
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import novapay_assets
from novapay_assets.defs.graph import plan
from novapay_assets.ingestion import bronze
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.migrations.upgrading import upgrade
from novapay_assets.pipeline import steps
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.site import Site


def released_home(path, name="format-1", upgraded=True):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz")) as archive:
        archive.extractall(path, filter="data")
    site = Site(path)
    if upgraded:
        upgrade(site.home, steps.LAKE_SCHEMA)
    return site


@contextmanager
def edited(folder, *edits):
    """Each edit is a file, a text in it and what replaces that. Gives a function that makes a call there."""
    package = shutil.copytree(Path(novapay_assets.__file__).parent, folder / "novapay_assets")
    for name, old, new in edits:
        text = (package / name).read_text("utf-8")
        assert text.count(old) == 1, (name, old)
        (package / name).write_text(text.replace(old, new), "utf-8")
    spawn = multiprocessing.get_context("spawn")
    with patch.object(sys, "path", [str(folder), *sys.path]), ProcessPoolExecutor(1, spawn) as pool:
        assert pool.submit(_package).result() == package
        yield lambda function, *args, **more: pool.submit(function, *args, **more).result()


def _package():
    return Path(novapay_assets.__file__).parent


def carry_on(site, files=None):
    """Lands the files, takes every step and publishes."""
    bronze.STILL_SECONDS = 0
    site.land(files or {})
    lake = Lake.of(site.home)
    with lake.writing(steps.LAKE_SCHEMA):
        commit_log = CommitLog(lake)
        for step, needs in plan().items():
            steps.advance(site.home, commit_log, step, needs)
            commit_log.flush()
    site.publish()


def differences(site, **options):
    """What `novapay verify` finds."""
    return {each.table: each.examples for each in verify(site.home, plan(), **options)[1] if each.differing}
