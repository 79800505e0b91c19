import random

import pytest

from beamtok.errors import InputError
from tests.corpora import COMPRESS, read_documents, write


def windows(path, **settings):
    documents, rejects = read_documents(path, config="dna", window=4, **settings)
    assert not rejects
    return [{**each, "source": None, "_position": None} for each in documents]


@pytest.mark.parametrize("seed", range(8))
def test_reads_give_the_windows_that_fasta_gives(seed, tmp_path):
    rng = random.Random(seed)
    lengths = [*rng.choices([0, 1, 23, 24, 25, 48, 150, 3000], k=60), seed % 2]
    reads = ["".join(rng.choices("ACGTNacgt", k=length)) for length in lengths]
    fasta = "".join(f">r{n} é\n{bases}\n" for n, bases in enumerate(reads))
    fastq = "".join(
        f"@r{n} é\n{bases}\n+\n{''.join(rng.choices('@+>ACGT', k=len(bases)))}\n"
        for n, bases in enumerate(reads)
    )
    fastq = [fastq, "\ufeff" + fastq + "\n" * 9, fastq[:-1], fastq.replace("\n", "\r\n")][seed // 2]
    suffix = rng.choice(["", ".gz"])
    path = write(tmp_path / f"a.fq{suffix}", COMPRESS[suffix](fastq.encode()))
    expected = windows(write(tmp_path / "a.fa", fasta))
    assert windows(path) == windows(path, shard_mb=0.002, workers=3) == expected


def test_a_file_that_ends_inside_a_read_is_an_error(tmp_path):
    read = "@r\nACGT\n+\nIIII\n"
    for size in range(1, len(read) - 1):
        with pytest.raises(InputError, match=r"a\.fastq, line [5-8]: it is truncated"):
            windows(write(tmp_path / "a.fastq", read + read[:size]))


def test_it_needs_the_dna_preset(tmp_path):
    with pytest.raises(InputError, match=r"is FASTQ\. Give --config dna"):
        read_documents(write(tmp_path / "a.fastq", "@r\nA\n+\nI\n"))
