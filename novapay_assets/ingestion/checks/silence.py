"""The check that files keep coming. Nothing else fails when a provider simply stops."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.formatting import counted
from novapay_assets.lake.clock import now
from novapay_assets.lake.tables import BATCHES, FILES
from novapay_assets.settings import Settings


def _last_arrival(files: pa.Table, starts: dict[int, datetime]) -> datetime | None:
    """Returns when the last file arrived, but no later than its batch, in case a clock ran ahead."""
    if not (batch := pc.max(files["batch"]).as_py()):
        return None
    return min(pc.max(files.filter(pc.field("batch") == batch)["arrived_at"]).as_py(), starts[batch])


def _expected_since(context: CheckContext, feed: str, starts: dict[int, datetime]) -> datetime:
    """Returns when the settings first gave the feed an `expected_every_hours`."""
    stored = context.commit_log.lake.arrow(BATCHES, ["settings", "batch"], [("batch", "<=", len(starts))])
    firsts = stored.group_by("settings").aggregate([("batch", "min")]).to_pylist()
    batches = [
        row["batch_min"]
        for row in firsts
        if Settings.from_stored(row["settings"]).feed(feed).expected_every_hours
    ]
    if batches:
        return starts[min(batches)]
    # No batch has been made under these settings.
    file = context.home.path / "novapay.toml"
    return datetime.fromtimestamp(file.stat().st_mtime, UTC) if file.exists() else now()


@check(
    step="bronze",
    hourly=True,
    subject_of=lambda offender: offender.rpartition(": ")[0],
    remedy="Its payments are neither booked nor scored. Ask the provider, and see `novapay status`.",
)
def feed_silence(context: CheckContext) -> Finding:
    """Each feed sent a new file within its `expected_every_hours`. Resent and refused files do not count."""
    feeds = context.home.settings.feeds
    expected = {name: hours for name in sorted(feeds) if (hours := feeds[name].expected_every_hours)}
    silent = []
    if expected:
        committed = ("batch", "<=", context.batch)
        files = context.commit_log.lake.arrow(
            FILES, ["feed", "arrived_at", "batch"], [committed, ("status", "=", "ingested")]
        )
        starts = context.commit_log.start_times(context.batch, until=now())
        for feed, hours in expected.items():
            last = _last_arrival(files.filter(pc.field("feed") == feed), starts)
            waited = (now() - (last or _expected_since(context, feed, starts))) / timedelta(hours=1)
            if waited > hours:
                since = f"the last came on {last:%Y-%m-%d at %H:%M} UTC" if last else "none has ever come"
                silent.append(
                    f"{feed}: silent for {waited:.1f} hours, with a file due every {hours:g}; {since}"
                )
    return Finding(
        passed=not silent,
        summary=f"{len(silent)} of {counted(len(expected), 'watched feed')} silent for too long",
        offenders=silent,
        figures={"silent_feeds": len(silent)},
    )
