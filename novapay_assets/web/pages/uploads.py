"""Uploads a file: it is tried first, as by `novapay feed try`, and lands only when the person confirms it."""

import hashlib
import re
from collections import Counter
from pathlib import PureWindowsPath

from starlette.datastructures import UploadFile
from starlette.responses import Response
from wtforms import FileField, Form, SelectField, StringField, ValidationError

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.books.views import voided_file_ids_at
from novapay_assets.ingestion.landing.paths import is_temporary, place_of
from novapay_assets.ingestion.reader.limits import MIB
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.tables import FILES
from novapay_assets.pipeline.feed_try import try_file
from novapay_assets.web.activity import upload_folder
from novapay_assets.web.forms import choices, text_field, tidy
from novapay_assets.web.routing import action
from novapay_assets.web.staging import Staged
from novapay_assets.web.visit import Visit, redirect

MAX_UPLOAD_BYTES = 100 * MIB
# Decisions, labels and lists name the person who made them, so nobody may upload those.
_KINDS = {
    "bank": "A bank statement",
    "transactions": "Transactions, or a provider's report",
    "fx": "Exchange rates",
    "merchants": "Merchants",
    "customers": "Customers",
}
_FEED = re.compile(r"\w([\w .=-]{0,48}\w)?")
_LONGEST_NAME_BYTES = 150


def safe_name(given: str) -> str:
    """Returns a browser's name for a file as one harmless part of a path. A long one keeps its end."""
    name = re.sub(r"[^\w .,()+=-]", "_", tidy(PureWindowsPath(given).name))
    return name.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").strip(". ") or "file"


class UploadForm(Form):
    file = FileField("File", render_kw={"required": True})
    kind = SelectField("It holds", choices=choices(_KINDS), default="bank")
    feed = text_field(
        "Feed",
        description="For transactions only: the shop or provider that they come from.",
        render_kw={"list": "feeds", "autocomplete": "off"},
    )

    def validate_file(self, field: FileField) -> None:
        if not (isinstance(field.data, UploadFile) and field.data.filename):
            raise ValidationError("Choose a file.")
        if not field.data.size:
            raise ValidationError("The file is empty.")
        if is_temporary(safe_name(field.data.filename)):
            raise ValidationError(
                "Its name is that of a temporary file or an unfinished download. Rename it."
            )

    def validate_feed(self, field: StringField) -> None:
        if self.kind.data != "transactions":
            return
        # The same records in another feed would be booked again, so the feed is never assumed.
        if not field.data:
            raise ValidationError("Name the feed. Use the same name as for its earlier files.")
        if not _FEED.fullmatch(field.data) or is_temporary(f"{field.data}/file"):
            raise ValidationError("Use up to 50 letters and digits, with spaces or . = - between them.")


def _preview(visit: Visit, staged: Staged) -> Response:
    trial, snapshot = try_file(visit.home, staged.file, staged.feed, staged.kind), snapshot_at(visit.home)
    with staged.file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    same = [("sha256", "=", digest), ("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    copies, voided = (
        snapshot.lake.arrow(FILES, ["path", "file_id"], same).to_pylist(),
        voided_file_ids_at(snapshot),
    )
    return visit.render(
        "upload_preview.html",
        422 if trial.refusal else 200,
        staged=staged,
        trial=trial,
        outcomes=Counter((row["outcome"], row["why"]) for row in trial.rows).most_common(20),
        copies=[row["path"] for row in copies if row["file_id"] not in voided],
        is_new_feed=staged.feed and staged.feed not in snapshot.feeds,
    )


@action("/files/upload", "controller", file_bytes=MAX_UPLOAD_BYTES)
def upload(visit: Visit) -> Response:
    form, settings = UploadForm(visit.form), visit.home.settings
    is_valid = form.validate()
    feed = form.feed.data if form.kind.data == "transactions" else None
    if is_valid and feed and place_of(f"transactions/{feed}/file", settings).feed != feed:
        form.feed.errors = ["A feed cannot be named like a date."]
    if form.errors:
        return visit.render("upload.html", 400, form=form, feeds=[], most_bytes=MAX_UPLOAD_BYTES)
    file = form.file.data
    return _preview(
        visit, visit.site.staging.put(visit.name, safe_name(file.filename), file.file, form.kind.data, feed)
    )


@action("/files/land", "controller")
def land(visit: Visit) -> Response:
    site = visit.site
    with site.activity.acting:
        if not (staged := site.staging.get(visit.name, str(visit.form.get("upload")))):
            message = "It was added already, or you have uploaded another since. The page Files shows which."
            return visit.refuse(409, "This upload is no longer here", message)
        path = "/".join(filter(None, (staged.kind, staged.feed, upload_folder(visit.name), staged.file.name)))
        open_folder(visit.home.landing).write(path, staged.file.read_bytes())
        site.staging.discard(visit.name)
        site.activity.written(path)
    return redirect("/files")
