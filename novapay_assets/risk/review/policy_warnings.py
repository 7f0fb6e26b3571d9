"""Warns about a policy that is valid but probably not what its author meant, for `novapay policy check`."""

import difflib
from collections.abc import Iterator
from contextlib import suppress

import pyarrow.compute as pc

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.reader.source import card_key
from novapay_assets.lake.reading import Filter
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.risk.features.fields import plain_name
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.model import Policy
from novapay_assets.settings import Home

_FOLDERS = dict(zip(syntax.MAPS, ("transactions", "customers"), strict=True))


def _fields_seen(kind: str) -> set[str] | None:
    """Returns the fields that this folder's files have had, or None without a home or such a file."""
    with suppress(NovapayError):
        ingested: list[Filter] = [("kind", "=", kind), ("status", "=", "ingested")]
        names = Lake.for_reading(Home.open()).arrow(FILES, ["new_fields"], ingested)["new_fields"]
        return set(map(plain_name, pc.list_flatten(names).to_pylist())) if len(names) else None
    return None


def warnings_about(policy: Policy) -> Iterator[str]:
    """Yields one message for each likely mistake in the policy."""
    most = sum(max(each.points, 0) for each in policy.signals.values() if not each.shadow)
    if most < policy.alert:
        yield f"The policy can never alert: its signals add up to {most} at most."
    if policy.review <= 0:
        yield "A transaction on which no signal fires is queued too, with no reason. Set review above 0."
    read = {field for tree in policy.trees for field in map(syntax.field_of, syntax.terms(tree)) if field}
    seen = {source: _fields_seen(_FOLDERS[source]) for source in {source for source, _ in read}}
    for source, name in sorted(read):
        if (known := seen[source]) is not None and name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean '{close[0]}'?" if close else ""
            yield f"No file in this home has had the field {source}['{name}'].{hint}"
        if detection.secret_kind(name) == "number" and not card_key():
            yield f"{source}['{name}'] is a card's number. It is null unless NOVAPAY_CARD_KEY is set."
