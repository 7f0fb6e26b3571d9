"""`novapay deploy`."""

import click

from novapay_assets.cli.options import home_option, open_home
from novapay_assets.cli.output import say
from novapay_assets.words import counted


@click.command()
@home_option
def deploy() -> None:
    """Upload this NOVAPAY to Databricks. It goes as a wheel, with the script that starts it.

    Run it once, and after each upgrade. Settings and the policy travel with each job, and need no deploy.
    The workspace is the one in DATABRICKS_HOST, and the volume is under [databricks] in novapay.toml.
    """
    home = open_home()
    from novapay_assets.pipeline.databricks.workspace import Workspace

    workspace = Workspace(home)
    workspace.deploy()
    say(f"wheel     {workspace.wheel}")
    say(f"launcher  {workspace.launcher}")
    say(f"secrets   in the scope {workspace.settings.secret_scope}")
    if others := workspace.uninstall_other_wheels():
        say(
            f"\nRestart the cluster {workspace.settings.cluster} before the next pass. "
            f"That uninstalls {counted(len(others), 'other wheel')} of NOVAPAY from it."
        )
