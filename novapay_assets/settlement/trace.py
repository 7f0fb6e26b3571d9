"""The end of a transaction's story: its payout's way to the bank."""

from pyspark.sql import functions as F

from novapay_assets.bank.lines import BANK_LINES
from novapay_assets.decimals import trimmed
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.tables import PAYOUT_EVENTS


def _detail(event: Row, line: Row | None) -> str:
    text = f"{event['payout_id']}: {event['status'].replace('_', ' ')}"
    if line:
        text += (
            f" on {line['booking_date']}, as {trimmed(line['amount'])} {line['currency']} "
            f"in {line['account']}, matched by {event['matched_by']} ({line['_file']}, line {line['_line']})"
        )
    return text + (f"; {trimmed(event['unexplained'])} of it is unexplained" if event["unexplained"] else "")


def to_the_bank(snapshot: Snapshot, story: list[Row]) -> list[Row]:
    """The story, with each state of the payouts that it names."""
    named = F.col("record_id").isin([line["record_id"] for line in story if line["record_id"]])
    events = collect(snapshot.upto(PAYOUT_EVENTS).where(named & (F.col("sign") > 0)).orderBy("record_id"))
    ids = [event["bank_record_id"] for event in events if event["bank_record_id"]]
    found = collect(snapshot.lake.read(BANK_LINES).where(F.col("record_id").isin(ids))) if ids else []
    lines = {line["record_id"]: line for line in found}
    more = [
        dict.fromkeys(story[0])
        | {name: event[name] for name in ("batch", "feed", "transaction_id", "record_id")}
        | {"at": snapshot.commit_log.batch(event["batch"]).started_at, "event": "at the bank"}
        | {"detail": _detail(event, lines.get(event["bank_record_id"]))}
        for event in events
    ]
    return sorted(story + more, key=lambda line: line["batch"])
