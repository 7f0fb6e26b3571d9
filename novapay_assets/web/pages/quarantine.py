"""The held records, and the decisions that fix, accept or write them off."""

from collections.abc import Iterable
from typing import Any

from starlette.responses import Response
from wtforms import HiddenField

from novapay_assets.books.decisions import drafts
from novapay_assets.books.quarantine import backlog
from novapay_assets.books.quarantine.selection import Selection
from novapay_assets.errors import UsageError
from novapay_assets.folders import FOLDERS, TRANSACTION_COLUMNS
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.pipeline.rehearsal import Plan
from novapay_assets.settings import Home
from novapay_assets.web.forms import Chosen, text_field
from novapay_assets.web.pages.deciding import DecisionForm, decide
from novapay_assets.web.paging import Page, clamped
from novapay_assets.web.routing import action, page
from novapay_assets.web.visit import Visit
from novapay_assets.web.wording import in_words

_ROWS = 25
# A preview shows the original lines of this many records.
_SHOWN = 5


def _causes(_home: Home, snapshot: Snapshot) -> list[Row]:
    return backlog.groups(snapshot, Selection()) if snapshot.batch else []


def _records(_home: Home, snapshot: Snapshot, rule: str | None, number: int) -> Page:
    if not snapshot.batch:
        return Page([], 1, 0)
    held = backlog.held(snapshot, Selection(rule=rule))
    total = held.count()
    number = clamped(number, total, _ROWS)
    rows = collect(held.orderBy("position").limit(number * _ROWS).offset((number - 1) * _ROWS))
    return Page(rows, number, total, _ROWS)


@page("/quarantine")
def quarantine(visit: Visit) -> Response:
    rule = visit.parameter("rule") or None
    visit.start(_causes)
    records = visit.read(_records, rule, visit.number("page"))
    causes = visit.read(_causes)
    return visit.render(
        "quarantine.html", causes=causes, records=records, rule=rule, acted_on=visit.acted_on()
    )


def _first_chosen(_home: Home, snapshot: Snapshot, selection: Selection) -> list[Row]:
    return (
        collect(backlog.held(snapshot, selection).orderBy("position").limit(_SHOWN)) if snapshot.batch else []
    )


class HeldForm(DecisionForm):
    back = "/quarantine"
    template = "decide_held.html"
    action: str

    records = Chosen()
    # If `everything` is set, the decision is on all the records that `rule` holds, or on all.
    everything = HiddenField(default="")
    rule = HiddenField(default="")

    def named(self) -> Iterable[Row]:
        return () if self.everything.data else ({"record_id": id} for id in self.records.ids)

    @property
    def selection(self) -> Selection:
        if self.everything.data:
            return Selection(rule=self.rule.data or None)
        if not self.records.ids:
            raise UsageError("No record is chosen. Go back, and tick at least one.")
        return Selection(ids=tuple(self.records.ids))

    def draft(self, home: Home, snapshot: Snapshot) -> tuple[list[Row], dict[str, Any]]:
        return drafts.on_held(snapshot, self.selection, self.action), {}

    def context(self, visit: Visit, plan: Plan | None) -> dict[str, Any]:
        applying = plan and Selection(ids=tuple(line["record_id"] for line in plan.lines[:_SHOWN]))
        return {"chosen": visit.read(_first_chosen, applying or self.selection)}


class AcceptForm(HeldForm):
    verb, action = "Accept", "accept"
    explanation = (
        "Only a future date or a conflicting duplicate can be accepted. The record is then booked as it "
        "is, and a duplicate takes the place of the earlier booking."
    )


class WriteOffForm(HeldForm):
    verb, action = "Write off", "write_off"
    explanation = "The records leave quarantine without being booked. They stay on record."


class FixForm(HeldForm):
    verb = "Fix"
    explanation = (
        "Type only the values that change. The records are then checked again, and the originals are kept."
    )

    def draft(self, home: Home, snapshot: Snapshot) -> tuple[list[Row], dict[str, Any]]:
        if not (values := {name: self[name].data for name in TRANSACTION_COLUMNS if self[name].data}):
            raise UsageError("Type at least one new value.")
        return drafts.fixes(snapshot, self.selection, values), {}


for _column in FOLDERS["transactions"].columns:
    if _column.name in TRANSACTION_COLUMNS:
        setattr(FixForm, _column.name, text_field(in_words(_column.name), description=_column.description))


@action("/quarantine/fix", "controller")
def fix(visit: Visit) -> Response:
    return decide(visit, FixForm(visit.form), is_blank=not set(TRANSACTION_COLUMNS) & set(visit.form))


@action("/quarantine/accept", "controller")
def accept(visit: Visit) -> Response:
    return decide(visit, AcceptForm(visit.form))


@action("/quarantine/write-off", "controller")
def write_off(visit: Visit) -> Response:
    return decide(visit, WriteOffForm(visit.form))
