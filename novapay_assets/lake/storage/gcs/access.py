"""The Cloud Storage client: its credentials, its timeouts, and the messages for its errors."""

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

# Sail and deltalake use their own storage client.
# It reads its key, or an emulator's address, from this variable.
_ENGINE_KEY_VARIABLE = "GOOGLE_SERVICE_ACCOUNT_KEY"
_GCLOUD_CREDENTIALS = "~/.config/gcloud/application_default_credentials.json"


class StorageError(NovapayError):
    """The storage service failed, as opposed to one file being unreadable.

    This is not an OSError, because ingestion permanently refuses a file whose read raises one.
    """


def emulator() -> str | None:
    """Returns the URL of the storage emulator, if the environment names one."""
    return os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/") or None


def _engine_key() -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get(_ENGINE_KEY_VARIABLE) or "{}"))
    except (ValueError, TypeError):
        raise UsageError(f"{_ENGINE_KEY_VARIABLE} is not a key in JSON. Correct it, or unset it.") from None


def align_clients() -> None:
    """Points the engines' client and Google's client at the same server, emulated or real.

    Otherwise the lake's tables and its other files could end up on different servers.
    """
    host, key = emulator(), _engine_key()
    if host and not key:
        blank = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        os.environ[_ENGINE_KEY_VARIABLE] = json.dumps({"gcs_base_url": host, "disable_oauth": True, **blank})
    elif bool(host) != bool(key.get("disable_oauth")):
        raise UsageError(
            f"Only one of STORAGE_EMULATOR_HOST and {_ENGINE_KEY_VARIABLE} names an emulator, so the lake "
            "would be split between two servers. Unset the one that is left over."
        )


def credentials_problem() -> str | None:
    """Returns a message if the default credentials are of a type that the engines cannot use."""
    if emulator() or _engine_key():
        return None
    file = Path(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or _GCLOUD_CREDENTIALS).expanduser()
    # Google's client reports a missing or malformed file itself.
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
    # For tracing, the client would read the bucket's metadata, which the object roles do not allow.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    if host:
        return Client(project=None, credentials=AnonymousCredentials(), client_options={"api_endpoint": host})
    if key := _engine_key():
        return Client.from_service_account_info(key)
    return Client(project=None)


def client() -> Client:
    """Returns this process's client. Spark forks its Python workers, which must not share a connection."""
    return _client(emulator(), os.getpid())


def within(seconds: float) -> dict[str, Any]:
    """Returns the arguments that give a call this timeout, and retry it for as long.

    The retries also cover Cloud Storage's limit of one write per second to an object.
    """
    return {"timeout": seconds, "retry": DEFAULT_RETRY.with_timeout(seconds)}


@contextmanager
def explained(url: str, permissions: str) -> Iterator[None]:
    """Converts the client's errors to `StorageError`. `permissions` names what the block's calls need."""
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
