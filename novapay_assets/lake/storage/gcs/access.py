"""Reaching Google Cloud Storage: as whom, how patiently, and what a failure means to a person."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY
from requests import RequestException

from novapay_assets.errors import NovapayError, UsageError

# Sail and deltalake have a client of their own, which takes its key, and an emulator's address, from here.
_ENGINES_KEY = "GOOGLE_SERVICE_ACCOUNT_KEY"
_GCLOUDS_FILE = "~/.config/gcloud/application_default_credentials.json"


class StorageError(NovapayError):
    """Storage failed, not a file. It is no OSError, since one of those has the file refused for good."""


def emulator() -> str | None:
    return os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/") or None


def _engines_key() -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get(_ENGINES_KEY) or "{}"))
    except (ValueError, TypeError):
        raise UsageError(f"{_ENGINES_KEY} is not a key in JSON. Correct it, or unset it.") from None


def align_clients() -> None:
    """Keeps a lake's files and its tables on one server: both on an emulator, or neither."""
    host, key = emulator(), _engines_key()
    if host and not key:
        blank = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        os.environ[_ENGINES_KEY] = json.dumps({"gcs_base_url": host, "disable_oauth": True, **blank})
    elif bool(host) != bool(key.get("disable_oauth")):
        raise UsageError(
            f"Only one of STORAGE_EMULATOR_HOST and {_ENGINES_KEY} names an emulator, so the lake would be "
            "split between two servers. Unset the one that is left over."
        )


def credentials_fault() -> str | None:
    """Why the engines' client cannot use the default credentials, which Google's own client can."""
    if emulator() or _engines_key():
        return None
    file = Path(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or _GCLOUDS_FILE).expanduser()
    # A file that is missing or broken is named by Google's client.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (kind := json.loads(file.read_bytes())["type"]) not in ("service_account", "authorized_user"):
            return (
                f"{file} holds credentials of the type {kind}, which Sail and deltalake cannot use. Use the "
                "machine's own service account, a key file, or `gcloud auth application-default login` "
                "without impersonation."
            )
    return None


@cache
def _client(host: str | None, _process: int) -> Client:
    # For its traces, the client would ask for the bucket's metadata, which object roles do not allow.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    if host:
        return Client(project=None, credentials=AnonymousCredentials(), client_options={"api_endpoint": host})
    if key := _engines_key():
        return Client.from_service_account_info(key)
    return Client(project=None)


def client() -> Client:
    """Each process has its own: Spark forks its Python workers, which must not share a connection."""
    return _client(emulator(), os.getpid())


def within(seconds: float) -> dict[str, Any]:
    """A call's arguments. The retries also wait out the limit of one write a second to an object."""
    return {"timeout": seconds, "retry": DEFAULT_RETRY.with_timeout(seconds)}


@contextmanager
def explained(url: str, permissions: str) -> Iterator[None]:
    """Turns the client's failures into ours. `permissions` are those that the enclosed calls need."""
    try:
        yield
    except (GoogleAuthError, exceptions.Unauthorized) as error:
        raise StorageError(
            f"{url}: no usable Google credentials ({error}). Set GOOGLE_APPLICATION_CREDENTIALS to a service "
            "account's key file, or run `gcloud auth application-default login`."
        ) from error
    except exceptions.Forbidden as error:
        raise StorageError(
            f"{url}: access was denied. This needs {permissions}. `novapay doctor` names the role to grant. "
            f"({error.message})"
        ) from error
    except exceptions.NotFound as error:
        raise StorageError(
            f"{url}: there is no such bucket. Create it, or correct its name in novapay.toml."
        ) from error
    except (exceptions.GoogleAPIError, RequestException) as error:
        cause = getattr(error, "cause", None) or error
        raise StorageError(
            f"{url}: Cloud Storage failed, or did not answer. Nothing committed was lost: check the network, "
            f"and run again. ({cause})"
        ) from error
