"""Probes a landing folder or a lake on Cloud Storage.

The probes make real calls rather than read permissions, because a grant can depend on an object's name.
"""

import uuid

from deltalake import DeltaTable
from google.api_core.exceptions import Forbidden

from novapay_assets.checks.findings import Finding
from novapay_assets.doctor.probe import failed
from novapay_assets.lake.storage.folders import INTERNAL_FOLDER
from novapay_assets.lake.storage.gcs.access import (
    StorageError,
    align_clients,
    credentials_problem,
    explained,
    within,
)
from novapay_assets.lake.storage.gcs.folder import GcsFolder

TIMEOUT_SECONDS = 10


def _open(url: str) -> GcsFolder:
    align_clients()
    return GcsFolder(url, TIMEOUT_SECONDS)


def _grant_command(folder: GcsFolder, role: str) -> str:
    """Returns the command that grants `role` on the folder's bucket."""
    return (
        f"gcloud storage buckets add-iam-policy-binding gs://{folder.bucket.name} "
        f"--member=serviceAccount:ACCOUNT --role=roles/storage.{role}"
    )


def _failure(error: StorageError, folder: GcsFolder, role: str) -> Finding:
    is_denied = isinstance(error.__cause__, Forbidden)
    return failed(str(error), _grant_command(folder, role) if is_denied else "")


def check_landing(url: str) -> Finding:
    """Checks that landing can be listed and read. It warns if decisions cannot be written there."""
    folder, create = _open(url), "storage.objects.create"
    try:
        first = next(folder.list(), None)
        folder.stat(first.key if first else "absent")
        # This permission is queried, not tried: without permission to delete, a trial object would be left
        # behind.
        with explained(url, create):
            may_create = folder.bucket.test_iam_permissions([create], **within(TIMEOUT_SECONDS))
    except StorageError as error:
        return _failure(error, folder, "objectViewer")
    if not may_create:
        summary = f"{url} can be read, but the commands that write a decision there need {create}"
        return Finding(False, summary, "warn", remedy=_grant_command(folder, "objectCreator"))
    return Finding(True, f"{url} can be listed and read, and decisions can be written to it")


def check_lake(url: str) -> Finding:
    """Checks that objects in the lake can be listed, written, read and deleted."""
    if problem := credentials_problem():
        return failed(problem)
    folder, trial = _open(url), f"{INTERNAL_FOLDER}/doctor/{uuid.uuid4().hex}"
    try:
        # List first, because only a listing can tell a missing bucket from a missing object.
        list(folder.list(trial))
        folder.write(f"{trial}/trial", b"")
        folder.read(f"{trial}/trial")
        folder.remove(trial)
    except StorageError as error:
        return _failure(error, folder, "objectUser")
    # Delta tables are read by a different client, which looks for its own credentials.
    DeltaTable.is_deltatable(f"{url}/{trial}")
    return Finding(True, f"{url} can be listed, read, written and deleted from")
