"""The commands and queries that the tests put to the aged lake, on either engine.

Run as a program, it does all of the tests' work on Apache Spark in a single JVM:
`questions.py HOME ANSWERS UNFINISHED_HOME` writes the answers for HOME, and runs a pass on UNFINISHED_HOME.
"""

import json
import shlex
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable

from novapay_assets.lake import snapshot
from novapay_assets.lake.engine import sessions
from novapay_assets.lake.schema import ID_HASH
from novapay_assets.settings import Settings
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.site import Site

COMMANDS = [
    "quarantine list --records --currency GBP --feed acme",
    "quarantine list --records --rule R03",
    "quarantine write-off --currency EURO --reason test --dry-run",
    "proof",
    "changes --since 3 --detail",
    "journal 2025-05",
    "payouts",
    "trace acme7",
    "explain card100",
    "replay --from 2025-05-14 --to 2025-05-14",
]


def stored(site, table):
    """Returns a table as delta-rs reads it, with each field of a struct as its own column."""
    found = DeltaTable(site.path / "lake" / table).to_pyarrow_table(engine="datafusion")
    return found.select([name for name in found.column_names if name != ID_HASH.name]).flatten()


def conditions(site, table, nested_only=False):
    """Yields, for each column and struct field, an SQL condition and the number of rows that it selects."""
    rows = stored(site, table)
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_nested(column.type) or (nested_only and "." not in name):
            continue
        values = [value for value in column.to_pylist() if value is not None]
        value = sorted(values)[len(values) // 2] if values else None
        if type(value) in (str, date) and "'" not in str(value):
            yield f"{name} = '{value}'", values.count(value)
        elif type(value) in (int, bool, Decimal):
            yield f"{name} = {value}", values.count(value)


def counts(site, table, wheres):
    """Returns the number of rows for each condition, from one query with a separate scan for each."""
    parts = (f"select {at}, count(*) from {table} where {where}" for at, where in enumerate(wheres))
    return [count for _, count in sorted(site.sql(" union all ".join(parts)))]


def answers(site):
    found = {each: rows(site, *shlex.split(each)) for each in COMMANDS}
    for table in ("quarantine_events", "risk_scores"):
        found[table] = counts(site, table, [where for where, _ in conditions(site, table, nested_only=True)])
    return found


if __name__ == "__main__":
    # A process keeps the first engine that it starts, so every command below runs on Spark.
    sessions.start(Settings(engine="spark"))
    home, out, unfinished_home = map(Path, sys.argv[1:])
    out.write_text(json.dumps(answers(Site(home))))
    # Spark must look up ids by their hashes, as the embedded engine did when it built the aged lake.
    snapshot.FEW_ROWS = 0
    run(Site(unfinished_home), "run")
