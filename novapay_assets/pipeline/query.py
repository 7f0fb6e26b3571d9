"""Read-only SQL over the lake and the marts, now or as known at an earlier batch."""

import difflib
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import pyarrow as pa
import sqlglot
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from sqlglot import TokenType, exp

from novapay_assets.books.views import quarantine_at
from novapay_assets.errors import UsageError
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions import MARTS
from novapay_assets.marts.views import derived_mart, published_mart
from novapay_assets.pipeline.steps import LATE_STEPS, TABLES
from novapay_assets.reference.views import customers_at, doubted_quotes_at, merchants_at
from novapay_assets.settings import Home
from novapay_assets.settlement.payouts import payouts_at

_WAYS_OUT = ("identifier", "reflect", "try_reflect", "java_method")
# The functions that may stand in a FROM: they make rows of their arguments alone.
_ROW_MAKERS = re.compile(r"(range|sequence|(pos)?explode(_outer)?|inline(_outer)?|stack|json_tuple)\(", re.I)


def _views(home: Home, snapshot: Snapshot, published: bool) -> dict[str, Callable[[], DataFrame]]:
    mart = partial(published_mart, home) if published else derived_mart
    # An asset that follows the scores may ask before the last steps have taken that batch.
    whole = Snapshot(snapshot.commit_log, min(snapshot.batch, snapshot.commit_log.head))
    return {
        **{table.name: partial(snapshot.upto, table) for table in TABLES},
        **{table.name: partial(whole.upto, table) for step in LATE_STEPS.values() for table in step.tables},
        "quarantine": partial(quarantine_at, snapshot),
        "customer_scd2": partial(customers_at, snapshot),
        "doubted_quotes": partial(doubted_quotes_at, snapshot),
        "merchants": partial(merchants_at, snapshot),
        "payouts": partial(payouts_at, whole),
        **{each.mart.name: partial(mart, snapshot, each) for each in MARTS},
    }


def _refuse_ways_out(query: str, tree: exp.Query | exp.Describe) -> None:
    """An engine reads any file that is named as a table, and Spark calls any Java method."""
    tokens = sqlglot.tokenize(query, read="spark")
    for token, following in pairwise(tokens):
        if token.text.lower() in _WAYS_OUT and following.token_type == TokenType.L_PAREN:
            raise UsageError(f"{token.text}() cannot be used: a query reads the lake's tables alone.")
    for table in tree.find_all(exp.Table):
        is_function = isinstance(table.this, exp.Func) and _ROW_MAKERS.match(table.this.sql("spark"))
        if len(table.parts) > 1 or not (isinstance(table.this, exp.Identifier) or is_function):
            raise UsageError(f"{table.sql('spark')} is none of the lake's tables. Give a table's plain name.")


def _tables_read_by(query: str) -> set[str]:
    try:
        statements = [each for each in sqlglot.parse(query, read="spark") if each]
    except sqlglot.errors.SqlglotError as error:
        raise UsageError(f"The query cannot be read: {str(error).splitlines()[0]}") from None
    tree = statements[0] if len(statements) == 1 else None
    if not isinstance(tree, exp.Query | exp.Describe) or tree.find(exp.DML, exp.DDL, exp.Into):
        raise UsageError("Only one SELECT or DESCRIBE can be run: the lake changes through landing alone.")
    _refuse_ways_out(query, tree)
    named = {table.name.lower() for table in tree.find_all(exp.Table) if table.name}
    return named - {cte.alias.lower() for cte in tree.find_all(exp.CTE) if not _reads_own_name(cte)}


def _reads_own_name(cte: exp.CTE) -> bool:
    return any(table.name.lower() == cte.alias.lower() for table in cte.this.find_all(exp.Table))


def run_query(home: Home, snapshot: Snapshot, query: str, *, published: bool = True) -> pa.Table:
    """The marts are those published, or else as they follow from the snapshot."""
    available = _views(home, snapshot, published)
    names = _tables_read_by(query)
    for name in sorted(names - set(available)):
        close = difflib.get_close_matches(name, available, n=1) or available
        raise UsageError(f'There is no table "{name}". Try: {", ".join(close)}.')
    for name in names:
        available[name]().createOrReplaceTempView(name)
    try:
        with snapshot.lake.naming_damage():
            return snapshot.lake.spark.sql(query.strip().rstrip(";")).toArrow()
    except PySparkException as error:
        raise UsageError(f"The query failed: {str(error).strip().splitlines()[0]}") from None
