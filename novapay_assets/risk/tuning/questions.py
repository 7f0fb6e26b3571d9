"""The simple questions that can be asked of each feature, such as `amount_eur >= 200`."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from novapay_assets.lake.schema import description_of
from novapay_assets.risk.policy import conditions
from novapay_assets.risk.tables import FEATURES

# One merchant's bad month is no rule, and the features from labels tell of it while it lasts.
_NOT_ASKED = ("merchant",)
_COMPARISONS = {"abroad": ("country <> customer_country", "Paid outside the customer's own country.")}
_COMMONEST_TEXTS = 12
# Fraud lives in the tails of honest traffic.
_OF_GOOD = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9999, 1)
_OF_FRAUD = np.linspace(0.02, 0.98, 33)


@dataclass(frozen=True)
class Question:
    when: str
    # For a signal's name.
    word: str


@dataclass(frozen=True)
class Subject:
    """A feature, cut into bins. `answers[q, b]` is whether question q holds in bin b; 0 is no value."""

    name: str
    meaning: str
    bins: np.ndarray
    questions: list[Question]
    answers: np.ndarray


def _cuts(values: np.ndarray, is_fraud: np.ndarray, places: int) -> list[Decimal]:
    """Of two significant digits, as a person would choose them."""
    found: list[float] = []
    for part, quantiles in ((values[~is_fraud], _OF_GOOD), (values[is_fraud], _OF_FRAUD)):
        if len(part := part[~np.isnan(part)]):
            found += [*np.quantile(part, quantiles, method="higher"), part.min() + 10**-places]
    return sorted({Decimal(f"{round(each, places):.2g}") for each in found})


def _of_number(
    name: str, column: pa.Array, is_fraud: np.ndarray
) -> tuple[np.ndarray, list[Question], np.ndarray]:
    # Through text, so that a value and a cut that are equal as decimals are equal as floats.
    values = column.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    cuts = _cuts(values, is_fraud, getattr(column.type, "scale", 0))
    bins = np.where(np.isnan(values), 0, 1 + np.array(cuts, float).searchsorted(values, "right"))
    each_bin = np.arange(len(cuts) + 2)
    above = each_bin > np.arange(1, len(cuts) + 1)[:, None]
    questions = [
        *(Question(f"{name} >= {cut:f}", f"high_{name}") for cut in cuts),
        *(Question(f"{name} < {cut:f}", f"low_{name}") for cut in cuts),
        Question(f"{name} is null", f"no_{name}"),
    ]
    return bins, questions, np.vstack([above, ~above & (each_bin > 0), each_bin == 0])


def _of_text(name: str, column: pa.Array) -> tuple[np.ndarray, list[Question], np.ndarray]:
    counted = sorted(
        (-each["counts"], each["values"]) for each in column.drop_null().value_counts().to_pylist()
    )
    texts = [text for _, text in counted if text.isprintable() and "\\" not in text][:_COMMONEST_TEXTS]
    bins = pc.index_in(column, pa.array(texts, column.type)).fill_null(-1).to_numpy() + 1
    questions = [Question(f"{name} = {exp.Literal.string(text).sql('spark')}", name) for text in texts]
    return bins, questions, np.eye(len(texts) + 1, dtype=bool)[1:]


def _of_truth(name: str, when: str, rows: pa.RecordBatch) -> tuple[np.ndarray, list[Question], np.ndarray]:
    denied = f"not {when}" if when == name else f"not ({when})"
    bins = conditions.fires(when, rows) + 2 * conditions.fires(denied, rows)
    return bins, [Question(when, name), Question(denied, f"not_{name}")], np.eye(3, dtype=bool)[1:]


def subjects(rows: pa.RecordBatch, is_fraud: np.ndarray) -> list[Subject]:
    """The features that vary in these rows."""
    found = [
        Subject(name, meaning, *_of_truth(name, when, rows)) for name, (when, meaning) in _COMPARISONS.items()
    ]
    for feature in FEATURES:
        name = feature.name
        if name in _NOT_ASKED:
            continue
        if pa.types.is_boolean(feature.type):
            parts = _of_truth(name, name, rows)
        elif pa.types.is_string(feature.type):
            parts = _of_text(name, rows[name])
        else:
            parts = _of_number(name, rows[name], is_fraud)
        found.append(Subject(name, description_of(feature), *parts))
    return [subject for subject in found if subject.bins.min() < subject.bins.max()]
