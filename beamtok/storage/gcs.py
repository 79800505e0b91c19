"""Google Cloud Storage.

Beam's own file system for it opens a new connection for every call, and fetches 16 MB for any read.
"""

import contextlib
from typing import Any

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from beamtok.storage.base import Entry, FileInfo
from beamtok.storage.objects import LONGEST_PAUSE, ObjectStore, bucket_and_key

# For two minutes. All our writes can be repeated, so every request gets it.
_RETRY = DEFAULT_RETRY.with_delay(maximum=LONGEST_PAUSE)


class GcsStore(ObjectStore):
    def __init__(self) -> None:
        try:
            self._client = Client(project=None)
        except DefaultCredentialsError as error:
            self._client, self._hint = Client.create_anonymous_client(), f" ({error})"

    def info(self, path: str) -> FileInfo | None:
        if bucket_and_key(path)[1]:
            with self._as_os_error(path), contextlib.suppress(NotFound):
                (blob := self._blob(path)).reload(retry=_RETRY)
                return _describe(blob)
        return None

    def with_prefix(self, prefix: str, deep: bool) -> list[Entry]:
        (bucket, key), stop = bucket_and_key(prefix), None if deep else "/"
        with self._as_os_error(prefix):
            listing = self._client.list_blobs(bucket, prefix=key, delimiter=stop, retry=_RETRY)
            files = list(map(_describe, listing))  # Going through it fills in its prefixes.
            return [*files, *(f"gs://{bucket}/{each[:-1]}" for each in sorted(listing.prefixes))]

    def read_stamped(self, path: str) -> tuple[bytes, str] | None:
        with self._as_os_error(path), contextlib.suppress(NotFound):
            return _download(blob := self._blob(path)), str(blob.generation)
        return None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._as_os_error(file.path):
            blob = self._blob(file.path)
            return _download(blob, start=start, end=end - 1, if_generation_match=int(file.stamp))

    def write(self, path: str, content: bytes | memoryview) -> None:
        with self._as_os_error(path):
            blob = self._blob(path)
            blob.upload_from_string(bytes(content), "application/octet-stream", retry=_RETRY)

    def write_if(self, path: str, content: bytes, stamp: str | None) -> bool:
        with self._as_os_error(path), contextlib.suppress(PreconditionFailed):
            blob = self._blob(path)
            blob.upload_from_string(content, if_generation_match=int(stamp or 0), retry=_RETRY)
            return True
        return False

    def move(self, source: str, target: str) -> None:
        with self._as_os_error(target):
            old, new = self._blob(source), self._blob(target)
            old.bucket.copy_blob(old, new.bucket, new.name, retry=_RETRY)
        self._delete(source)

    def _delete(self, path: str) -> None:
        with self._as_os_error(path), contextlib.suppress(NotFound):
            self._blob(path).delete(retry=_RETRY)

    def _blob(self, path: str) -> Any:
        bucket, key = bucket_and_key(path)
        return self._client.bucket(bucket).blob(key)


def _download(blob: Any, **conditions: int) -> bytes:
    # Without raw_download, an object stored with gzip encoding would arrive unpacked.
    return bytes(blob.download_as_bytes(raw_download=True, retry=_RETRY, **conditions))


def _describe(blob: Any) -> FileInfo:
    return FileInfo(f"gs://{blob.bucket.name}/{blob.name}", blob.size, str(blob.generation))
