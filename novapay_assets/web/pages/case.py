"""One case or customer, and the search for any id."""

from functools import partial

from starlette.responses import Response

from novapay_assets.books.audit.trace import trace
from novapay_assets.books.views import open_records_at
from novapay_assets.errors import UsageError
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases import details
from novapay_assets.risk.cases.history import id_of
from novapay_assets.risk.cases.links import read_links
from novapay_assets.risk.review.explain import fired_in
from novapay_assets.risk.stored import SeveralFeeds, UnknownId
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.settings import Home
from novapay_assets.settlement.payouts.trace import with_payout_history
from novapay_assets.web.pages import queue
from novapay_assets.web.pages.verdicts import VerdictForm
from novapay_assets.web.reader import Reader
from novapay_assets.web.routing import page
from novapay_assets.web.visit import Visit, redirect

_LINKED_BY = ("feed", "transaction_id", "batch", "position", "business_date", "customer_id")
_EXPLAINED_BY = ("batch", "position", "score", "reasons")
# Rows as the arguments of a query, which must be hashable.
Frozen = tuple[tuple, ...]


def _frozen(rows: list[Row], names: tuple[str, ...]) -> Frozen:
    return tuple(
        tuple(tuple(row[name]) if name == "reasons" else row[name] for name in names) for row in rows
    )


def _thawed(rows: Frozen, names: tuple[str, ...]) -> list[Row]:
    return [dict(zip(names, row, strict=True)) for row in rows]


def _case(_home: Home, snapshot: Snapshot, id: str, feed: str | None) -> Row:
    if not snapshot.batch:
        raise UnknownId
    return details.read_case(snapshot, id, feed, queue.open_alerts(snapshot))


def _customer(_home: Home, snapshot: Snapshot, id: str) -> Row:
    if not (snapshot.batch and (found := details.read_customer(snapshot, id, queue.open_alerts(snapshot)))):
        raise UnknownId
    return found


def _signals(_home: Home, snapshot: Snapshot, alerts: Frozen) -> list[Row]:
    return fired_in(snapshot, _thawed(alerts, _EXPLAINED_BY))


def _links(_home: Home, snapshot: Snapshot, scores: Frozen) -> Row:
    return read_links(snapshot, _thawed(scores, _LINKED_BY))


def _in_quarantine(_home: Home, snapshot: Snapshot) -> set[int]:
    return {row["position"] for row in collect(open_records_at(snapshot).select("position"))}


def _parts(case: Row) -> list[tuple]:
    """Returns the queries that complete a case's page, each with its arguments."""
    return [
        (_signals, _frozen(case["alerts"], _EXPLAINED_BY)),
        (_in_quarantine,),
        (_links, _frozen(case["scores"], _LINKED_BY)),
    ]


def _prepare(reader: Reader, case_id: str) -> None:
    if found := reader.read(_case, case_id, None)[0]:
        for part in _parts(found.value):
            reader.read(*part)


def _show(visit: Visit, case: Row) -> Response:
    # A verdict conflicts with whatever came after the case itself was read.
    acted_on, case_id = visit.acted_on(), case["case_id"] or ""
    still_open = [id_of(each) for each in case["alerts"] if each["is_open"]]
    pending = {id: acted_on[key] for id in still_open if (key := ("transaction", *id)) in acted_on}
    form = VerdictForm(
        seen=visit.seen, case=case_id, transactions=[id for id in still_open if id not in pending]
    )
    for part in _parts(case):
        visit.start(*part)
    signals, in_quarantine, links = (visit.read_if_ready(*part) for part in _parts(case))
    in_timeline = {each.get("position") for each in case["timeline"]}
    visit.site.presence.note(visit.name, case_id)
    if still_open and visit.read_if_ready(queue.open_cases):
        reader = visit.site.reader
        reader.read_ahead(*(partial(_prepare, reader, id) for id in queue.following(visit, case_id)[:1]))
    return visit.render(
        "case.html",
        case=case,
        case_id=case_id,
        alerts=visit.page([each for each in case["alerts"] if each["position"] not in in_timeline], size=10),
        events=visit.page(case["timeline"][::-1], "events", 100),
        form=form,
        pending=list(dict.fromkeys(pending.values())),
        signals=signals,
        in_quarantine=in_quarantine or set(),
        links=links,
    )


def _not_found(visit: Visit, id: str) -> Response:
    message = f"Nothing has the id “{id}”. If its file has only just arrived, try again in a few seconds."
    return visit.refuse(404, "Not found", message)


def _find(visit: Visit, id: str) -> Response:
    feed = visit.parameter("feed") or None
    try:
        return _show(visit, visit.read(_case, id, feed))
    except SeveralFeeds as error:
        return visit.render("feeds.html", id=id, feeds=error.feeds)
    except (UnknownId, details.NoCase):
        return _show_trace(visit, id)


@page("/cases/{id}")
def case(visit: Visit) -> Response:
    return _find(visit, visit.request.path_params["id"])


@page("/search")
def search(visit: Visit) -> Response:
    return _find(visit, visit.parameter("id")) if visit.parameter("id") else redirect("/cases")


@page("/customer")
def customer(visit: Visit) -> Response:
    try:
        return _show(visit, visit.read(_customer, visit.parameter("id")))
    except UnknownId:
        return _not_found(visit, visit.parameter("id"))


def _trace(_home: Home, snapshot: Snapshot, id: str, feed: str | None) -> list[Row]:
    return with_payout_history(snapshot, trace(snapshot, RISK_SCORES, id, feed)) if snapshot.batch else []


def _show_trace(visit: Visit, id: str) -> Response:
    try:
        events = visit.read(_trace, id, visit.parameter("feed") or None)
    except UsageError:
        events = []
    return visit.render("trace.html", id=id, events=visit.page(events)) if events else _not_found(visit, id)


@page("/trace")
def history(visit: Visit) -> Response:
    return _show_trace(visit, visit.parameter("id"))
