"""Amazon S3, and stores that speak its protocol.

Beam's own file system for it opens a new session for every call, cannot write an empty file, and
retries a failed request for hours.
"""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

from apache_beam.io.aws.clients.s3.boto3_client import Client
from botocore import UNSIGNED
from botocore.exceptions import ClientError, HTTPClientError, IncompleteReadError

from beamtok.storage.base import Entry, FileInfo
from beamtok.storage.objects import LONGEST_PAUSE, ObjectStore, bucket_and_key

_TRIES, _DOWNLOAD_TRIES = 36, 4  # The former last for two minutes.
_TRANSIENT = (409, 429, 500, 502, 503, 504)  # 409 is for conditional writes that overlap.


class S3Store(ObjectStore):
    def __init__(self, options: Any) -> None:
        """`options` are Beam's. What they leave open, boto3 takes from the environment."""
        self._client = client = Client(options or {}).client
        if "total_max_attempts" not in client.meta.config.retries:  # Else the user has set a limit.
            client.meta.events.register("needs-retry.s3", _pause_before_retry)
        if client._get_credentials() is None:
            client.meta.events.register_first("choose-signer.s3", lambda **_: UNSIGNED)
            self._hint = " (no AWS credentials were found)"

    def info(self, path: str) -> FileInfo | None:
        if bucket_and_key(path)[1]:
            with self._as_os_error(path), _unless("404", "NoSuchKey"):
                head = self._client.head_object(**_place(path))
                return FileInfo(path, head["ContentLength"], head["ETag"])
        return None

    def with_prefix(self, prefix: str, deep: bool) -> Iterator[Entry]:
        bucket, key = bucket_and_key(prefix)
        with self._as_os_error(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=key, **({} if deep else {"Delimiter": "/"})
            ):
                for each in page.get("Contents", ()):
                    yield FileInfo(f"s3://{bucket}/{each['Key']}", each["Size"], each["ETag"])
                for each in page.get("CommonPrefixes", ()):
                    yield f"s3://{bucket}/{each['Prefix'][:-1]}"

    def read_stamped(self, path: str) -> tuple[bytes, str] | None:
        with self._as_os_error(path), _unless("404", "NoSuchKey"):
            content, stamp = self._download(path)
            if stamp != '""':  # Else it is a folder, which SeaweedFS sends as an empty object.
                return content, stamp
        return None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._as_os_error(file.path):
            return self._download(file.path, Range=f"bytes={start}-{end - 1}", IfMatch=file.stamp)[
                0
            ]

    def write(self, path: str, content: bytes | memoryview) -> None:
        with self._as_os_error(path):
            self._client.put_object(Body=bytes(content), **_place(path))

    def write_if(self, path: str, content: bytes, stamp: str | None) -> bool:
        condition = {"IfMatch": stamp} if stamp else {"IfNoneMatch": "*"}
        with self._as_os_error(path), _unless("PreconditionFailed", "NoSuchKey", "NotImplemented"):
            self._client.put_object(Body=content, **_place(path), **condition)
            return True
        return False

    def move(self, source: str, target: str) -> None:
        with self._as_os_error(target):
            self._client.copy_object(CopySource=_place(source), **_place(target))
        self._delete(source)

    def _delete(self, path: str) -> None:
        with self._as_os_error(path), _unless("NoSuchKey"):
            self._client.delete_object(**_place(path))

    def _download(self, path: str, tries: int = _DOWNLOAD_TRIES, **terms: str) -> tuple[bytes, str]:
        """boto3 repeats a failed request, but not one whose answer breaks off."""
        answer = self._client.get_object(**_place(path), **terms)
        try:
            return answer["Body"].read(), answer["ETag"]
        except HTTPClientError, IncompleteReadError:
            if tries == 1:
                raise
            return self._download(path, tries - 1, **terms)


def _pause_before_retry(response: Any, attempts: int, **_: object) -> float | None:
    """Go on where boto3 gives up. More of its own tries would also wait on a mistyped endpoint."""
    if response and response[0].status_code in _TRANSIENT and attempts < _TRIES:
        return random.uniform(LONGEST_PAUSE / 2, LONGEST_PAUSE)
    return None


def _place(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_key(path), strict=True))


@contextlib.contextmanager
def _unless(*codes: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] not in codes:
            raise
