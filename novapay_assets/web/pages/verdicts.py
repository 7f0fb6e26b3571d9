"""Records verdicts: on one case at once, and on several cases or chosen transactions after a preview."""

import pyarrow as pa
import pyarrow.compute as pc
from starlette.responses import Response
from wtforms import BooleanField, HiddenField, RadioField
from wtforms.validators import InputRequired

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.schema import TEXT
from novapay_assets.risk.cases import exposure
from novapay_assets.risk.cases.verdicts import write_labels
from novapay_assets.risk.labels.views import with_verdicts
from novapay_assets.web.activity import Action
from novapay_assets.web.forms import ActionForm, Chosen, choices, text_field
from novapay_assets.web.pages import queue
from novapay_assets.web.routing import action
from novapay_assets.web.visit import Visit, redirect


class VerdictForm(ActionForm):
    # Each transaction's feed and id. A verdict covers exactly those that the person was shown.
    transactions = Chosen(width=2)
    # The case whose page it was given on, after which the next case opens.
    case = HiddenField(default="")
    # It is set once the person has seen the preview, with the verdicts that the transactions have.
    previewed = HiddenField(default="")
    verdict = RadioField(
        "Verdict",
        [InputRequired("Choose fraud or good.")],
        choices=choices({"fraud": "Fraud", "good": "Good"}),
    )
    reason = text_field("Reason", render_kw={"list": "reasons", "autocomplete": "off"})
    overrule = BooleanField("Record my verdict too. It replaces theirs, and both stay on record.")

    @property
    def rows(self) -> list[Row]:
        return [dict(zip(ID, each, strict=True)) for each in self.transactions.data]


class CasesForm(ActionForm):
    cases = Chosen()


def _conflicts(visit: Visit, form: VerdictForm) -> list[Action]:
    subjects = (("transaction", *each) for each in form.transactions.data)
    return visit.site.activity.conflicts(subjects, form.seen_batch)


def _open_among(visit: Visit, form: VerdictForm) -> pa.Table:
    alerts, chosen = visit.read(queue.open_cases).alerts, set(form.transactions.data)
    ids = zip(*(alerts[name].to_pylist() for name in ID), strict=True)
    return alerts.filter(pa.array([id in chosen for id in ids], pa.bool_()))


def _preview(visit: Visit, form: VerdictForm, status: int = 200, left_out: int = 0) -> Response:
    if not form.transactions.data:
        raise UsageError("Nothing is chosen, or all of it has been judged meanwhile. Nothing was written.")
    alerts, labelled = _open_among(visit, form), []
    if len(alerts) < len(form.transactions.data):
        snapshot = snapshot_at(visit.home)
        known = with_verdicts(snapshot, snapshot.lake.frame(pa.Table.from_pylist(form.rows)))
        labelled = collect(known.dropna(subset="verdict").orderBy(*ID))
    form.previewed.data = "yes"
    return visit.render(
        "verdict.html",
        status,
        form=form,
        cases=exposure.cases(alerts),
        labelled=labelled,
        conflicts=_conflicts(visit, form),
        left_out=left_out,
    )


@action("/verdicts/cases", "analyst")
def preview_cases(visit: Visit) -> Response:
    chosen, alerts = CasesForm(visit.form).cases.ids, queue.waiting(visit)
    alerts = alerts.filter(pc.is_in(alerts["case_id"], pa.array(chosen, TEXT)))
    ids = list(zip(*(alerts[name].to_pylist() for name in ID), strict=True))
    form = VerdictForm(seen=visit.seen, transactions=ids, verdict=visit.form.get("verdict"))
    return _preview(visit, form, left_out=len(chosen) - exposure.count(alerts))


@action("/verdicts/transactions", "analyst")
def preview_transactions(visit: Visit) -> Response:
    return _preview(visit, VerdictForm(visit.form))


@action("/verdicts", "analyst")
def judge(visit: Visit) -> Response:
    form, activity = VerdictForm(visit.form), visit.site.activity
    if not (form.validate() and form.transactions.data):
        return _preview(visit, form, 400)
    # A chargeback or a provider's label may have arrived since the case was shown.
    is_as_seen = form.previewed.data or len(_open_among(visit, form)) == len(form.transactions.data)
    with activity.acting:
        if may_write := is_as_seen and (form.overrule.data or not _conflicts(visit, form)):
            is_fraud, reason = form.verdict.data == "fraud", form.reason.data or None
            activity.written(
                write_labels(visit.home, form.rows, is_fraud=is_fraud, by=visit.name, reason=reason)
            )
    if not may_write:
        return _preview(visit, form, 409)
    return queue.to_next_case(visit, form.case.data) if form.case.data else redirect(visit.filtered("/cases"))
