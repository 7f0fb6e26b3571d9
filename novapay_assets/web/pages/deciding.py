"""Takes a controller through any decision: a preview of its effect, a reason, and then the file in landing.

The form is sent twice. The second time it carries a digest of the preview, and the decision is rehearsed
again. It is written only if it would still do what the person was shown.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, ClassVar

from starlette.responses import Response
from wtforms import HiddenField

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.errors import UsageError
from novapay_assets.formatting import as_json
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.pipeline.rehearsal import Plan, land, rehearse
from novapay_assets.settings import Home
from novapay_assets.web.activity import subjects_of
from novapay_assets.web.forms import ActionForm, text_field
from novapay_assets.web.visit import Visit, redirect

# These differ between two rehearsals of the same decision.
_NOT_COMPARED = ("decided_at", "reason", "signed")


class DecisionForm(ActionForm):
    """A subclass adds its own fields, and says which decisions they stand for."""

    # The page's heading and its button, such as "Write off".
    verb: ClassVar[str]
    explanation: ClassVar[str]
    # The page to return to.
    back: ClassVar[str]
    template: ClassVar[str] = "decision.html"

    reason = text_field("Reason", description="It is kept with the decision, under your name.")
    digest = HiddenField(default="")

    def named(self) -> Iterable[Row]:
        """Returns what the form names, as partial decisions, without reading the lake."""
        return ()

    def draft(self, home: Home, snapshot: Snapshot) -> tuple[list[Row], dict[str, Any]]:
        """Returns the decisions, and any further values for the template."""
        raise NotImplementedError

    def context(self, visit: Visit, plan: Plan | None) -> dict[str, Any]:
        """Returns the values that the template needs with or without a preview."""
        return {}


def _digest(plan: Plan) -> str:
    lines = [
        {name: value for name, value in line.items() if name not in _NOT_COMPARED} for line in plan.lines
    ]
    return hashlib.sha256(as_json([lines, plan.entries, plan.postings]).encode()).hexdigest()


def decide(visit: Visit, form: DecisionForm, *, is_blank: bool = False) -> Response:
    """Answers a decision's form. A form that `is_blank` has yet to be filled in, so it is only shown."""
    activity, home = visit.site.activity, visit.home

    def show(status: int, **values: Any) -> Response:
        blank: dict[str, Any] = {"plan": None, "conflicts": [], "problem": None, "has_changed": False}
        values = blank | form.context(visit, values.get("plan")) | values
        return visit.render(form.template, status, form=form, **values)

    if conflicts := activity.conflicts(subjects_of(form.named()), form.seen_batch):
        return show(409, conflicts=conflicts)
    if is_blank or not form.validate():
        return show(200 if is_blank else 400)
    snapshot = snapshot_at(home)
    try:
        lines, details = form.draft(home, snapshot)
        plan = rehearse(home, snapshot, lines, visit.name, form.reason.data or "a preview")
    except UsageError as error:
        return show(400, problem=str(error))

    # The button that asks for a new preview also sends the old preview's digest.
    confirmed = "" if "preview" in visit.form else form.digest.data
    form.digest.data = _digest(plan)
    with activity.acting:
        if conflicts := activity.conflicts(subjects_of(plan.lines), min(form.seen_batch, snapshot.batch)):
            return show(409, conflicts=conflicts)
        if confirmed == form.digest.data and form.reason.data:
            activity.written(land(home, plan))
            return redirect(form.back)
    if not confirmed:
        return show(200, plan=plan, **details)
    if not form.reason.data:
        form.reason.errors = ["Give a reason."]
    has_changed = confirmed != form.digest.data
    return show(409 if has_changed else 400, plan=plan, has_changed=has_changed, **details)
