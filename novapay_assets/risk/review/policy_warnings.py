"""What is odd about a policy that is valid."""

import difflib
from collections.abc import Iterator
from contextlib import suppress

import pyarrow.compute as pc

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.reader.source import card_key
from novapay_assets.lake.store import Filter, Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.risk.features.fields import plain_name
from novapay_assets.risk.policy import Policy, syntax
from novapay_assets.settings import Home

_FOLDERS = dict(zip(syntax.MAPS, ("transactions", "customers"), strict=True))


def _fields_seen(kind: str) -> set[str] | None:
    """None where there is no home, or no such file yet."""
    with suppress(NovapayError):
        ingested: list[Filter] = [("kind", "=", kind), ("status", "=", "ingested")]
        names = Lake.for_reading(Home.open()).arrow(FILES, ["new_fields"], ingested)["new_fields"]
        return set(map(plain_name, pc.list_flatten(names).to_pylist())) if len(names) else None
    return None


def doubts(policy: Policy) -> Iterator[str]:
    most = sum(max(each.points, 0) for each in policy.signals.values() if not each.shadow)
    if most < policy.alert:
        yield f"It can never alert: its signals add up to {most} at most."
    if policy.review <= 0:
        yield "A transaction on which no signal fires is queued too, with no reason. Set review above 0."
    read = {field for tree in policy.trees for field in map(syntax.field_of, syntax.terms(tree)) if field}
    seen = {source: _fields_seen(_FOLDERS[source]) for source in {source for source, _ in read}}
    for source, name in sorted(read):
        if (brought := seen[source]) is not None and name not in brought:
            close = difflib.get_close_matches(name, brought, n=1)
            hint = f" Did you mean '{close[0]}'?" if close else ""
            yield f"No file of this home has brought {source}['{name}'].{hint}"
        if detection.secret_in(name) == "number" and not card_key():
            yield f"{source}['{name}'] is a card's number. It is null unless passes have NOVAPAY_CARD_KEY."
