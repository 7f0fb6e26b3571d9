"""Refuses a file whose own content shows that a default or a setting would misread its money.

Each module here looks for one kind of misreading, and words the setting that prevents it. A pass and `feed
try` both call this, so they refuse the same files.
"""

from collections.abc import Callable, Iterable, Sequence

from novapay_assets.ingestion.mapping.columns import ColumnMapping, NeedsSettings
from novapay_assets.ingestion.mapping.misreadings import fees, row_types, time_zone
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.source import Source


def refuse_if_misread(
    names: Sequence[str],
    mapping: ColumnMapping,
    source: Source,
    unread_values: row_types.UnreadFieldValues,
    read_again: Callable[[], Iterable[Values]],
) -> None:
    """Refuses the file if it would be misread, with every reason that was found.

    `read_again` scans the file once more. It is called only if a field's name or values look suspicious.
    """
    reasons = [*row_types.misreadings(unread_values, mapping, source, read_again)]
    if source.kind == "transactions":
        reasons += [
            *fees.misreadings(mapping, source, read_again),
            *time_zone.misreadings(source, read_again),
        ]
    if reasons:
        raise NeedsSettings(" Also, ".join(reasons), names)
