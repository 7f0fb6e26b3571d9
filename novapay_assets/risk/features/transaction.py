"""Defines the features that follow from a transaction alone. To add one, add a line to `OWN_FEATURES`."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.lake.schema import AMOUNT, COUNT, TEXT


class Feature(NamedTuple):
    name: str
    type: pa.DataType
    description: str
    # Takes the transaction's values, and its time in the business time zone.
    value: Callable[[Column, Column], Column]


OWN_FEATURES = (
    Feature("currency", TEXT, "The transaction's currency.", lambda values, _: values["currency"]),
    Feature("country", TEXT, "Where it took place.", lambda values, _: values["country"]),
    Feature("channel", TEXT, "How it was made.", lambda values, _: values["channel"]),
    Feature("type", TEXT, "payment or refund.", lambda values, _: values["type"]),
    Feature("status", TEXT, "approved or declined.", lambda values, _: values["status"]),
    Feature(
        "merchant",
        TEXT,
        "Its merchant_id, else its merchant_name.",
        lambda values, _: F.coalesce(values["merchant_id"], values["merchant_name"]),
    ),
    Feature(
        "local_hour", COUNT, "Its hour in the business time zone, from 0 to 23.", lambda _, at: F.hour(at)
    ),
    Feature("amount", AMOUNT, "The amount in its own currency.", lambda values, _: values["amount"]),
)
