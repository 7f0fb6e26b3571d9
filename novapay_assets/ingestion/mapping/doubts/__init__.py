"""Refuses a file whose own content shows that a default or a setting would misread its money.

A pass and `feed try` both come through here, so they doubt the same things.
"""

from collections.abc import Callable, Iterable, Sequence

from novapay_assets.ingestion.mapping.columns import ColumnMapping, Unsure
from novapay_assets.ingestion.mapping.doubts import fees, kinds, zone
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.source import Source


def refuse(
    names: Sequence[str],
    mapping: ColumnMapping,
    source: Source,
    words: kinds.FieldWords,
    parts: Callable[[], Iterable[Values]],
) -> None:
    """`parts` reads the file again. Each doubt calls it only if the names or the words give it a reason."""
    found = [*kinds.doubts(words, mapping, source, parts)]
    if source.kind == "transactions":
        found += [*fees.doubts(mapping, source, parts), *zone.doubts(source, parts)]
    if found:
        raise Unsure(" Also, ".join(found), names)
