"""What goes wrong between a payment and its file."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from novapay_assets.simulator.reference import LATE_CURRENCY, new_merchant
from novapay_assets.simulator.world import World

SHARE = 0.005


class Fault(NamedTuple):
    code: str
    weight: int
    # What the record says instead. A text may quote the true value as {}.
    changes: dict[str, str | None]
    # The true record is sent too: "before" the faulty one, or "after" it, as a correction.
    true_record: str | None = None


def _catalogue(world: World, day: date) -> list[Fault]:
    unannounced = new_merchant(world, day)["merchant_id"]
    return [
        Fault("R01", 3, {"currency": "EURO"}, true_record="after"),
        Fault("R01", 1, {"currency": "XXX"}),
        Fault("R02", 3, {"amount": None}, true_record="after"),
        Fault("R02", 1, {"amount": "N/A"}),
        Fault("R03", 2, {"amount": "-{}"}, true_record="after"),
        Fault("R03", 1, {"amount": "-{}"}),
        Fault("R04", 6, {"merchant_id": unannounced, "merchant_name": None}),
        Fault("R04", 1, {"merchant_id": None, "merchant_name": None}),
        # Far enough ahead to be in the future whenever the file lands.
        Fault("R05", 1, {"transaction_date": f"{day.year + 100}-01-01T00:00:00Z"}),
        Fault("E01", 1, {"transaction_date": "0000-00-00T00:00:00Z"}),
        Fault("E01", 1, {"transaction_id": None}),
        Fault("E02", 5, {"currency": LATE_CURRENCY, "country": "NO"}),
        # Real money, for which the source of rates has no quote.
        Fault("E02", 1, {"currency": "MAD", "country": "MA"}),
        Fault("E03", 1, {"amount": "1{}"}, true_record="before"),
        Fault("E04", 8, {}, true_record="before"),
    ]


def spoil(
    world: World, day: date, records: pa.Table, seconds: np.ndarray, candidates: np.ndarray
) -> tuple[pa.Table, np.ndarray]:
    """The records in the order of sending, with faults in some of `candidates`; and which those are."""
    rng = world.rng("faults", day.toordinal())
    catalogue = _catalogue(world, day)
    weights = np.array([fault.weight for fault in catalogue])
    further = max(0, round(len(records) * SHARE) - len(catalogue))
    faults = catalogue + [catalogue[n] for n in rng.choice(len(weights), further, p=weights / weights.sum())]
    spoiled = rng.permutation(candidates)[: len(faults)]

    kept = np.ones(len(records), bool)
    sent_at, faulty_sent_at = seconds.copy(), seconds[spoiled]
    faulty: list[dict[str, Any]] = records.take(spoiled).to_pylist()
    for place, (index, record, fault) in enumerate(zip(spoiled, faulty, faults, strict=False)):
        record.update({name: text and text.format(record[name]) for name, text in fault.changes.items()})
        delay = rng.integers(60, 7200)
        if fault.true_record == "after":
            sent_at[index] += delay
        elif fault.true_record == "before":
            faulty_sent_at[place] += delay
        else:
            kept[index] = False

    sent = pa.concat_tables([records.filter(kept), pa.Table.from_pylist(faulty, records.schema)])
    return sent.take(np.argsort(np.concatenate([sent_at[kept], faulty_sent_at]), kind="stable")), spoiled
