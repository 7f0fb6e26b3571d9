"""A lock on Cloud Storage, where nothing ends with the process that made it.

The lease is an object, written only on condition that it is still the generation last seen. Its holder
writes it again and again; once it has gone unwritten for a term, anyone may take it. Its age is measured
on the server's clock, so the hosts' clocks need not agree.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from google.api_core.exceptions import PreconditionFailed
from google.cloud.storage import Blob, Bucket

from novapay_assets.errors import NovapayError
from novapay_assets.lake.storage.folders import Busy, taken_over, this_process
from novapay_assets.lake.storage.gcs.access import StorageError, explained, within

# A term is shorter than the wait for a lock, so the pass after a crash gets the lease.
TERM_SECONDS = 45.0
RENEW_SECONDS = 10.0
POLL_SECONDS = 2.0
PERMISSIONS = "storage.objects.get, storage.objects.create and storage.objects.delete"
_CALL_SECONDS = 10

log = logging.getLogger(__name__)


class LeaseLost(NovapayError):
    """Another process has taken the lease."""


def _field(lease: Blob | None, name: str) -> str:
    return (lease and lease.metadata and lease.metadata.get(name)) or ""


class Lease:
    def __init__(self, url: str, bucket: Bucket, name: str) -> None:
        self._url, self._bucket, self._name = url, bucket, name
        self._token = uuid.uuid4().hex
        self._generation = 0
        self._written_at = (0.0, 0.0)
        self._turn = threading.Lock()

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[Callable[[], None]]:
        with explained(self._url, PERMISSIONS):
            self._acquire(wait_seconds)
        ended = threading.Event()
        renewer = threading.Thread(target=self._keep, args=(ended,), name="lease", daemon=True)
        renewer.start()
        try:
            yield self._check
        finally:
            ended.set()
            renewer.join()
            # If this fails, the lease runs out by itself.
            with suppress(StorageError), explained(self._url, PERMISSIONS):
                self._write(holder="")

    def _read(self) -> Blob | None:
        return self._bucket.get_blob(self._name, **within(_CALL_SECONDS))

    def _write(self, holder: str) -> bool:
        """False if someone else has written it since we saw it."""
        while True:
            lease, sent_at = self._bucket.blob(self._name), (time.monotonic(), time.time())
            lease.metadata = {"holder": holder, "token": self._token}
            try:
                lease.upload_from_string(b"", if_generation_match=self._generation, **within(_CALL_SECONDS))
            except PreconditionFailed:
                found = self._read()
                if not found or _field(found, "token") != self._token:
                    return False
                # Our own write went through, and its answer was lost.
                self._generation = found.generation
            else:
                self._generation, self._written_at = lease.generation, sent_at
                return True

    @cached_property
    def _server_ahead_seconds(self) -> float:
        """By our monotonic clock. A slow answer can only make a lease seem younger than it is."""
        mark = self._bucket.blob(f"{self._name}.clock")
        mark.upload_from_string(b"", **within(_CALL_SECONDS))
        return mark.time_created.timestamp() - time.monotonic()

    def _has_run_out(self, lease: Blob) -> bool:
        return self._server_ahead_seconds + time.monotonic() - lease.time_created.timestamp() >= TERM_SECONDS

    def _acquire(self, wait_seconds: float) -> None:
        deadline, told = time.monotonic() + wait_seconds, False
        while True:
            lease = self._read()
            holder = _field(lease, "holder")
            if not (lease and holder) or self._has_run_out(lease):
                self._generation = lease.generation if lease else 0
                if self._write(this_process()):
                    if holder:
                        self._mark_takeover()
                    return
                continue
            held = f"{self._url} is being written by {holder}"
            if time.monotonic() >= deadline:
                raise Busy(f"{held}. Nothing was changed: try again when it has ended.")
            if not told:
                log.info("%s. Waiting for it, or %.0f s at most if it has died.", held, TERM_SECONDS)
                told = True
            time.sleep(POLL_SECONDS)

    def _mark_takeover(self) -> None:
        """If this fails, the lease is not released. So the next holder takes it over in turn."""
        self._bucket.blob(f"{taken_over(self._name)}/mark").upload_from_string(b"", **within(_CALL_SECONDS))

    def _keep(self, ended: threading.Event) -> None:
        while not ended.wait(RENEW_SECONDS / 4):
            # If storage is still down at the next commit, that commit reports it.
            with suppress(StorageError), self._turn, explained(self._url, PERMISSIONS):
                if self._is_due() and not self._write(this_process()):
                    return

    def _is_due(self) -> bool:
        # The monotonic clock stands still while a host sleeps, and the other can be set back.
        steady, wall = self._written_at
        return max(time.monotonic() - steady, time.time() - wall) >= RENEW_SECONDS

    def _check(self) -> None:
        """Returns only if the server names us as the holder, with most of a term to go."""
        with self._turn, explained(self._url, PERMISSIONS):
            is_ours = _field(self._read(), "token") == self._token
            if not is_ours or (self._is_due() and not self._write(this_process())):
                raise LeaseLost(
                    f"{self._url}: this process's lease ran out, and another writer has taken over. This one "
                    "stops before its next commit, and nothing committed was lost. Run again."
                )
