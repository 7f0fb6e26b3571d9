"""The risk commands, run in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

from novapay_assets.cli.main import novapay


def run(site, *args, code=0):
    done = CliRunner().invoke(
        novapay, list(map(str, args)), env={"NOVAPAY_HOME": str(site.path)}, catch_exceptions=False
    )
    assert done.exit_code == code, done.output
    return done.stdout


def rows(site, *args, code=0):
    return json.loads(run(site, *args, "--format", "json", code=code))


def stamps(site):
    return {path: path.stat().st_mtime_ns for path in Path(site.home.lake).rglob("*")}
