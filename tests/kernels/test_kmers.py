import random

import pytest

from beamtok.configs.schema import Dna
from beamtok.errors import BadRows
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.dna import Regions
from tests.random_texts import lists, random_texts
from tests.reference.kmers import encode_kmers

FIRST_ID = 1000
OOV_ID = FIRST_ID + 2


def encode(sequences, k):
    texts = Ragged.from_texts([f"<dna>{sequence}</dna>" for sequence in sequences])
    return Regions(Dna(k=k), FIRST_ID).divide(texts)[2]


@pytest.mark.parametrize("k", [1, 2, 3, 4, 5, 6, 7])
@pytest.mark.parametrize("letters", ["ATCG", "ATCGatcg" * 8 + "\n", "ATCGatcg" * 2 + "NnRy- \r\n"])
def test_kmers_are_those_of_slicing(k, letters):
    rng = random.Random(k)
    sequences = random_texts(rng, 25, 15, letters) + random_texts(rng, 6, 400, letters)
    ids, masks, lost = zip(*(encode_kmers(each, k, OOV_ID) for each in sequences), strict=True)
    encoded = encode(sequences, k)
    assert lists(encoded.ids) == list(ids)
    assert lists(encoded.token_mask) == list(masks)
    assert encoded.losses["oov_bases"] == sum(lost)


def test_the_longest_kmers_count_in_base_four():
    assert lists(encode(["G" * 10 + "T"], 10).ids) == [[OOV_ID + 4**10, OOV_ID + 1 + 4**9]]


@pytest.mark.parametrize("foreign", ["E", "é", "7", "\0"])
def test_a_foreign_character_is_found_wherever_it_is(foreign):
    bad = ["A" * before + foreign + "C" * after for before in range(70) for after in (0, 3, 70)]
    with pytest.raises(BadRows) as error:
        encode([each for sequence in bad for each in ("ACGTN", sequence)], 6)
    assert list(error.value.reasons) == list(range(1, 2 * len(bad), 2))
    assert all(repr(foreign) in reason for reason in error.value.reasons.values())
