"""Google Cloud Storage.

Beam's own file system for it opens a new connection for every call, and fetches 16 MB for any read.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from google.api_core.exceptions import NotFound
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from beamtok.storage.base import Entry, FileInfo
from beamtok.storage.objects import ObjectStore, as_os_error, bucket_and_key
from beamtok.storage.overlap import overlapped


class GcsStore(ObjectStore):
    """All our writes can be repeated, so all requests are retried."""

    def __init__(self) -> None:
        self._client = Client(project=None)

    def info(self, path: str) -> FileInfo | None:
        if bucket_and_key(path)[1]:
            with as_os_error(path), contextlib.suppress(NotFound):
                blob = self._blob(path)
                blob.reload()
                return _describe(blob)
        return None

    def with_prefix(self, prefix: str, deep: bool) -> list[Entry]:
        bucket, key = bucket_and_key(prefix)
        with as_os_error(prefix):
            listing = self._client.list_blobs(bucket, prefix=key, delimiter=None if deep else "/")
            files = list(map(_describe, listing))  # Going through it fills in its prefixes.
            return [*files, *(f"gs://{bucket}/{each[:-1]}" for each in sorted(listing.prefixes))]

    def read(self, path: str) -> bytes | None:
        if bucket_and_key(path)[1]:
            with as_os_error(path), contextlib.suppress(NotFound):
                return self._download(path)
        return None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with as_os_error(file.path):
            return self._download(
                file.path, start=start, end=end - 1, if_generation_match=int(file.stamp)
            )

    def write(self, path: str, content: bytes | memoryview) -> None:
        with as_os_error(path):
            self._blob(path).upload_from_string(
                bytes(content), "application/octet-stream", retry=DEFAULT_RETRY
            )

    def move(self, source: str, target: str) -> None:
        old, new = self._blob(source), self._blob(target)
        with as_os_error(target):
            old.bucket.copy_blob(old, new.bucket, new.name, retry=DEFAULT_RETRY)
        self._delete(source)

    def delete(self, paths: Iterable[str]) -> None:
        list(overlapped(self._delete, paths, "gs://"))

    def _delete(self, path: str) -> None:
        with as_os_error(path), contextlib.suppress(NotFound):
            self._blob(path).delete(retry=DEFAULT_RETRY)

    def _download(self, path: str, **conditions: int) -> bytes:
        # Without raw_download, an object stored with gzip encoding would arrive unpacked.
        return bytes(self._blob(path).download_as_bytes(raw_download=True, **conditions))

    def _blob(self, path: str) -> Any:
        bucket, key = bucket_and_key(path)
        return self._client.bucket(bucket).blob(key)


def _describe(blob: Any) -> FileInfo:
    return FileInfo(f"gs://{blob.bucket.name}/{blob.name}", blob.size, str(blob.generation))
