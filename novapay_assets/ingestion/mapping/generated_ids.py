"""Ids for rows that have no dependable one. A report that is sent again gives them the same."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.rows import each_distinct, matches, only
from novapay_assets.lake.schema import TEXT

# As `filled` makes it. A row that repeats an earlier one of its file then gains -2, -3 and so on.
MADE = "^row-[0-9a-f]{20}$"


def _hashed(text: str) -> str:
    # Saving a report again may change its accents' form, and write batch 3 as 3.0.
    plain = re.sub(r"\.0+\b", "", unicodedata.normalize("NFC", text).casefold())
    return f"row-{hashlib.sha256(plain.encode()).hexdigest()[:20]}"


def filled(values: Values, columns: Mapping[str, pa.Array]) -> pa.Array:
    """The ids, with one made of `id_from` for each row that has none. Our columns count as they were read."""
    ids = columns["transaction_id"]
    if not (names := values.source.settings.id_from) or not ids.null_count:
        return ids
    parts = (columns[name].cast(TEXT) if name in columns else values.named(name) for name in names)
    texts = pc.binary_join_element_wise(*parts, "\x1f", null_handling="replace")
    return pc.coalesce(ids, each_distinct(only(texts, ids.is_null()), _hashed, TEXT))


def numbered(transactions: pa.StructArray, files: pa.Array, seen: Counter[tuple[int, str]]) -> pa.StructArray:
    """Tells apart the rows of one file that were given one id: two equal fees are two fees."""
    ids = transactions.field("transaction_id")
    is_made, made = matches(ids, MADE), []
    for file, id in zip(files.filter(is_made).to_pylist(), ids.filter(is_made).to_pylist(), strict=True):
        seen[file, id] += 1
        made.append(id if seen[file, id] == 1 else f"{id}-{seen[file, id]}")
    columns = dict(zip(transactions.type.names, transactions.flatten(), strict=True))
    columns["transaction_id"] = pc.replace_with_mask(ids, is_made, pa.array(made, TEXT))
    return pa.StructArray.from_arrays(list(columns.values()), fields=list(transactions.type))
