import gzip
import json
import random
import textwrap

import pyarrow.parquet as pq
import pytest

from beamtok.cli.main import invoke
from tests.reference.kmers import encode_kmers
from tests.sample_tokenizers import trained

WINDOW_BASES = 50 * 6
LENGTHS = {"one": 1, "exact": WINDOW_BASES, "over": WINDOW_BASES + 1, "none": 0, "long": 9001}
RECORDS = {
    name: "".join(random.Random(name).choices("ACGTacgt" * 20 + "NR", k=length))
    for name, length in LENGTHS.items()
}


@pytest.fixture
def tokenize(tmp_path, capsys):
    """Run the job on a file, and return its summary or its error."""

    def run(content, *flags, name="in.fa"):
        trained("lossless").save(tmp_path / "base")
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        places = [tmp_path / name, "--tokenizer", tmp_path / "base", "-o", tmp_path / "out"]
        invoke(["tokenize", *map(str, places), "--json", *flags])
        return json.loads(capsys.readouterr().out)

    return run


def fasta(width, newline):
    lines = []
    for name, bases in RECORDS.items():
        lines += [f">{name} a gene, 5'->3'", *textwrap.wrap(bases, width)]
    return newline.join(lines).encode()


def expected_rows():
    first_id = len(trained("lossless"))
    for name, bases in RECORDS.items():
        for index, start in enumerate(range(0, len(bases), WINDOW_BASES)):
            window = bases[start : start + WINDOW_BASES]
            ids, mask, lost = encode_kmers(window, 6, first_id + 2)
            row = {"id": name, "index": index, "start": start, "end": start + len(window)}
            yield (
                row | {"input_ids": [first_id, *ids, first_id + 1], "token_mask": [0, *mask, 0]},
                lost,
            )


@pytest.mark.parametrize(
    ("width", "newline", "name", "shard_mb"),
    [
        (60, "\n", "in.fa", "32"),
        (80, "\r\n", "in.fasta", "0.001"),
        (7, "\n\n", "in.fna.gz", "0.002"),
        (10_000, "\n", "in.fa", "0.001"),
    ],
)
def test_windows_and_coordinates_do_not_depend_on_the_layout(
    tokenize, tmp_path, width, newline, name, shard_mb
):
    flags = ["--config", "dna", "--window", "50", "--shard-mb", shard_mb]
    summary = tokenize(fasta(width, newline), *flags, name=name)
    rows, lost = zip(*expected_rows(), strict=True)
    assert pq.read_table(tmp_path / "out/data/train", columns=[*rows[0]]).to_pylist() == list(rows)
    assert (summary["documents"], summary["written"], summary["empty"]) == (5, 4, 1)
    assert summary["losses"] == {"oov_bases": sum(lost)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ACGT\n>a\nACGT\n", "does not start with a FASTA header"),
        (b">a\rACGT\r>b\rACGT\r", "CR alone"),
        (b">a\nACGT\nACGT\n>protein\nMEEPQ\n", "'E', which is not a nucleotide"),
    ],
)
def test_a_file_that_is_not_nucleotide_fasta_is_an_error(tokenize, content, message):
    error = tokenize(content, "--config", "dna")["error"]
    assert message in error
    assert "in.fa" in error


def test_fasta_without_kmers_is_refused(tokenize):
    assert "--config dna" in tokenize(b">a\nACGT\n")["error"]
