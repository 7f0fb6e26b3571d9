"""Classifies a text field for a fit: as a quantity, as categories, or as something a policy must not use."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.columns import name_words
from novapay_assets.risk.policy.numbers import AS_TEXT

_PROTECTED = re.compile(
    r"gender|ethnic|religio|birth|nationalit|citizen|marital|pregnan|disabilit|sexual|politic"
    r"|\b(sex|race|racial|dob|yob|born|faith|caste|male|female|married|disabled|salutation|title)\b"
    # A person's age is protected. An account's or a card's is not.
    r"|^((customer|cust|client|user|card ?holder|(account )?holder|buyer|payer|person) )?age"
    r"( (in )?years| band| group| range| bucket)?$"
)
# Names of fields that are written in digits, but whose size means nothing.
_NO_QUANTITY = re.compile(
    r"\b(id|bin|iin|mcc|code|zip|zipcode|postcode|phone|last ?4|lat|latitude|lon|lng|long|longitude)$"
)
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
_CUSTOMERS_OF_A_CATEGORY = 5
_MOST_CATEGORIES = 300


def _words(key: str) -> str:
    return " ".join(name_words(key))


def _share(column: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(column, pattern)).as_py() or 0.0


def customers(ids: pa.Array) -> np.ndarray:
    """Returns a number for each row's customer.

    A row without a customer gets a number of its own, and so does every row if there are very few customers.
    """
    known = ids.cast(pa.string()).dictionary_encode()
    alone = len(known.dictionary) + np.arange(len(ids))
    if len(known.dictionary) < 4 * _CUSTOMERS_OF_A_CATEGORY:
        return alone
    return np.where(ids.is_null(), alone, known.indices.fill_null(0).to_numpy())


def is_protected(key: str) -> bool:
    """Returns whether a field's name suggests a protected trait, such as gender or age."""
    return bool(_PROTECTED.search(_words(key)))


def numbers(texts: pa.Array) -> np.ndarray:
    """Parses texts as floats, with NaN for a text that is not a number."""
    texts = pc.utf8_trim_whitespace(texts)
    readable = pc.if_else(pc.match_substring_regex(texts, AS_TEXT), texts, None)
    return readable.cast(pa.float64()).to_numpy(zero_copy_only=False)


def is_quantity(key: str, column: pa.Array) -> bool:
    """Returns whether a field is a quantity. One with only two values reads better as a category."""
    values = numbers(column)
    values = values[~np.isnan(values)]
    is_mostly_numbers = 2 * len(values) > len(column) - column.null_count
    return is_mostly_numbers and len(np.unique(values)) > 2 and not _NO_QUANTITY.search(_words(key))


def _correlation(values: np.ndarray, other: np.ndarray) -> float:
    """Returns the absolute correlation of `other` with the values' ranks, which outliers cannot skew."""
    ranks = np.sort(values).searchsorted(values)
    return abs(np.corrcoef(ranks, other)[0, 1]) if np.ptp(ranks) and np.ptp(other) else 0.0


def only_identifies(values: np.ndarray, is_fraud: np.ndarray, customers: np.ndarray) -> bool:
    """Returns whether a number only identifies a time or a customer.

    A serial number identifies a time, and the population of a customer's city identifies the customer.
    """
    known = ~np.isnan(values)
    values, is_fraud, customers = values[known], is_fraud[known], customers[known]
    if _correlation(values, np.arange(len(values))) > 0.95:
        return True
    _, first, customer = np.unique(customers, return_index=True, return_inverse=True)
    repeats = len(values) - len(first)
    if repeats < len(first) or (values != values[first][customer]).sum() > 0.1 * repeats:
        return False
    # A number that is constant for each customer, such as a credit limit, must predict fraud when each
    # customer is counted once.
    was_defrauded = (np.bincount(customer, is_fraud) > 0).astype(float)
    is_coarse = len(np.unique(values)) * _CUSTOMERS_OF_A_CATEGORY**2 <= len(first)
    return not is_coarse and _correlation(values[first], was_defrauded) * len(first) ** 0.5 < 3


def categories(column: pa.Array, customers: np.ndarray) -> list[str]:
    """Returns the texts that several customers share, commonest first. A field of ids or dates has none."""
    held = pa.table({"text": column, "customer": customers}).drop_null().group_by("text")
    counts = held.aggregate([("customer", "count"), ("customer", "count_distinct")])
    shared = counts.filter(pc.field("customer_count_distinct") >= _CUSTOMERS_OF_A_CATEGORY)
    common = shared.sort_by([("customer_count", "descending"), ("text", "ascending")])[:_MOST_CATEGORIES]
    covered = sum(common["customer_count"].to_pylist())
    if 2 * covered <= len(column) - column.null_count or _share(column, _DATE) > 0.5:
        return []
    return common["text"].to_pylist()
