"""The first page, with the report's three questions, and the list of what people have done."""

from starlette.responses import Response

from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.report.contents import Contents, read_contents
from novapay_assets.settings import Home
from novapay_assets.web.reader import expensive, live
from novapay_assets.web.routing import page
from novapay_assets.web.visit import Visit


@live
@expensive
def report(home: Home, snapshot: Snapshot, period: str | None = None) -> Contents:
    return read_contents(home, snapshot, period, most_cases=0)


@page("/")
def overview(visit: Visit) -> Response:
    return visit.render("overview.html", **vars(visit.read(report)))


@page("/activity")
def activity(visit: Visit) -> Response:
    return visit.render("activity.html", actions=visit.page(list(visit.site.activity.actions())))


@page("/status")
def status(visit: Visit) -> Response:
    """The part of each page that the script keeps current: the user's actions, and who else is on a case."""
    if case_id := visit.parameter("case"):
        visit.site.presence.note(visit.name, case_id)
    return visit.render("status.html", case_id=case_id)
