"""Runs `novapay` commands in the test's own process, which saves the seconds that a new process takes."""

import json
from pathlib import Path

from click.testing import CliRunner

from novapay_assets.cli.main import novapay


def run(site, *args, code=0):
    """Runs a command on the site, asserts its exit code, and returns its standard output."""
    done = CliRunner().invoke(
        novapay, list(map(str, args)), env={"NOVAPAY_HOME": str(site.path)}, catch_exceptions=False
    )
    assert done.exit_code == code, done.output
    return done.stdout


def rows(site, *args, code=0):
    """Runs a command with `--format json`, and returns the parsed result."""
    return json.loads(run(site, *args, "--format", "json", code=code))


def stamps(site):
    """Returns the modification time of every file in the lake, to show that a command wrote nothing."""
    return {path: path.stat().st_mtime_ns for path in Path(site.home.lake).rglob("*")}
