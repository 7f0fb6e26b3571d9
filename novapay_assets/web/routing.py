"""Declares pages and actions, and guards them all in one place.

A request must come from a logged-in user, unless its route is public. An action also needs the user to have
its role, and the form to have its token. Nothing is read from the request's body before the login is checked.
"""

import logging
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from novapay_assets.errors import UsageError
from novapay_assets.ingestion.reader.limits import MIB
from novapay_assets.lake.failures import explain
from novapay_assets.web.users import User
from novapay_assets.web.visit import NotReady, Site, Visit, redirect

Handler = Callable[[Visit], Response]
PUBLIC, ANY_USER = "public", "any user"
# A verdict's form names each of its transactions, and a case can have very many.
_FORM_BYTES, _PUBLIC_FORM_BYTES = 32 * MIB, 16 * 1024
# What a browser adds to the content of a form.
_OVERHEAD_BYTES = 4096

log = logging.getLogger(__name__)


def _logged_in(site: Site, request: Request) -> User | None:
    user = site.users.named(request.session.get("name", ""))
    return user if user and secrets.compare_digest(user.session_key, request.session.get("key", "")) else None


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    # A role, PUBLIC or ANY_USER.
    needs: str
    handler: Handler
    # Whether the answer always waits for current results.
    waits: bool
    most_bytes: int = 0
    takes_a_file: bool = False

    def _refusal(self, visit: Visit) -> Response | None:
        """Returns the answer to a request that is refused from its headers alone."""
        headers = visit.request.headers
        if self.needs != PUBLIC and not visit.user:
            is_page = self.method == "GET" and visit.url() != "/"
            return redirect("/login" + f"?{urlencode({'next': visit.url()})}" * is_page)
        if visit.user and self.needs not in (PUBLIC, ANY_USER, *visit.user.roles):
            return visit.refuse(
                403, "Not allowed", f"This needs the role “{self.needs}”. Nothing was changed."
            )
        if "transfer-encoding" in headers:
            return visit.refuse(411, "The form was not read", "The request does not state its length.")
        if int(headers.get("content-length", 0)) > self.most_bytes + _OVERHEAD_BYTES:
            limit = f"{self.most_bytes / MIB:.3g} MiB"
            return visit.refuse(413, "That is too large", f"The limit is {limit}. Nothing was changed.")
        return None

    def _answer(self, visit: Visit) -> Response:
        if self.method == "POST" and not visit.token.validate():
            message = (
                "Its token is missing or out of date, so nothing was changed. Reload the page, and try again."
            )
            return visit.refuse(403, "The form was refused", message)
        try:
            return self.handler(visit)
        except NotReady:
            return visit.render("loading.html")
        except UsageError as error:
            return visit.refuse(400, "That did not work", str(error))
        except Exception as error:
            if os.environ.get("NOVAPAY_DEBUG"):
                raise
            log.error("%s %s failed. %s", self.method, self.path, explain(error))
            message = explain(error) if visit.user else "The server's log has the cause."
            return visit.refuse(500, "Something went wrong", message)

    async def respond(self, request: Request) -> Response:
        site: Site = request.app.state.site
        visit = Visit(site, request, await run_in_threadpool(_logged_in, site, request), self.waits)
        if refusal := await run_in_threadpool(self._refusal, visit):
            return refusal
        async with request.form(max_files=int(self.takes_a_file), max_part_size=_FORM_BYTES) as visit.form:
            return await run_in_threadpool(self._answer, visit)


def page(path: str, needs: str = ANY_USER, *, waits: bool = False) -> Callable[[Handler], Endpoint]:
    """Declares a function as the page at this path. A download or a redirect always `waits` for its data."""
    return lambda handler: Endpoint("GET", path, needs, handler, waits)


def action(path: str, needs: str, file_bytes: int = 0) -> Callable[[Handler], Endpoint]:
    """Declares a function as the receiver of a form. With `file_bytes`, it takes one file up to that size."""
    most = file_bytes or (_PUBLIC_FORM_BYTES if needs == PUBLIC else _FORM_BYTES)
    return lambda handler: Endpoint("POST", path, needs, handler, True, most, bool(file_bytes))
