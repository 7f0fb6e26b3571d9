"""`novapay doctor`."""

import sys

import click

from novapay_assets.cli.options import home_option
from novapay_assets.cli.output import finding_lines, say


@click.command()
@home_option
@click.option("--start", is_flag=True, help="Also start the engine, and check what its executors can see.")
def doctor(start: bool) -> None:
    """Check all that this home is set to use. Each fault comes with its remedy.

    It tries the settings, the policy, landing, the lake, the marts' target and the engine, and changes no
    data. With no cloud or cluster in the settings, it calls nothing. A failure exits 1; a warning does not.
    """
    from novapay_assets.doctor.examination import examine

    has_failed = False
    for name, finding in examine(start):
        say("\n".join(finding_lines(name, finding)))
        has_failed |= not finding.passed and finding.severity == "error"
    sys.exit(1 if has_failed else 0)
