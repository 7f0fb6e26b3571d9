"""`novapay dev`."""

import os
import signal
import subprocess
import sys

import click

from novapay_assets.cli.options import home_option, open_home
from novapay_assets.cli.output import echo_err
from novapay_assets.cli.web import PORT
from novapay_assets.errors import UsageError


def _start_web_app(port: int) -> None:
    """Starts `novapay serve`, which ends when this process does."""
    from novapay_assets.web.server import listen

    # A port that is taken is reported now, and not somewhere in Dagster's log.
    listen("127.0.0.1", port).close()
    command = [sys.executable, "-c", "from novapay_assets.cli.main import main; main()", "serve"]
    subprocess.Popen([*command, "--port", str(port), "--end-with", str(os.getpid())])


@click.command()
@home_option
@click.option("--port", type=PORT, default=3000, show_default=True, help="The UI's port, on loopback.")
@click.option("--web", type=PORT, metavar="PORT", help="Also serve the web app on this port, on loopback.")
def dev(port: int, web: int | None) -> None:
    """Watch landing and serve Dagster's UI, until Ctrl-C. The run history is kept in the home."""
    if web == port:
        raise UsageError(f"Dagster's UI has port {port}. Give --web another one.")
    home = open_home()
    from novapay_assets.defs.instance import prepare_instance

    instance = prepare_instance(home)
    echo_err(f"Watching {home.landing}. The UI starts at http://127.0.0.1:{port}")
    os.environ.update(NOVAPAY_HOME=str(home.path), DAGSTER_HOME=str(instance))
    os.chdir(instance)
    if web:
        _start_web_app(web)
    target = ["-m", "novapay_assets.defs.definitions", "-a", "defs"]
    # A script's background job starts with SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(
        sys.executable, [sys.executable, "-m", "dagster", "dev", *target, "-h", "127.0.0.1", "-p", str(port)]
    )
