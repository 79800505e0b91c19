import io
import random

import pytest
from apache_beam.io.filesystem import FileMetadata, FileSystem, MatchResult

from beamtok import UsageError, storage
from beamtok.storage import FileInfo
from beamtok.storage.objects import RangeReader
from beamtok.storage.overlap import overlapped

CONTENT = random.Random(1).randbytes(1 << 20)
NAMES = ["a.txt", "b/c.txt", "b/d/e.txt", "b/f.csv", "bb/g.txt"]


class Shelf(FileSystem):
    """A file system of a user's own, in which every file holds its URL."""

    @classmethod
    def scheme(cls):
        return "shelf"

    def has_dirs(self):
        return False

    def match(self, patterns, limits=None):
        urls = [f"shelf://x/{name}" for name in NAMES]
        found = [url for url in urls if url.startswith(patterns[0].rstrip("*"))]
        return [MatchResult(patterns[0], [FileMetadata(url, len(url)) for url in found])]

    def open(self, path, **_):
        return io.BytesIO(path.encode())


Shelf.__abstractmethods__ = frozenset()


def reader(fetches):
    def read_range(file, start, end):
        fetches.append((start, end))
        return CONTENT[start:end]

    return RangeReader(FileInfo("url", len(CONTENT), ""), read_range)


def test_ranges_read_as_a_file_does():
    rng, ours, theirs = random.Random(2), reader([]), io.BytesIO(CONTENT)
    for _ in range(500):
        if rng.random() < 0.3:
            move = rng.choice([(rng.randrange(len(CONTENT) + 99), 0), (-rng.randrange(999), 2)])
            assert ours.seek(*move) == theirs.seek(*move)
        size = rng.choice([-1, 0, 1, 1000, 70_000])
        assert (ours.read(size), ours.tell()) == (theirs.read(size), theirs.tell())


def test_small_reads_in_sequence_take_few_requests():
    file = reader(fetches := [])
    assert b"".join(iter(lambda: file.read(1000), b"")) == CONTENT
    assert len(fetches) <= 5


def test_a_store_that_ignores_the_range_is_an_error():
    with pytest.raises(OSError, match="range"):
        RangeReader(FileInfo("url", len(CONTENT), ""), lambda *_: CONTENT).read(1)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", ["a.txt"]),
        ("b/*.txt", ["b/c.txt"]),
        ("b/**/*.txt", ["b/c.txt", "b/d/e.txt"]),
        ("b?", ["bb/g.txt"]),
    ],
)
def test_globs_match_as_local_ones(pattern, expected):
    found = storage.store_for("shelf://x").glob("shelf://x", pattern)
    assert [file.path.removeprefix("shelf://x/") for file in found] == expected


def test_other_file_systems_of_beam_are_only_read():
    assert storage.read("shelf://x/a.txt") == b"shelf://x/a.txt"
    assert storage.read("shelf://x/b") is None
    with pytest.raises(UsageError, match="only reads shelf://"):
        storage.write("shelf://x/new", b"")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(UsageError, match="Use a path"):
        storage.read("file:///a.txt")


def test_overlapped_requests_keep_their_order_and_run_only_a_little_ahead():
    numbers = iter(range(1000))
    answers = overlapped(str, numbers, "s3://bucket")
    assert [next(answers) for _ in range(3)] == ["0", "1", "2"]
    assert next(numbers) < 20
