"""Calls to BigQuery, with their retries and the messages for their errors.

The client's own retries last for up to 40 minutes, so they are turned off and replaced by shorter ones.
"""

import logging
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
import requests
from google.api_core import exceptions
from google.api_core.retry import Retry, exponential_sleep_generator
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import bigquery

from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.settings import BigQuery

# How long a call is retried, how long it waits for a response, and how long a job may run.
RETRY_SECONDS = 45.0
TIMEOUT_SECONDS = 60.0
JOB_SECONDS = 900
_LONGEST_PAUSE_SECONDS = 10

_TRANSIENT_REASONS = {
    "rateLimitExceeded",
    "backendError",
    "internalError",
    "jobRateLimitExceeded",
    "jobBackendError",
    "jobInternalError",
}
_TRANSIENT_ERRORS = (
    exceptions.ServerError,
    exceptions.TooManyRequests,
    requests.RequestException,
    TransportError,
)

T = TypeVar("T")
Job = TypeVar("Job", bigquery.QueryJob, bigquery.LoadJob)
log = logging.getLogger(__name__)


def emulator_client(project: str | None, location: str | None, endpoint: str) -> bigquery.Client:
    return bigquery.Client(
        project, AnonymousCredentials(), location=location, client_options={"api_endpoint": endpoint}
    )


def _reason(error: Exception) -> str | None:
    details = getattr(error, "errors", None)
    return details[0].get("reason") if details else None


def _is_transient(error: Exception) -> bool:
    # A script that a killed run left running blocks other updates to its tables until it ends.
    collides = isinstance(error, exceptions.BadRequest) and "concurrent update" in error.message
    return collides or _reason(error) in _TRANSIENT_REASONS or isinstance(error, _TRANSIENT_ERRORS)


def _log_retry(error: Exception) -> None:
    log.warning("BigQuery: %s. Trying again.", _reason(error) or type(error).__name__)


def _with_retries(attempt: Callable[[], T]) -> T:
    retry = Retry(
        _is_transient, RETRY_SECONDS / 45, _LONGEST_PAUSE_SECONDS, timeout=RETRY_SECONDS, on_error=_log_retry
    )
    return retry(attempt)()


def call_once(method: Callable[..., T], *args: Any, **options: Any) -> T:
    """Calls a method of the client with a timeout and without retries."""
    return method(*args, **{"retry": None, "timeout": TIMEOUT_SECONDS} | options)


def call(method: Callable[..., T], *args: Any, **options: Any) -> T:
    """Calls a method of the client, and retries it after a transient error. It must be safe to repeat."""
    return _with_retries(lambda: call_once(method, *args, **options))


def rows_of(method: Callable[..., Any], *args: Any) -> list[bigquery.Row]:
    """Does the same as `call` for a method that fetches rows lazily, and returns all the rows."""
    return _with_retries(lambda: list(call_once(method, *args)))


def run_job(client: bigquery.Client, submit: Callable[[str], Job]) -> Job:
    """Runs a job to its end, and runs it again after a transient failure.

    `submit` must start the job under the id that it is given.
    """

    def attempt() -> Job:
        # A retried submission reuses the id, so a lost response cannot start a second job. A job that failed
        # keeps its id, so each attempt needs a new one.
        job_id = f"novapay_{uuid.uuid4().hex}"
        try:
            job: Any = _with_retries(lambda: submit(job_id))
        except exceptions.Conflict:
            job = call(client.get_job, job_id)
        started = time.monotonic()
        while not call(job.done):
            waited = time.monotonic() - started
            if waited > JOB_SECONDS:
                call(job.cancel)
                raise exceptions.Cancelled(f"job {job_id} had not ended after {JOB_SECONDS} s")
            time.sleep(min(0.1 + waited / 10, 5))
        return job

    # Only the pauses count towards RETRY_SECONDS, because a single job may take longer than that.
    paused = 0.0
    for pause in exponential_sleep_generator(RETRY_SECONDS / 45, _LONGEST_PAUSE_SECONDS):
        if not (job := attempt()).error_result:
            break
        if not _is_transient(error := job.exception()):
            raise error
        if (paused := paused + pause) > RETRY_SECONDS:
            raise exceptions.RetryError("the job kept failing", error)
        _log_retry(error)
        time.sleep(pause)
    return job


def query(client: bigquery.Client, sql: str, parameters: list[Any]) -> bigquery.QueryJob:
    """Runs an SQL script to its end."""
    config = bigquery.QueryJobConfig(query_parameters=parameters, job_timeout_ms=JOB_SECONDS * 1000)
    return run_job(client, lambda job_id: call_once(client.query, sql, config, job_id, job_retry=None))


def _permission_advice(settings: BigQuery, message: str) -> str:
    """Returns advice on which role to grant, for the permission that the error message names."""
    named = re.search(r"bigquery\.[a-z]+\.[a-zA-Z]+", message)
    permission = named[0] if named else "the permission"
    if ".jobs." in permission:
        return f"Grant {permission}: roles/bigquery.jobUser on the project {settings.project} has it."
    role = f"roles/bigquery.dataEditor on the dataset {settings.dataset}"
    if permission == "bigquery.datasets.create":
        return f"Create the dataset in {settings.location} and grant {role}, or else grant {permission}."
    return f"Grant {permission}: {role} has it."


class BigQueryError(NovapayError):
    """A call to BigQuery failed. `found` says what happened, and `remedy` what the user should do."""

    def __init__(self, found: str, remedy: str) -> None:
        self.found, self.remedy = found, remedy
        super().__init__(f"{found}. The lake is unharmed, and no mart was left partly updated. {remedy}")


def _message_of(error: BaseException) -> str:
    """Returns the error's message on one line."""
    details = getattr(error, "errors", None)
    text = (details and details[0].get("message")) or getattr(error, "message", None) or str(error)
    return " ".join(text.split())[:400].rstrip(".")


@contextmanager
def explained(settings: BigQuery) -> Iterator[None]:
    """Converts the client's errors to a `BigQueryError` that says what to do."""
    place = f"BigQuery ({settings.project}.{settings.dataset})"
    try:
        yield
    except (GoogleAuthError, exceptions.Unauthorized) as error:
        raise BigQueryError(
            f"{place} has no usable credentials: {_message_of(error)}",
            "Set GOOGLE_APPLICATION_CREDENTIALS to a key file, "
            "or run `gcloud auth application-default login`.",
        ) from error
    except exceptions.RetryError as error:
        raise BigQueryError(
            f"{place} was unavailable for {RETRY_SECONDS:.0f} s: {_message_of(error.cause)}",
            "Check the network and the service's status. The next publication catches up.",
        ) from error
    except exceptions.GoogleAPICallError as error:
        message = _message_of(error)
        if _reason(error) == "accessDenied":
            remedy = _permission_advice(settings, message)
        elif _reason(error) == "quotaExceeded":
            remedy = "Wait for the quota to refill, or raise it. The next publication catches up."
        else:
            remedy = "Check [bigquery] in novapay.toml with `novapay doctor`, and run again."
        raise BigQueryError(f"{place} refused: {message}", remedy) from error


def find_dataset(client: bigquery.Client, settings: BigQuery) -> bigquery.Dataset | None:
    """Returns the dataset, or None if it does not exist. Raises if it is in another location."""
    try:
        dataset = call(client.get_dataset, bigquery.DatasetReference(client.project, settings.dataset))
    except exceptions.NotFound:
        return None
    if dataset.location.lower() != settings.location.lower():
        raise UsageError(
            f'bigquery.location is "{settings.location}", but the dataset {settings.dataset} is in '
            f'"{dataset.location}". Set that location, or name another dataset.'
        )
    return dataset


def load(
    client: bigquery.Client, table: bigquery.Table, schema: pa.Schema, rows: Iterable[pa.RecordBatch]
) -> None:
    """Appends the rows to the table as one Parquet file, so that it takes only one load job."""
    config = bigquery.LoadJobConfig(
        source_format=bigquery.SourceFormat.PARQUET,
        schema=table.schema,
        # Appending cannot duplicate rows: a load is atomic, and only a failed one is run again.
        write_disposition=bigquery.WriteDisposition.WRITE_APPEND,
        decimal_target_types=["NUMERIC", "BIGNUMERIC"],
        parquet_options=bigquery.ParquetOptions.from_api_repr({"enableListInference": True}),
    )
    with tempfile.TemporaryFile() as file:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for batch in rows:
                writer.write_batch(batch)
        options: dict[str, Any] = {
            "rewind": True,
            "size": file.tell(),
            "num_retries": 0,
            "timeout": TIMEOUT_SECONDS,
        }
        run_job(
            client,
            lambda job_id: client.load_table_from_file(
                file, table, job_id=job_id, job_config=config, **options
            ),
        )
