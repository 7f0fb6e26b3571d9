"""`Site` wraps a NOVAPAY home, so that a test can land files in it, run passes and query the results."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.lake.store import Lake
from novapay_assets.marts import publication
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.pipeline.query import run_query
from novapay_assets.settings import Home
from novapay_assets_tests.steps import ALL_CHECKS, ASSETS, run_steps

NOVAPAY = str(Path(sys.executable).with_name("novapay"))
HEADER = "transaction_id,amount,currency,transaction_date,merchant_name,customer_id"


def payment(id, amount="10", currency="EUR", at="2025-03-14T10:00:00Z", merchant="Shop", customer=""):
    """Returns one CSV line with the columns of HEADER."""
    return f"{id},{amount},{currency},{at},{merchant},{customer}"


def payments(*lines):
    """Returns the text of a transactions file with these lines."""
    return "\n".join([HEADER, *lines, ""])


class Site:
    def __init__(self, path):
        self.path = Home.create(path).path

    @property
    def home(self):
        return Home.open(self.path)

    def configure(self, settings=None, policy=None):
        """Overwrites the settings file, the policy file, or both."""
        for name, text in (("novapay.toml", settings), ("policy.toml", policy)):
            if text is not None:
                (self.path / name).write_text(text, "utf-8")

    def land(self, files):
        """Writes files into landing. `files` maps each relative path to its text or bytes."""
        for name, content in files.items():
            path = self.path / "landing" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def append(self, name, text):
        with (self.path / "landing" / name).open("ab") as file:
            file.write(text.encode())

    def book(self, files=None, assets=ASSETS, checks=()):
        """Lands the files and runs the lake's steps in this process, without a Dagster run or the marts.

        Returns the findings of the checks, by name. Raises if the lake fails reconciliation.
        """
        self.land(files or {})
        return run_steps(self.home, assets, checks)

    def publish(self):
        """Brings the marts in the local warehouse up to date."""
        lake = Lake.of(self.home)
        return publication.publish(lake, Warehouse(self.home.warehouse, lake))

    def run(self, files=None):
        """Lands the files and runs a whole pass, with all checks and the marts. Returns the findings."""
        findings = self.book(files, checks=ALL_CHECKS)
        self.publish()
        return findings

    def sql(self, query, as_of=None):
        """Returns the rows of a query as tuples. Like `novapay sql`, it sees only complete batches."""
        snapshot = snapshot_at(self.home, None if as_of is None else str(as_of))
        answer = run_query(self.home, snapshot, query, published=as_of is None)
        return list(zip(*(each.to_pylist(maps_as_pydicts="strict") for each in answer.columns), strict=True))

    def cli(self, *args, **env):
        """Runs the real command in a new process. Prefer `commands.run`, which is seconds faster."""
        env = os.environ | {"NOVAPAY_HOME": str(self.path)} | env
        done = subprocess.run([NOVAPAY, *args], env=env, capture_output=True, text=True, timeout=900)
        assert "Traceback" not in done.stdout + done.stderr, done.stderr
        return done

    def damage(self, table, change):
        """Rewrites a table as an outside writer would. `change` takes and returns the rows, as dicts."""
        delta = DeltaTable(self.path / "lake" / table)
        stored = delta.to_pyarrow_table(engine="datafusion")
        write_deltalake(
            delta, pa.Table.from_pylist(change(stored.to_pylist()), stored.schema), mode="overwrite"
        )
