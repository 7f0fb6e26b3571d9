"""What a fit may ask about: the built-in features, the declared ones, and the fields."""

from collections.abc import Collection

import pyarrow as pa
from sqlglot import exp

from novapay_assets.lake.schema import FEED, description_of
from novapay_assets.risk.features import fields
from novapay_assets.risk.policy import Policy, parse_policy, syntax
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import FEATURES
from novapay_assets.settings import template

# One merchant's bad month is no rule, and the features from labels tell of it while it lasts. An amount
# means something only in euros.
_NOT_ASKED = ("merchant", "amount")
_COMMONEST_FIELDS = 60
# These tell of many kinds of fraud. They cost a pass nothing unless the fitted policy uses them.
_STOCK = {
    "spent_24h": Declared(value="sum(amount_eur)", by="customer_id", within="24h"),
    "mean_24h": Declared(value="avg(amount_eur)", by="customer_id", within="24h"),
    "merchant_mean_30d": Declared(value="avg(amount_eur)", by="merchant", within="30d"),
}


def features(in_force: Policy, but: Collection[str]) -> Policy:
    """A policy of features alone: those of the one in force, of the default one, and a few more."""
    found = {feature: name for name, feature in in_force.features.items()}
    for name, feature in (parse_policy(template("policy.toml")).features | _STOCK).items():
        if name not in in_force.features:
            found.setdefault(feature, name)
    usable = (each for each in found if Policy(features={"any": each}).columns.isdisjoint(but))
    return Policy.model_construct(features={found[each]: each for each in usable})


def _commonest(maps: pa.MapArray) -> list[str]:
    counted = sorted((-each["counts"], each["values"]) for each in maps.keys.value_counts().to_pylist())
    return [name for _, name in counted if name == fields.plain_name(name)][:_COMMONEST_FIELDS]


def values(
    sample: pa.RecordBatch, offer: Policy, lists: Lists, but: Collection[str]
) -> tuple[pa.RecordBatch, dict[str, str]]:
    """The sample with a column for each thing to ask, named as in a condition; and their meanings."""
    rows = offer.reader(sample, lists).rows
    built_in = (each for each in (*FEATURES, FEED) if each.name not in (*_NOT_ASKED, *but))
    meanings = {each.name: description_of(each) for each in built_in}
    meanings |= {name: f"{feature}." for name, feature in offer.features.items()}
    for whose, source in zip(("provider", "customer"), syntax.MAPS, strict=True):
        for name in _commonest(rows[source]):
            asked = f"{source}[{exp.Literal.string(name).sql('spark')}]"
            rows = rows.append_column(asked, fields.field(rows[source], name))
            meanings[asked] = f"A field of the {whose}'s."
    return rows, meanings
