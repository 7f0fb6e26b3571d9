"""The decisions that a person asks for, as lines that are not yet signed or tried."""

from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.lake import tables
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import Row
from novapay_assets.landing import voids
from novapay_assets.payments import entries
from novapay_assets.settings import Home
from novapay_assets.steps.known import Known
from novapay_assets.steps.silver import closes
from novapay_assets.tools.books import backlog
from novapay_assets.tools.books.selection import Selection, assert_feed, chosen
from novapay_assets.tools.days import Days


def _each(action: str, records: list[Row]) -> list[Row]:
    return [{"action": action, "record_id": record["record_id"]} for record in records]


def _standing(known: Known, selection: Selection) -> DataFrame:
    return entries.standing(selection.of(known, known.facts(tables.SILVER)))


def on_held(known: Known, selection: Selection, action: str) -> list[Row]:
    return _each(action, chosen(backlog.held(known, selection), selection.ids, "open record"))


def fixes(known: Known, selection: Selection, values: Mapping[str, str]) -> list[Row]:
    lines = on_held(known, selection, "fix")
    if "transaction_id" in values and len(lines) > 1:
        raise UsageError(f"That gives one transaction_id to {len(lines):,} records. Use --sheet.")
    return [{**line, **values} for line in lines]


def restatements(known: Known, selection: Selection) -> list[Row]:
    foreign = _standing(known, selection).where(F.col("currency") != "EUR")
    return _each("restate", chosen(foreign, selection.ids, "booking in a foreign currency"))


def voids_of_bookings(known: Known, selection: Selection) -> list[Row]:
    return _each("void", chosen(_standing(known, selection), selection.ids, "booking that stands"))


def voids_of_files(known: Known, names: Sequence[str], feed: str | None) -> list[Row]:
    assert_feed(known, feed)
    files, ids = [file for file in known.unvoided_files() if feed in (None, file["feed"])], []
    for name in names:
        try:
            ids.append(voids.find(files, name)["file_id"])
        except voids.NoSuchFile as why:
            raise UsageError(f"{name}: {why}.") from None
    return [{"action": "void", "file": id} for id in dict.fromkeys(ids)]


def close(home: Home, known: Known, period: str, *, early: bool) -> list[Row]:
    days, today = Days.of(period), now().astimezone(ZoneInfo(home.settings.timezone)).date()
    if today < days.first:
        raise UsageError(f"{period} has not begun.")
    if today < days.last and not early:
        raise UsageError(
            f"{period} runs until {days.last}, and a month closes only once. To close it now, add --early."
        )
    total = closes.total(known.facts(tables.SILVER), period)
    return [{"action": "close", "period": period, "total": f"{total:.2f}"}]
