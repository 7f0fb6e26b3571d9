"""Adds a value to a list, or removes one."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from starlette.responses import Response
from wtforms import BooleanField, DateField, HiddenField
from wtforms.validators import Optional

from novapay_assets.errors import UsageError
from novapay_assets.lake.clock import now
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases import list_changes
from novapay_assets.settings import Home
from novapay_assets.web.activity import Action, subjects_of
from novapay_assets.web.forms import ActionForm, text_field
from novapay_assets.web.reader import live
from novapay_assets.web.routing import action, page
from novapay_assets.web.visit import Visit, redirect


class EntryForm(ActionForm):
    list = text_field("List", "Name the list.", default="blocked", render_kw={"list": "lists"})
    value = text_field(
        "Value", "Give a value.", description="Such as a customer's id, a device or an email address."
    )
    last_day = DateField("Last day", [Optional()], description="If this is empty, the entry never expires.")
    reason = text_field("Reason")
    remove = HiddenField(default="")
    # The case to return to.
    case = HiddenField(default="")
    is_unused = BooleanField("Add it to that list anyway")
    overrule = BooleanField("Make my change too. It replaces theirs.")


@live
def _used_lists(home: Home, snapshot: Snapshot) -> list[str]:
    return sorted(list_changes.asked_by_policy(home, snapshot))


def _show(
    visit: Visit, form: EntryForm, status: int = 200, conflicts: list[Action] | None = None
) -> Response:
    return visit.render(
        "list_entry.html", status, form=form, used=visit.read(_used_lists), conflicts=conflicts
    )


@page("/lists/change", "analyst", waits=True)
def entry(visit: Visit) -> Response:
    given = {
        name: visit.parameter(name) for name in ("list", "value", "remove", "case") if visit.parameter(name)
    }
    return _show(visit, EntryForm(seen=visit.number("seen") or visit.seen, **given))


def _expiry(visit: Visit, form: EntryForm) -> datetime | None:
    if not (day := form.last_day.data):
        return None
    zone = ZoneInfo(visit.home.settings.timezone)
    if not now().astimezone(zone).date() <= day < day.max:
        form.last_day.errors = ["Choose today or a later day."]
        return None
    return datetime.combine(day + timedelta(1), time(), zone)


@action("/lists/change", "analyst")
def change(visit: Visit) -> Response:
    form, activity = EntryForm(visit.form), visit.site.activity
    form.validate()
    expires_at = _expiry(visit, form)
    is_used = (form.list.data or "").lower() in visit.read(_used_lists)
    if not (form.list.errors or is_used or form.remove.data or form.is_unused.data):
        form.list.errors = ["The policy does not use this list, so the entry would change no score."]
    if form.errors:
        return _show(visit, form, 400)
    name, value = form.list.data, form.value.data
    try:
        subjects = subjects_of([{"list": name, "value": list_changes.as_stored(visit.home, value)}])
    except UsageError as error:
        form.value.errors = [str(error)]
        return _show(visit, form, 400)
    with activity.acting:
        if (conflicts := activity.conflicts(subjects, form.seen_batch)) and not form.overrule.data:
            return _show(visit, form, 409, conflicts)
        path = list_changes.write_entry(
            visit.home,
            name,
            value,
            by=visit.name,
            reason=form.reason.data or None,
            expires_at=expires_at,
            removed=bool(form.remove.data),
        )
        activity.written(path)
    return redirect(visit.filtered("/search", id=form.case.data) if form.case.data else "/risk#lists")
