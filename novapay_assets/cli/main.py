"""The `novapay` command."""

import atexit
import gc
import logging
import os
import sys

import click

from novapay_assets import __version__
from novapay_assets.cli import (
    books,
    demo,
    deploy,
    dev,
    doctor,
    feed,
    init,
    report,
    risk,
    run,
    simulate,
    sql,
    status,
)
from novapay_assets.cli.options import home_option
from novapay_assets.cli.output import tell
from novapay_assets.tuning import tune_process


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="novapay")
@home_option
def novapay() -> None:
    """A payments and fraud lakehouse: files in; books, scores and marts out.

    Try `novapay demo`. For your own data: `novapay init`, files in its landing folder, then `novapay run`.

    Exit codes: 0 done, 1 a file was refused or a step failed, 2 wrong usage or settings.
    """


for _command in (
    demo.demo,
    init.init,
    simulate.simulate,
    feed.feed,
    run.run,
    dev.dev,
    status.status,
    sql.sql,
    report.report,
    *books.COMMANDS,
    *risk.COMMANDS,
    doctor.doctor,
    deploy.deploy,
):
    novapay.add_command(_command)


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def main() -> None:
    log = logging.getLogger("novapay_assets")
    log.addHandler(_Progress())
    log.setLevel(logging.INFO)
    # Longer than a large batch takes in any step.
    tune_process(keep_freed_seconds=60)
    # Nothing is worth collecting at exit.
    atexit.register(gc.freeze)
    try:
        novapay(prog_name="novapay")
    except Exception as error:
        if os.environ.get("NOVAPAY_DEBUG"):
            raise
        from novapay_assets.lake.failures import explain

        tell(f"Error: {explain(error)}")
        sys.exit(getattr(error, "exit_code", 1))
