"""Builds a timeline of transactions, refunds, disputes, verdicts and changes to the customer's record."""

from collections import defaultdict
from collections.abc import Container
from datetime import datetime
from heapq import nsmallest
from itertools import groupby

from novapay_assets.formatting import counted
from novapay_assets.lake.engine.frames import Row
from novapay_assets.reference import customers
from novapay_assets.risk.cases.history import AROUND, SHOWN, History, id_of
from novapay_assets.risk.labels.views import verdict_of

# A timeline shows at most this many transactions before the case and after it.
_BEFORE, _AFTER = 20, 10
# It also shows this many of each of these, however far they are: known frauds, disputes and verdicts.
_NOTABLE = 20


def _changes(versions: list[Row]) -> list[Row]:
    """Returns when each version of a customer's record began, and which attributes changed."""
    stated = [
        {name: row[name] for name in customers.ATTRIBUTE_COLUMNS} | row["attributes"] for row in versions
    ]
    return [
        {"at": version["valid_from"], "changed": sorted({name for name, _ in before.items() ^ after.items()})}
        for version, before, after in zip(versions[1:], stated, stated[1:], strict=False)
    ]


def _returned(row: Row) -> Row:
    """Returns the event of a refund or a chargeback that has no score."""
    is_back = row["direction"] == "in" and row["status"] == "approved"
    outcome = {"chargeback": "won", "refund": "failed"}[row["type"]] if is_back else row["status"]
    return (
        {"at": row["transaction_date"], "event": "transaction"}
        | {name: row.get(name) for name in SHOWN if name != "as_at"}
        | {"feed": row["reported_by"], "transaction_id": row["own_id"], "merchant": row["merchant_name"]}
        | {"status": outcome, "reasons": [], "verdict": None}
        | {"payment_id": row["transaction_id"], "dispute_reason": row["dispute_reason"]}
    )


def verdicts(history: History) -> list[Row]:
    """Returns every verdict and landed label, oldest first. One that was given to many at once is one row."""
    ids = defaultdict(list)
    for label in (label for labels in history.labels.values() for label in labels if not label["chargeback"]):
        ids[
            label["labelled_at"], label["batch"], label["is_fraud"], label["decided_by"], label["reason"]
        ].append(label["transaction_id"])
    return [
        {
            "at": at,
            "judged": "fraud" if is_fraud else "good",
            "by": by,
            "reason": reason,
            "transaction_ids": sorted(named),
        }
        for (at, _, is_fraud, by, reason), named in sorted(ids.items(), key=lambda each: each[0][:2])
    ]


def _verdict_event(verdict: Row) -> Row:
    ids = verdict["transaction_ids"]
    what = f"{ids[0] if len(ids) == 1 else counted(len(ids), 'transaction')} judged {verdict['judged']}"
    who, why = (
        f" by {verdict['by']}" * bool(verdict["by"]),
        f": {verdict['reason']}" * bool(verdict["reason"]),
    )
    return verdict | {"event": what + who + why}


def notable(events: list[Row], at: datetime) -> list[int]:
    """Returns the indexes of the known frauds, disputes and verdicts that are nearest to `at`."""
    kinds = (
        [index for index, each in enumerate(events) if each.get("verdict") == "fraud"],
        [index for index, each in enumerate(events) if each.get("type") == "chargeback"],
        [index for index, each in enumerate(events) if "judged" in each],
    )
    return [
        index
        for kind in kinds
        for index in nsmallest(_NOTABLE, kind, lambda index: abs(events[index]["at"] - at))
    ]


def _gap(at: datetime, rows: int, frauds: int) -> Row:
    event = f"{counted(rows, 'row')} not shown" + f", with {counted(frauds, 'fraud')}" * bool(frauds)
    return {"at": at, "event": event, "left_out": rows, "frauds_left_out": frauds}


def abridged(events: list[Row], kept: Container[int]) -> list[Row]:
    """Keeps the events at the `kept` indexes, and replaces each run of the others with a count."""
    shown = []
    is_kept = [index in kept and "left_out" not in each for index, each in enumerate(events)]
    for keep, indexes in groupby(range(len(events)), is_kept.__getitem__):
        run = [events[index] for index in indexes]
        rows = sum(each.get("left_out", 1) for each in run)
        frauds = sum(each.get("frauds_left_out", each.get("verdict") == "fraud") for each in run)
        shown += run if keep else [_gap(run[0]["at"], rows, frauds)]
    return shown


def timeline(history: History, first: datetime, last: datetime) -> list[Row]:
    """Returns the events from `first` to `last`, the nearest ones around them, and the notable ones."""
    transactions = [
        {"at": row["as_at"], "event": "transaction"}
        | {name: row[name] for name in SHOWN if name != "as_at"}
        | {"verdict": verdict_of(history.labels.get(id_of(row), []))["verdict"]}
        for row in history.scores
    ]
    changes = [
        {
            "at": each["at"],
            "event": f"record changed: {', '.join(each['changed'])}",
            "changed": each["changed"],
        }
        for each in _changes(history.versions)
    ]
    others = [*map(_returned, history.returned), *map(_verdict_event, verdicts(history))]
    events = sorted([*changes, *transactions, *others], key=lambda event: event["at"])

    near = [index for index, each in enumerate(events) if first - each["at"] <= AROUND >= each["at"] - last]
    paid = [index for index in near if "position" in events[index]]
    changed = [index for index in near if "changed" in events[index]]
    before = sum(events[index]["at"] < first for index in paid)
    after = sum(events[index]["at"] <= last for index in paid)
    nearest = paid[max(before - _BEFORE, 0) : after + _AFTER]
    refunds = [
        index for index, each in enumerate(events) if each.get("type") == "refund" and each["at"] > last
    ]
    return abridged(events, {*nearest, *refunds[:_NOTABLE], *changed[-_BEFORE:], *notable(events, first)})
