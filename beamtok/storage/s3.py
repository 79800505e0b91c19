"""Amazon S3, and stores that speak its protocol.

Beam's own file system for it opens a new session for every call, cannot write an empty file, and
retries a failed request for hours.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from apache_beam.io.aws.clients.s3.boto3_client import Client
from botocore.exceptions import ClientError, HTTPClientError, IncompleteReadError

from beamtok.storage.base import Entry, FileInfo
from beamtok.storage.objects import ObjectStore, as_os_error, bucket_and_key

_KEYS_PER_DELETE = 1000
_DOWNLOAD_TRIES = 4


class S3Store(ObjectStore):
    def __init__(self, options: Any) -> None:
        """`options` are Beam's. What they leave open, boto3 takes from the environment."""
        self._client = Client(options or {}).client

    def info(self, path: str) -> FileInfo | None:
        if bucket_and_key(path)[1]:
            with as_os_error(path), _unless_missing():
                head = self._client.head_object(**_place(path))
                return FileInfo(path, head["ContentLength"], head["ETag"])
        return None

    def with_prefix(self, prefix: str, deep: bool) -> Iterator[Entry]:
        bucket, key = bucket_and_key(prefix)
        with as_os_error(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=key, **({} if deep else {"Delimiter": "/"})
            ):
                for each in page.get("Contents", ()):
                    yield FileInfo(f"s3://{bucket}/{each['Key']}", each["Size"], each["ETag"])
                for each in page.get("CommonPrefixes", ()):
                    yield f"s3://{bucket}/{each['Prefix'][:-1]}"

    def read(self, path: str) -> bytes | None:
        if bucket_and_key(path)[1]:
            with as_os_error(path), _unless_missing():
                return self._download(path)
        return None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with as_os_error(file.path):
            return self._download(file.path, Range=f"bytes={start}-{end - 1}", IfMatch=file.stamp)

    def write(self, path: str, content: bytes | memoryview) -> None:
        with as_os_error(path):
            self._client.put_object(Body=bytes(content), **_place(path))

    def move(self, source: str, target: str) -> None:
        with as_os_error(target):
            self._client.copy_object(CopySource=_place(source), **_place(target))
            self._client.delete_object(**_place(source))

    def delete(self, paths: Iterable[str]) -> None:
        by_bucket = defaultdict(list)
        for bucket, key in map(bucket_and_key, paths):
            by_bucket[bucket].append({"Key": key})
        for bucket, keys in by_bucket.items():
            for start in range(0, len(keys), _KEYS_PER_DELETE):
                self._delete(bucket, keys[start : start + _KEYS_PER_DELETE])

    def _delete(self, bucket: str, keys: list[dict[str, str]]) -> None:
        with as_os_error(f"s3://{bucket}/{keys[0]['Key']}"):
            answer = self._client.delete_objects(Bucket=bucket, Delete={"Objects": keys})
        for refusal in answer.get("Errors", ()):
            raise OSError(None, refusal["Message"], f"s3://{bucket}/{refusal['Key']}")

    def _download(self, path: str, **conditions: str) -> bytes:
        """boto3 repeats a failed request, but not one whose answer breaks off."""
        tries_left = _DOWNLOAD_TRIES
        while True:
            body = self._client.get_object(**_place(path), **conditions)["Body"]
            try:
                return bytes(body.read())
            except (HTTPClientError, IncompleteReadError):
                tries_left -= 1
                if not tries_left:
                    raise


def _place(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_key(path), strict=True))


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("404", "NoSuchKey"):
            raise
