"""Probes whether a pass can run on Databricks, without starting a job."""

import io
import os
import re
import uuid

from novapay_assets.checks.findings import Finding
from novapay_assets.doctor.probe import Probes, failed
from novapay_assets.errors import NovapayError
from novapay_assets.pipeline.databricks.workspace import Workspace, explained
from novapay_assets.settings import Home

# The first Databricks Runtime with Spark 4, whose Arrow functions the steps use.
_OLDEST_RUNTIME = 17


def _check_volume(workspace: Workspace) -> str:
    path = f"{workspace.volume}/doctor_{uuid.uuid4().hex}"
    with workspace.using_volume():
        workspace.client.files.upload(path, io.BytesIO(b"probe"))
        workspace.client.files.get_metadata(path)
        workspace.client.files.delete(path)
    return f"{workspace.volume} can be written and read"


def _check_wheel(workspace: Workspace) -> str:
    workspace.require_deployed()
    if others := workspace.other_wheels():
        raise NovapayError(f"the cluster has other releases, and a job may load one: {', '.join(others)}")
    return f"this release is at {workspace.wheel}"


def _check_secrets(workspace: Workspace) -> str:
    scope = workspace.settings.secret_scope
    with workspace.using_secrets():
        list(workspace.client.secrets.list_secrets(scope))
    return f"the scope {scope} can be read"


def _check_compute(workspace: Workspace) -> str:
    cluster = workspace.settings.cluster
    if not cluster:
        if not (workspace.is_emulated or os.environ.get("GOOGLE_SERVICE_ACCOUNT_KEY")):
            raise NovapayError("a serverless job has no Google account, and no key is set to pass to it")
        return f"serverless, environment version {workspace.settings.environment_version}"
    with explained("reading the cluster", f"the cluster {cluster}, with CAN MANAGE"):
        runtime = workspace.client.clusters.get(cluster).spark_version or ""
    major = re.match(r"\d+", runtime)
    if not major or int(major[0]) < _OLDEST_RUNTIME:
        raise NovapayError(f"the cluster {cluster} has Databricks Runtime {runtime}")
    return f"the cluster {cluster} has Databricks Runtime {runtime}"


# Each probe's name, function and remedy. The function returns a summary, or raises NovapayError.
_PROBES = (
    ("databricks_volume", _check_volume, "Create the volume, and grant READ VOLUME and WRITE VOLUME on it."),
    (
        "databricks_wheel",
        _check_wheel,
        "Run `novapay deploy`. If you use a named cluster, restart it afterwards.",
    ),
    (
        "databricks_secrets",
        _check_secrets,
        "`novapay deploy` creates the scope. If someone else owns it, set databricks.secret_scope.",
    ),
    (
        "databricks_compute",
        _check_compute,
        f"Name a cluster with Databricks Runtime {_OLDEST_RUNTIME} or later in databricks.cluster; "
        "for serverless, put a service account's key in GOOGLE_SERVICE_ACCOUNT_KEY.",
    ),
)


def probes(home: Home) -> Probes:
    """Yields a finding on signing in and, if that works, one for each of the other probes."""
    try:
        workspace = Workspace(home)
        signed_in = f"signed in to {workspace.client.config.host} as {workspace.user}"
    except NovapayError as error:
        remedy = "Check DATABRICKS_HOST, the credentials, and [databricks] in novapay.toml."
        yield "databricks_workspace", failed(str(error), remedy)
        return
    yield "databricks_workspace", Finding(True, signed_in)
    for name, probe, remedy in _PROBES:
        try:
            finding = Finding(True, probe(workspace))
        except NovapayError as error:
            finding = failed(str(error), remedy)
        yield name, finding
