"""The files that are waiting, refused or recently read, and the decision that voids one."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from starlette.responses import Response
from wtforms import HiddenField

from novapay_assets.books.decisions import drafts
from novapay_assets.books.views import voided_file_ids_at
from novapay_assets.ingestion.landing.registry import FileRegistry
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.reading import of_batches
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Home
from novapay_assets.web.activity import SUBMISSION
from novapay_assets.web.pages.deciding import DecisionForm, decide
from novapay_assets.web.pages.uploads import MAX_UPLOAD_BYTES, UploadForm
from novapay_assets.web.reader import live
from novapay_assets.web.routing import action, page
from novapay_assets.web.visit import Visit

_COLUMNS = ["path", "kind", "status", "reason", "records", "file_id", "arrived_at", "batch"]


@dataclass(frozen=True)
class Files:
    waiting: list[Row]
    # The refused files that are still in landing.
    refused: list[Row]
    # Newest first, without people's decisions, verdicts and list changes.
    read: pa.Table
    voided: set[str]
    feeds: list[str]


@live
def _files(home: Home, snapshot: Snapshot) -> Files:
    pending = FileRegistry(snapshot.commit_log, home.settings).pending_files(open_folder(home.landing))
    rows = snapshot.lake.arrow(FILES, _COLUMNS, of_batches(0, snapshot.batch))
    rows = rows.sort_by([("batch", "descending"), ("arrived_at", "descending"), ("path", "ascending")])
    is_refused = pc.and_(
        pc.is_in(rows["path"], pa.array(pending.refused, TEXT)), pc.equal(rows["status"], "refused")
    )
    latest_refusals: dict[str, Row] = {}
    for row in rows.filter(is_refused).to_pylist():
        latest_refusals.setdefault(row["path"], row)
    waiting = [
        {"path": file.path, "since": datetime.fromtimestamp(file.received_at, UTC)}
        for file in pending.waiting
    ]
    return Files(
        waiting=[*waiting, *({"path": path, "since": None} for path in pending.unpaired)],
        refused=list(latest_refusals.values()),
        read=rows.filter(pc.invert(pc.match_substring_regex(rows["path"], f"^{SUBMISSION.pattern}$"))),
        voided=voided_file_ids_at(snapshot),
        feeds=sorted({*snapshot.feeds, *home.settings.feeds}),
    )


@page("/files")
def files(visit: Visit) -> Response:
    found: Files = visit.read(_files)
    read = found.read
    if name := visit.parameter("name"):
        read = read.filter(pc.match_substring(read["path"], name, ignore_case=True))
    return visit.render(
        "files.html",
        form=UploadForm(),
        most_bytes=MAX_UPLOAD_BYTES,
        waiting=visit.page(found.waiting, "waiting", 10),
        refused=visit.page(found.refused, "refused", 10),
        read=visit.page(read, size=25),
        voided=found.voided,
        feeds=found.feeds,
        acted_on=visit.acted_on(),
    )


class VoidForm(DecisionForm):
    verb, back = "Void", "/files"
    explanation = (
        "The file no longer counts, and may be uploaded again. Its bookings are reversed, and its held "
        "records "
        "are written off."
    )

    file = HiddenField(default="")

    def named(self) -> Iterable[Row]:
        return [{"file": self.file.data}]

    def draft(self, home: Home, snapshot: Snapshot) -> tuple[list[Row], dict[str, Any]]:
        lines = drafts.voids_of_files(snapshot, [self.file.data], None)
        paths = snapshot.lake.arrow(FILES, ["path"], [("file_id", "=", lines[0]["file"])])["path"]
        return lines, {"subject": paths[0].as_py()}


@action("/files/void", "controller")
def void(visit: Visit) -> Response:
    return decide(visit, VoidForm(visit.form))
