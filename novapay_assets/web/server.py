"""Runs the web app on a port."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil
import uvicorn

from novapay_assets.errors import UsageError
from novapay_assets.settings import Home

# How much lower the server's priority is than that of a pass, so that no page delays a file's scores.
_NICENESS = 10
_SHUTDOWN_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"The web app cannot listen on {host}, port {port}: {error.strerror}.") from None


def _end_after(pid: int) -> None:
    """Stops the server once that process has ended. A killed process counts, even before it is reaped."""
    with suppress(psutil.NoSuchProcess):
        process, pause = psutil.Process(pid), threading.Event()
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            pause.wait(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def serve(home: Home, host: str, port: int, say: Callable[[str], None], end_with: int | None = None) -> None:
    """Serves until the process is interrupted, or until the process `end_with` has ended."""
    # The engine's threads inherit the priority, so this comes before they are started.
    os.nice(_NICENESS)
    if end_with:
        threading.Thread(target=_end_after, args=[end_with], daemon=True).start()
    with listen(host, port) as listening:
        from novapay_assets.web.app import create_app

        app = create_app(home)
        url = home.settings.web_url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        if token := app.state.site.setup_token:
            say(f"The web app has no user yet. To create the first, open {url}/setup?token={token}")
        else:
            say(f"The web app is at {url}")
        config = uvicorn.Config(
            app, log_level="warning", server_header=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listening])
