"""Builds the web application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from novapay_assets.settings import Home
from novapay_assets.web import wording
from novapay_assets.web.pages import ENDPOINTS, overview, queue
from novapay_assets.web.visit import Site, Visit

_SESSION_SECONDS = 12 * 3600
_HEADERS = {
    # A chart's bars have their size in a style attribute.
    "Content-Security-Policy": "default-src 'self'; style-src-attr 'unsafe-inline'; form-action 'self'; "
    "base-uri 'none'; object-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return respond


def _error_page(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "There is no page at this address." if error.status_code in (404, 405) else error.detail
    return Visit(request.app.state.site, request).refuse(error.status_code, "Nothing to show", message)


def create_app(home: Home) -> Starlette:
    site = Site(home, wording.templates())

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        site.reader.read_ahead(
            *(partial(site.reader.read, each) for each in (queue.open_cases, overview.report))
        )
        yield
        site.reader.close()
        site.staging.close()

    sessions = Middleware(
        SessionMiddleware,
        secret_key=site.secret,
        session_cookie="novapay_session",
        max_age=_SESSION_SECONDS,
        https_only=(home.settings.web_url or "").startswith("https:"),
    )
    app = Starlette(
        routes=[
            Mount("/static", StaticFiles(packages=[("novapay_assets", "templates/static")])),
            *(Route(each.path, each.respond, methods=[each.method]) for each in ENDPOINTS),
        ],
        middleware=[Middleware(_with_headers), sessions],
        exception_handlers={HTTPException: _error_page},
        lifespan=lifespan,
    )
    app.state.site = site
    return app
