"""Unpacks homes that earlier releases wrote, and runs edited copies of the package in a separate process."""

import multiprocessing
import shutil
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import novapay_assets
from novapay_assets.defs.graph import plan
from novapay_assets.defs.single_pass import run_once
from novapay_assets.ingestion import bronze
from novapay_assets.migrations.upgrading import upgrade
from novapay_assets.pipeline import steps
from novapay_assets.pipeline.runner import Runner, Task, work_named
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.site import Site


def _unpack(name, path):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz")) as archive:
        archive.extractall(path, filter="data")
    return Site(path)


@cache
def _upgraded(name):
    """Returns a temporary folder with the upgraded home. An upgrade takes seconds, so tests share it."""
    folder = TemporaryDirectory(prefix="novapay-upgraded-")
    upgrade(_unpack(name, Path(folder.name)).home, steps.LAKE_SCHEMA)
    return folder


def released_home(path, name="format-1", upgraded=True):
    """Returns a site at `path` with its own copy of the home in the named archive."""
    if not upgraded:
        return _unpack(name, path)
    return Site(shutil.copytree(_upgraded(name).name, path, dirs_exist_ok=True))


@contextmanager
def edited(folder, *edits):
    """Copies the package, edits the copy, and yields `call(function, *args)`, which runs on that copy.

    Each edit is a tuple of a file name, a text that occurs once in the file, and its replacement. An edit
    with an empty text creates the file.
    """
    package = shutil.copytree(Path(novapay_assets.__file__).parent, folder / "novapay_assets")
    for name, old, new in edits:
        text = (package / name).read_text("utf-8") if old else ""
        assert text.count(old) == 1, (name, old)
        (package / name).write_text(text.replace(old, new), "utf-8")
    spawn = multiprocessing.get_context("spawn")
    with patch.object(sys, "path", [str(folder), *sys.path]), ProcessPoolExecutor(1, spawn) as pool:
        assert pool.submit(_package).result() == package
        yield lambda function, *args, **more: pool.submit(function, *args, **more).result()


def _package():
    return Path(novapay_assets.__file__).parent


def run_pass(site, files=None):
    """Lands the files, runs every step and publishes the marts."""
    bronze.STILL_SECONDS = 0
    site.land(files or {})
    tasks = [Task(work_named(name), needs) for name, needs in plan().items()]
    results = {task.name: result for task, result in Runner(site.home).run_all(tasks)}
    assert results["reconciliation"].passed, results["reconciliation"]
    site.publish()


def differences(site, **options):
    """Returns the examples of differing rows that `novapay verify` finds, by table."""
    return {each.table: each.examples for each in verify(site.home, plan(), **options)[1] if each.differing}


def finding_of_a_pass(site, check):
    """Runs a pass through Dagster, and returns the finding of one check."""
    return run_once(site.home).findings[check]
