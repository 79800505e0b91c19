"""Joined, padded and damaged files, against the compressors' own tools."""

import io
import os
import random
import shutil
import subprocess
import tracemalloc

import pytest
import zstandard

from beamtok.errors import InputError
from beamtok.readers.compression import decompressed
from tests.corpora import COMPRESS, prose, read_documents, texts_of, write

TOOLS = {
    "gzip": ("gzip", ".gz"),
    "bz2": ("bzip2", ".bz2"),
    "xz": ("xz", ".xz"),
    "zstd": ("zstd", ".zst"),
}
SKIPPABLE = b"\x50\x2a\x4d\x18\x03\0\0\0abc"


def unpacked(data, compression):
    try:
        return decompressed(io.BytesIO(data), compression, "file").read()
    except InputError:
        return None


def random_file(rng, suffix):
    compress = (
        zstandard.ZstdCompressor(write_checksum=True).compress
        if suffix == ".zst"
        else COMPRESS[suffix]
    )
    data = b""
    for _ in range(rng.randint(1, 3)):
        contents = [b"", prose(rng, 50).encode(), b"x" * 300_000, rng.randbytes(20_000)]
        data += compress(rng.choice(contents))
        data += rng.choice([b""] * 9 + [b"\0", bytes(4), bytes(40_000), b"junk", b"B", SKIPPABLE])
    at = rng.choice([rng.randrange(len(data)), max(0, len(data) - rng.randint(1, 40))])
    damaged = data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    return rng.choice([data, data, data[:at], damaged])


@pytest.mark.parametrize("compression", TOOLS)
def test_a_file_is_read_whole_if_its_tool_accepts_it_and_is_an_error_if_not(compression, tmp_path):
    tool, suffix = TOOLS[compression]
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    for seed in range(3 * int(os.environ.get("BEAMTOK_FUZZ_SEEDS", 12))):
        data = random_file(random.Random(seed), suffix)
        path = write(tmp_path / f"file{suffix}", data)
        window = ["--long=31"] if tool == "zstd" else []
        done = subprocess.run([tool, "-dc", *window, path], capture_output=True)
        ours = unpacked(data, compression)
        if ours is None and b"trailing garbage" in done.stderr:
            continue  # bzip2 exits with 0 even where the garbage is a stream that it has lost.
        assert ours == (None if done.returncode else done.stdout), seed


@pytest.mark.parametrize("compression", TOOLS)
def test_a_file_that_is_cut_anywhere_but_between_streams_is_an_error(compression):
    stream = COMPRESS[TOOLS[compression][1]](b"some text\n" * 9)
    whole = [
        size
        for size in range(2 * len(stream) + 1)
        if unpacked((2 * stream)[:size], compression) is not None
    ]
    assert whole == [len(stream), 2 * len(stream)]


@pytest.mark.parametrize(
    ("suffix", "between", "after"),
    [
        (".xz", bytes(8), bytes(4)),
        (".gz", b"", bytes(7)),
        (".bz2", b"", b"junk"),
        (".zst", SKIPPABLE, SKIPPABLE),
    ],
)
def test_padding_that_a_format_allows_hides_no_stream(suffix, between, after, tmp_path):
    content = COMPRESS[suffix](b"one\n") + between + COMPRESS[suffix](b"two\n") + after
    assert texts_of(write(tmp_path / f"a.txt{suffix}", content)) == ["one", "two"]


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_damage_at_the_start_of_a_later_stream_is_an_error(suffix, tmp_path):
    content = COMPRESS[suffix](b"one\n") + b"?" + COMPRESS[suffix](b"two\n")[1:]
    with pytest.raises(InputError, match=rf"a\.txt\{suffix} is truncated, damaged"):
        read_documents(write(tmp_path / f"a.txt{suffix}", content))


def test_zstd_may_have_the_longest_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=20, write_content_size=False)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    frame = bytearray(packer.compress(b"text") + packer.flush())
    frame[5] = (31 - 10) << 3
    assert zstandard.get_frame_parameters(frame).window_size == 2**31
    assert unpacked(bytes(frame), "zstd") == b"text"


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_memory_does_not_grow_with_the_ratio_of_compression(compression):
    file = io.BytesIO(COMPRESS[TOOLS[compression][1]](bytes(32 << 20)))
    tracemalloc.start()
    stream = decompressed(file, compression, "file")
    size = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, peak < 8 << 20) == (32 << 20, True)
