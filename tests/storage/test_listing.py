import glob
import io
import os
import random

import pytest
from apache_beam.io.filesystem import BeamIOError, FileMetadata, FileSystem

from beamtok import storage
from beamtok.readers.listing.sources import find_sources
from tests.corpora import read_documents, texts_of, write

EVERYTHING = ["", "/**", "/**/*.txt", "/*/*.txt"]


class Hadoop(FileSystem):
    """Lists a local folder as Beam lists HDFS: one level, with folders as empty files."""

    @classmethod
    def scheme(cls):
        return "hadoop"

    def has_dirs(self):
        return True

    def exists(self, url):
        return os.path.exists(url[8:])

    def metadata(self, url):
        return FileMetadata(url, 0 if os.path.isdir(url[8:]) else os.path.getsize(url[8:]))

    def _list(self, url):
        try:
            return [self.metadata(f"{url}/{name}") for name in os.listdir(url[8:])]
        except OSError as error:
            raise BeamIOError("List operation failed", {url: error}) from error

    def open(self, url, **_):
        return io.FileIO(url[8:])


Hadoop.__abstractmethods__ = frozenset()


@pytest.fixture
def locked(monkeypatch):
    """Folders named `locked` cannot be listed, even by root."""
    listdir = os.listdir

    def guarded(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", guarded)


def names(given):
    return [source.name for source in find_sources([given])]


@pytest.mark.parametrize("scheme", ["", "hadoop:/"])
def test_a_glob_finds_what_pythons_does(scheme, tmp_path):
    rng = random.Random(1)
    for _ in range(60):
        folders = rng.choices(["a", "b", "ab"], k=rng.randrange(4))
        write(tmp_path.joinpath(*folders, rng.choice(["a.t", "b.t", "c"])), rng.choice(["", "x"]))
    root = f"{scheme}{tmp_path}"
    for _ in range(60):
        pattern = "/".join(rng.choices(["*", "**", "a", "a*", "?.t", "[bc]"], k=rng.randint(1, 4)))
        matches = glob.glob(f"{tmp_path}/{pattern}", recursive=True)
        inside = [each for path in matches for each in glob.glob(f"{path}/**", recursive=True)]
        expected = sorted({scheme + path for path in matches + inside if os.path.isfile(path)})
        found = storage.store_for(root).glob(root, pattern)
        assert sorted(file.path for file in found) == expected, pattern


def test_a_file_system_with_folders_is_read_at_any_depth(tmp_path):
    write(tmp_path / "data/deep/b.txt", "nested")
    write(tmp_path / "a.txt", "top")
    (tmp_path / "vacant").mkdir()
    assert texts_of(f"hadoop:/{tmp_path}") == ["top", "nested"]


@pytest.mark.parametrize("pattern", EVERYTHING)
def test_a_dangling_link_is_an_error_wherever_it_could_hide_a_match(pattern, tmp_path):
    write(tmp_path / "en/a.txt", "text")
    (tmp_path / "hi").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match="/hi"):
        names(f"{tmp_path}{pattern}")
    assert names(f"{tmp_path}/e*/*.txt") == ["en/a.txt"]


@pytest.mark.usefixtures("locked")
@pytest.mark.parametrize("scheme", ["", "hadoop:/"])
@pytest.mark.parametrize("pattern", EVERYTHING)
def test_an_unreadable_folder_is_an_error_wherever_it_could_hide_a_match(scheme, pattern, tmp_path):
    write(tmp_path / "en/a.txt", "text")
    write(tmp_path / "locked/b.txt", "text")
    with pytest.raises(OSError, match="locked"):
        names(f"{scheme}{tmp_path}{pattern}")
    assert names(f"{scheme}{tmp_path}/e*/*.txt") == ["en/a.txt"]


@pytest.mark.parametrize("pattern", EVERYTHING[:3])
def test_a_loop_of_links_is_followed_once(pattern, tmp_path):
    write(tmp_path / "en/a.txt", "text")
    for name in ("up", "up too"):
        (tmp_path / "en" / name).symlink_to(tmp_path)
    assert names(f"{tmp_path}{pattern}") == ["en/a.txt"]


def test_a_link_into_a_hidden_folder_is_read(tmp_path):
    write(tmp_path / ".cache/a.txt", "text")
    (tmp_path / "en").symlink_to(tmp_path / ".cache")
    assert names(str(tmp_path)) == ["en/a.txt"]


@pytest.mark.parametrize("pattern", EVERYTHING)
def test_a_stand_in_character_is_not_confused_with_the_byte_it_stands_for(pattern, tmp_path):
    real, byte = "\U0010fe80", os.fsdecode(b"\x80")
    write(tmp_path / real / f"{real}/{real}.txt", "character")
    write(tmp_path / real / f"{byte}/{byte}.txt", "byte")
    documents, _ = read_documents(f"{tmp_path}/{real}{pattern}")
    found = {document["source"]: document["text"] for document in documents}
    assert found == {f"{real}/{real}.txt": "character", "\\x80/\\x80.txt": "byte"}
    assert storage.read(f"{tmp_path}/{storage.portable(real)}/\U0010fe80/\U0010fe80.txt") == b"byte"
