"""Finds the fields that give the label away, such as an export's `has_chargeback`.

Such a field is filled in after the fact. A policy that read it would look perfect on the past, and catch
nothing when a payment arrives.
"""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from novapay_assets.ingestion.mapping.columns import name_words
from novapay_assets.risk.features.fields import plain_name
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.tuning import field_kinds
from novapay_assets.risk.tuning.binning import BinnedFeature, bin_features

# Words for what becomes of a payment later.
_OUTCOME = re.compile(
    r"\b(charge(d)? ?backs?|cbk?|disput\w+|refund(ed)?|fraud(ulent)?|label|verdict|class|target)\b"
)
# With one of these words too, the field is an estimate or a count of earlier payments, and is known in time.
_KNOWN_IN_TIME = re.compile(r"\b(score|risk|probability|prior|previous|past|history|count|\d+ ?[dh])\b")
# A field gives the label away if one test of it has this much precision and recall. Less is enough to confirm
# that a field with a telling name does.
_NEARLY_ALL, _TELLING = 0.9, 0.3


def _separates(feature: BinnedFeature, is_fraud: np.ndarray, weight: np.ndarray, share: float) -> bool:
    """Returns whether some set of the feature's bins has at least this precision and recall."""
    frauds, rows = (np.bincount(feature.bins, each, feature.size) for each in (weight * is_fraud, weight))
    riskiest_first = np.argsort(-frauds / np.maximum(rows, 1e-9), kind="stable")
    caught, flagged = frauds[riskiest_first].cumsum(), rows[riskiest_first].cumsum()
    return bool(((caught >= share * flagged) & (caught >= share * frauds.sum())).any())


def leaking(
    rows: pa.RecordBatch,
    is_fraud: np.ndarray,
    weight: np.ndarray,
    meanings: Mapping[str, str],
    kept: Collection[str],
) -> list[str]:
    """Returns the expressions of the fields in `meanings` that give the label away, except those `kept`."""
    names = {each: field[1] for each in meanings if (field := syntax.field_of(syntax.tree(each)))}
    fields = {each: meanings[each] for each, name in names.items() if name not in map(plain_name, kept)}
    found = []
    for feature in bin_features(rows, is_fraud, fields, field_kinds.customers(rows["customer_id"])):
        expression = next(each for each in fields if each in feature.sql)
        words = " ".join(name_words(names[expression]))
        is_telling = _OUTCOME.search(words) and not _KNOWN_IN_TIME.search(words)
        if _separates(feature, is_fraud, weight, _TELLING if is_telling else _NEARLY_ALL):
            found.append(expression)
    return found
