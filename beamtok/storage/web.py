"""Files on web servers, read by ranges. One whose server sends no ranges is downloaded once.

No message quotes the HTTP client, since its own have the URL's query in them.
"""

import errno
import re
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from typing import IO, NamedTuple

import requests
import urllib3
import xxhash

import beamtok
from beamtok.storage import urls
from beamtok.storage.base import FileInfo
from beamtok.storage.objects import LONGEST_PAUSE, ReadOnlyStore

_TRANSIENT = (408, 429, 500, 502, 503, 504)
_PATIENCE = 120.0  # Seconds of pauses, for a server that is busy.
_BROKEN_TRIES = 4  # For a connection that fails, as it always does for a mistyped host.
_FIRST_PAUSE, _TIMEOUT = 0.25, 60.0
_OPENING_BYTES, _PIECE_BYTES = 16 << 10, 1 << 20
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
_PAGE = re.compile(rb"(?i)\W*(!doctype html|html)\b")


class Client:
    """`hint` says what to do when the server denies access."""

    def __init__(self, hint: str) -> None:
        self._hint, self._session = hint, _Session()
        self._session.headers["User-Agent"] = f"beamtok/{beamtok.__version__}"
        self._session.headers["Accept-Encoding"] = "identity"

    def get[Result](
        self,
        url: str,
        path: str,
        headers: Mapping[str, str],
        take: Callable[[requests.Response], Result],
    ) -> Result:
        """Ask again until `take` has read the answer. Errors name `path`."""
        pause, waited, broken = _FIRST_PAUSE, 0.0, 0
        while True:
            wait = pause
            try:
                with self._session.get(
                    url, headers=headers, stream=True, timeout=_TIMEOUT
                ) as answer:
                    if (status := answer.status_code) in (200, 206, 416):
                        return take(answer)
                if status not in _TRANSIENT or waited >= _PATIENCE:
                    hint = f" ({self._hint})" if status in (401, 403) else ""
                    code = errno.ENOENT if status in (404, 410) else errno.EIO
                    raise failure(path, f"The server answered with status {status}{hint}", code)
                if (asked := answer.headers.get("Retry-After", "")).isdecimal():
                    wait = min(max(pause, int(asked)), _PATIENCE)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                is_final = isinstance(
                    error, ValueError | requests.TooManyRedirects | requests.exceptions.SSLError
                )
                if is_final or (broken := broken + 1) == _BROKEN_TRIES:
                    raise failure(path, f"The download failed ({_cause(error)})") from None
            time.sleep(wait)
            pause, waited = min(2 * pause, LONGEST_PAUSE), waited + wait

    def read_range(
        self, url: str, file: FileInfo, start: int, end: int, headers: Mapping[str, str]
    ) -> tuple[bytes, str]:
        """Return the bytes, and the server's mark of the file that they are from."""

        def take(answer: requests.Response) -> tuple[bytes, str]:
            # A server may always answer with the whole file.
            first, size = _range_of(answer) or (0, file.size)
            if answer.status_code == 416 or size != file.size or first > start:
                raise changed(file)
            for skipped in range(first, start, _PIECE_BYTES):
                _body(answer, min(_PIECE_BYTES, start - skipped))
            return _body(answer, end - start), _validator(answer)

        return self.get(url, file.path, {**headers, "Range": f"bytes={start}-{end - 1}"}, take)


class _Session(requests.Session):
    def rebuild_auth(self, request: requests.PreparedRequest, answer: requests.Response) -> None:
        """This is called for each redirect."""
        if answer.url.startswith("https:") and not str(request.url).startswith("https:"):
            raise _RedirectToPlainHttp
        super().rebuild_auth(request, answer)


class _RedirectToPlainHttp(requests.RequestException, ValueError):
    pass


class _Copy(NamedTuple):
    info: FileInfo
    file: IO[bytes]
    lock: threading.Lock


class WebStore(ReadOnlyStore):
    """A stamp is a hash of the file's first bytes and then its ETag or date, or a hash of its copy.

    An ETag alone might be that of another file, whose URL differs only in the query.
    """

    def __init__(self) -> None:
        self._client = Client("a signed URL may have expired, or a password may be needed")
        self._copies: dict[str, _Copy] = {}
        self._locks: dict[str, threading.Lock] = {}

    def pin(self, path: str) -> str:
        self._copies.pop(path := urls.packed(path).rstrip("/"), None)  # It was an earlier job's.
        return path

    def info(self, path: str) -> FileInfo | None:
        def describe(answer: requests.Response) -> FileInfo | None:
            if answer.status_code == 200:
                return self._download(path, answer)
            if not (found := _range_of(answer)) or _is_encoded(answer, path):
                return None
            opening = _body(answer, _OPENING_BYTES)
            _refuse_page(path, answer, opening)
            return FileInfo(
                path, found[1], f"{xxhash.xxh3_64_hexdigest(opening)} {_validator(answer)}"
            )

        url, opening = urls.unpacked(path), {"Range": f"bytes=0-{_OPENING_BYTES - 1}"}
        with self._locks.setdefault(path, threading.Lock()):  # So that only one thread downloads.
            if copy := self._copies.get(path):
                return copy.info
            try:
                return self._client.get(url, path, opening, describe) or self._client.get(
                    url, path, {}, lambda answer: self._download(path, answer)
                )
            except FileNotFoundError:
                return None

    def _download(self, path: str, answer: requests.Response) -> FileInfo:
        if answer.status_code != 200:
            raise failure(path, "The server sent neither the whole file nor its size")
        file, digest = tempfile.TemporaryFile(), xxhash.xxh3_128()  # noqa: SIM115
        for piece in answer.raw.stream(_PIECE_BYTES, decode_content=_is_encoded(answer, path)):
            if not file.tell():
                _refuse_page(path, answer, piece)
            file.write(piece)
            digest.update(piece)
        info = FileInfo(path, file.tell(), digest.hexdigest())
        self._copies[path] = _Copy(info, file, threading.Lock())
        return info

    def version(self, path: str) -> str | None:
        """A date or a weak ETag may stay the same when the content does not."""
        file = self._existing(path)
        _, has_validator, validator = file.stamp.partition(" ")
        is_sure = not has_validator or validator.startswith('"')
        return f"{file.size} {file.stamp}" if is_sure else None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        if (copy := self._copies.get(file.path)) and copy.info == file:
            with copy.lock:
                copy.file.seek(start)
                return copy.file.read(end - start)
        data, validator = self._client.read_range(urls.unpacked(file.path), file, start, end, {})
        if validator != file.stamp.partition(" ")[2]:
            raise changed(file)
        return data


def failure(path: str, problem: str, code: int = errno.EIO) -> OSError:
    return OSError(code, problem, urls.public(path))


def changed(file: FileInfo) -> OSError:
    return failure(file.path, "The file changed while it was being read")


def _range_of(answer: requests.Response) -> tuple[int, int] | None:
    """Return where a partial answer starts, and the size of the whole file."""
    match = _RANGE.fullmatch(answer.headers.get("Content-Range", ""))
    return (int(match[1]), int(match[2])) if match and answer.status_code == 206 else None


def _body(answer: requests.Response, most: int) -> bytes:
    """Raise if the answer breaks off before its stated length."""
    data = b""
    while len(data) < most and (piece := answer.raw.read(most - len(data), decode_content=False)):
        data += piece
    return data


def _validator(answer: requests.Response) -> str:
    return answer.headers.get("ETag") or answer.headers.get("Last-Modified", "")


def _is_encoded(answer: requests.Response, path: str) -> bool:
    """Some servers call a file that is named .gz encoded, but that one is wanted as it is."""
    is_named_so = path.lower().endswith((".gz", ".gzip", ".bgz", ".zst", ".zstd"))
    return answer.headers.get("Content-Encoding", "identity") != "identity" and not is_named_so


def _refuse_page(path: str, answer: requests.Response, opening: bytes) -> None:
    """A login page, a preview or an index would otherwise become the corpus."""
    is_page = "html" in answer.headers.get("Content-Type", "") and _PAGE.match(opening)
    if is_page and not path.lower().endswith((".html", ".htm", ".xhtml")):
        raise failure(path, "The server sent a web page, so this is not the link to a file itself")


def _cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__.strip("_")).lower()
    return getattr(error, "strerror", None) or words
