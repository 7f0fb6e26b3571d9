"""The implementation of `Folder` for Google Cloud Storage."""

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from google.api_core.exceptions import BadRequest, NotFound
from google.cloud.storage import Blob, Bucket

from novapay_assets.lake.storage.folders import LOCK_WAIT_SECONDS, Entry, Folder
from novapay_assets.lake.storage.gcs import access, lease
from novapay_assets.lake.storage.gcs.access import explained, within

PAGE_SIZE = 1000
# A Parquet footer is rarely larger.
_CHUNK_BYTES = 2**18
_LISTED_FIELDS = "items(name,size,generation,timeCreated),nextPageToken"


@dataclass(frozen=True)
class GcsFolder:
    url: str
    # How long a call is retried, and also how long it waits for a response.
    patience_seconds: float = 60

    @property
    def bucket(self) -> Bucket:
        return access.client().bucket(self.url.split("/")[2])

    def _name(self, key: str) -> str:
        return "/".join([*self.url.split("/")[3:], key])

    def _entry(self, blob: Blob) -> Entry:
        # Every write creates a new object, with a new generation and a new creation time.
        created = blob.time_created.timestamp()
        return Entry(
            blob.name.removeprefix(self._name("")), blob.size, str(blob.generation), created, created
        )

    def _objects(self, under: str) -> Iterator[Blob]:
        with explained(self.url, "storage.objects.list"):
            yield from self.bucket.list_blobs(
                prefix=self._name(f"{under}/" if under else ""),
                page_size=PAGE_SIZE,
                fields=_LISTED_FIELDS,
                **within(self.patience_seconds),
            )

    def list(self, under: str = "") -> Iterator[Entry]:
        # The console and Hadoop mark a folder with an empty object.
        return (self._entry(blob) for blob in self._objects(under) if blob.size or blob.name[-1] != "/")

    def stat(self, key: str) -> Entry | None:
        with explained(f"{self.url}/{key}", "storage.objects.get"):
            blob = self.bucket.get_blob(self._name(key), **within(self.patience_seconds))
        return self._entry(blob) if blob else None

    def read(self, key: str) -> bytes:
        return self._download(key, None)

    def read_listed(self, entry: Entry) -> bytes:
        return self._download(entry.key, int(entry.stamp))

    def _download(self, key: str, generation: int | None) -> bytes:
        url = f"{self.url}/{key}"
        with explained(url, "storage.objects.get"):
            blob = self.bucket.blob(self._name(key), generation=generation)
            try:
                # Download the bytes as stored.
                # The file readers decompress them, and enforce a size limit as they do.
                return blob.download_as_bytes(raw_download=True, **within(self.patience_seconds))
            except NotFound:
                raise FileNotFoundError(errno.ENOENT, "there is no such object", url) from None
            except BadRequest as error:  # for example, it is encrypted with a customer-supplied key
                raise OSError(errno.EINVAL, error.message, url) from None

    def open(self, key: str) -> BinaryIO:
        return self.bucket.blob(self._name(key)).open("rb", _CHUNK_BYTES, **within(self.patience_seconds))

    def take(self, key: str, source: Folder, source_key: str) -> None:
        blob, timeouts = self.bucket.blob(self._name(key)), within(self.patience_seconds)
        with explained(f"{self.url}/{key}", "storage.objects.get and storage.objects.create"):
            if isinstance(source, GcsFolder):
                original = source.bucket.blob(source._name(source_key))
                token = blob.rewrite(original, **timeouts)[0]
                while token:
                    token = blob.rewrite(original, token, **timeouts)[0]
            else:
                blob.upload_from_filename(
                    f"{source.url}/{source_key}", "application/octet-stream", **timeouts
                )

    def write(self, key: str, data: bytes) -> None:
        with explained(f"{self.url}/{key}", "storage.objects.create and storage.objects.delete"):
            self.bucket.blob(self._name(key)).upload_from_string(
                data, "application/octet-stream", **within(self.patience_seconds)
            )

    def remove(self, under: str) -> None:
        for blob in self._objects(under):
            with explained(self.url, "storage.objects.delete"), suppress(NotFound):
                blob.delete(**within(self.patience_seconds))

    def lock(
        self, key: str, wait_seconds: float = LOCK_WAIT_SECONDS
    ) -> AbstractContextManager[Callable[[], None]]:
        with explained(self.url, lease.PERMISSIONS):
            return lease.Lease(self.url, self.bucket, self._name(key)).held(wait_seconds)


def open_folder(url: str) -> GcsFolder:
    access.align_clients()
    return GcsFolder(url)
