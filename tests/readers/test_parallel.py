import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok.errors import InputError
from beamtok.readers import parallel
from beamtok.readers.parallel import read_parallel

TEXTS = {"eng": ["One.", "Two.", "Three."], "hin": ["एक।", "दो।", "तीन।"]}
RECORDS = [{"lang": name, "text": TEXTS[name][row]} for row in range(3) for name in ("hin", "eng")]


def read(path, group_by=None):
    found = read_parallel(str(path), group_by)
    assert list(found) == sorted(found)
    return {language: rows.to_strings().to_pylist() for language, rows in found.items()}


def write(folder, files):
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        lines = [line if isinstance(line, str) else json.dumps(line) for line in lines]
        content = "".join(f"{line}\n" for line in lines).encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"eng.txt": "eng", "hin.TXT.gz": "hin"},
        {"eng_Latn.devtest": "eng_Latn", "hin_Deva.devtest": "hin_Deva"},
        {"dev.eng_Latn": "eng_Latn", "dev.hin_Deva": "hin_Deva"},
        {"newstest2019-src.eng.txt": "eng", "newstest2019-ref.zho-CN.txt": "zho-CN"},
        {"europarl-v7.pl-en.en": "en", "europarl-v7.pl-en.pl": "pl"},
        {"news.fa": "fa", "news.pl": "pl"},
        {"eng/news.txt": "eng", "hin/news.txt": "hin"},
    ],
)
@pytest.mark.parametrize("group_by", [None, "lang"])
def test_a_file_is_named_for_its_language(tmp_path, files, group_by):
    write(tmp_path, dict(zip(files, TEXTS.values(), strict=True)))
    assert read(tmp_path, group_by) == dict(zip(files.values(), TEXTS.values(), strict=True))


def test_notes_and_second_references_are_no_languages(tmp_path):
    files = {f"newstest2019-ref.{name}.txt": lines for name, lines in TEXTS.items()}
    others = {"README.md": ["# Hi"], "LICENSE": ["CC"], "newstest2019-ref-2.hin.txt": "abc"}
    assert read(write(tmp_path, files | others)) == TEXTS


def test_records_name_their_language(tmp_path):
    write(tmp_path, {"all.jsonl": RECORDS})
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "all.parquet")
    assert read(tmp_path / "all.jsonl", "lang") == read(tmp_path / "all.parquet", "lang") == TEXTS


def test_records_without_the_field_take_their_files_name(tmp_path):
    write(tmp_path, {f"{name}.jsonl": [{"text": each} for each in TEXTS[name]] for name in TEXTS})
    assert read(tmp_path) == read(tmp_path, "lang") == TEXTS


def test_a_file_from_windows_reads_the_same(tmp_path):
    write(tmp_path, {"eng.txt": TEXTS["eng"]})
    (tmp_path / "hin.txt").write_bytes("\r\n\r\n".join(TEXTS["hin"]).encode("utf-8-sig"))
    assert read(tmp_path) == TEXTS


def test_a_line_that_one_language_lacks_is_left_out_of_all(tmp_path):
    write(tmp_path, {"eng.txt": TEXTS["eng"], "hin.txt": ["एक।", "", "तीन।"]})
    assert read(tmp_path) == {name: lines[::2] for name, lines in TEXTS.items()}


@pytest.mark.parametrize(
    ("files", "group_by", "message"),
    [
        ({"eng.txt": "abc"}, None, "only one language, and"),
        ({"all.jsonl": RECORDS}, None, "only one language.*--group-by"),
        ({"all.jsonl": RECORDS}, "language", 'no record has the field "language"'),
        ({"all.jsonl": RECORDS[::2]}, "lang", "only one language, and"),
        ({"all.jsonl": RECORDS[1:]}, "lang", r"records is 3 in eng, but not in hin \(2\)"),
        ({"all.jsonl": [*RECORDS, {"text": "x"}]}, "lang", "all.jsonl:7 has no language"),
        ({"all.jsonl": [*RECORDS, {"lang": "x"}]}, "lang", 'all.jsonl:7: "text" is missing'),
        ({"a.txt": "ab", "b.txt": "abc", "c.txt": "abc"}, None, r"3 in b, c, but not in a \(2\)"),
        ({"eng.txt": "abc", "hin.txt": ""}, None, "no text in hin"),
        ({"eng.dev": "a", "eng.devtest": "a", "hin.dev": "a"}, None, "both named as the language"),
    ],
)
def test_text_that_is_not_parallel_is_refused(tmp_path, files, group_by, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, files), group_by)


def test_too_much_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "MAX_PARALLEL_BYTES", 1 << 20)
    write(tmp_path, {f"{name}.txt.gz": ["x" * 999] * 600 for name in TEXTS})
    with pytest.raises(InputError, match="more than 1 MB"):
        read(tmp_path)
