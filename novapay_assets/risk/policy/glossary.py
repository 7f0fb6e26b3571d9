"""The built-in names that a condition can use, for `novapay policy features` and the reference."""

from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.schema import FLAG, TEXT, TEXT_MAP, description_of
from novapay_assets.risk.features.fields import IDENTITIES
from novapay_assets.risk.policy.syntax import SHORTHANDS
from novapay_assets.risk.tables import READABLE

_TYPES = {TEXT: "text", FLAG: "true or false", TEXT_MAP: "text, by ['name']"}


def glossary() -> list[Row]:
    """Returns the built-in names for conditions, for `novapay policy features` and the reference."""
    rows = [(each.name, _TYPES.get(each.type, "number"), description_of(each)) for each in READABLE]
    rows += [(name, _TYPES[TEXT], each.description) for name, each in IDENTITIES.items()]
    rows += [(name, _TYPES[FLAG], meaning) for name, (_, meaning) in SHORTHANDS.items()]
    return [{"feature": name, "type": kind, "meaning": meaning} for name, kind, meaning in rows]
